"""`--teacher`: knowledge distillation (Hinton, Vinyals and Dean, 2015) on given, unlabelled and augmented texts."""

import json
from dataclasses import replace
from typing import Any, cast

import numpy as np

from trainers.config.data import EncoderConfig
from trainers.engine import log
from trainers.engine.augmentation import augmented
from trainers.engine.cross_validation import Store
from trainers.engine.experiment import Experiment
from trainers.engine.held_out import HeldOut
from trainers.models.heads.pooled import PooledHead
from trainers.tasks.teaching import teaching
from trainers.utils.sequences import Mapped

_ANSWERS = "the teacher"
_INPUTS = "augmented inputs"  # as JSON, beside the answers


def taught(experiment: Experiment, store: Store) -> Experiment:
    """With the rows that it learns from. The teacher is asked only if the `store` lacks its answers."""
    teacher, task, config = experiment.teacher, experiment.task, cast(EncoderConfig, experiment.config)
    assert teacher and teacher.task.tokenizer and config.augment is not None
    labelled, unlabelled = list(experiment.splits.train.examples), list(experiment.splits.unlabelled)

    def examples(inputs: list[Any]) -> list[Any]:
        return [*labelled, *unlabelled, *(type(labelled[0])(*each) for each in inputs)]

    if _ANSWERS not in store:
        inputs = augmented([*labelled, *unlabelled], config.augment, teacher.task.tokenizer, config.seed)
        log.info(
            f"The teacher answers {len(labelled):,} labelled, {len(unlabelled):,} unlabelled and {len(inputs):,} "
            f"augmented texts, in {teacher.variant}."
        )
        packed = HeldOut([[each] for each in teacher.soft_answers(examples(inputs), task.labels)]).packed()
        store[_ANSWERS] = {**packed, _INPUTS: np.frombuffer(json.dumps(inputs).encode(), np.uint8)}
    everything = examples(json.loads(store[_ANSWERS][_INPUTS].tobytes()))
    answers = Mapped(lambda rows: rows[0], HeldOut.unpacked(store[_ANSWERS]).outputs)
    side, count = teaching(task), len(labelled)
    rows = [*side.rows(labelled, answers[:count], True), *side.rows(everything[count:], answers[count:], False)]
    if side.temperature != 1:  # undone, in case there is no dev set to calibrate on
        head = replace(cast(PooledHead, experiment.architecture.head), temperature=1 / side.temperature)
        experiment = replace(experiment, architecture=replace(experiment.architecture, head=head))
    return replace(experiment, taught_rows=rows)
