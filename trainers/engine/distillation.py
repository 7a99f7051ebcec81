"""`--teacher`: knowledge distillation (Hinton, Vinyals and Dean, 2015) on given, unlabelled and augmented texts."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from safetensors.numpy import load, save

from trainers.backends.protocol import Workers
from trainers.config.data import EncoderConfig
from trainers.engine import log
from trainers.engine.augmentation import augmented
from trainers.engine.cross_validation import Store
from trainers.engine.experiment import Experiment
from trainers.engine.held_out import HeldOut
from trainers.engine.teacher import Teacher
from trainers.models.heads.pooled import PooledHead
from trainers.tasks.teaching import teaching
from trainers.utils.sequences import Mapped

_ANSWERS = "the teacher"
_INPUTS = "augmented inputs"  # as JSON, beside the answers


def taught(experiment: Experiment, store: Store, workers: Workers) -> Experiment:
    """With the rows that it learns from. The teacher is asked only if the `store` lacks its answers."""
    teacher, task, config = experiment.teacher, experiment.task, cast(EncoderConfig, experiment.config)
    assert teacher and teacher.task.tokenizer and config.augment is not None
    labelled, unlabelled = list(experiment.splits.train.examples), list(experiment.splits.unlabelled)

    def examples(inputs: list[Any]) -> list[Any]:
        return [*labelled, *unlabelled, *(type(labelled[0])(*each) for each in inputs)]

    if workers.all_reduce_number(_ANSWERS not in store):  # if one worker lacks them, all must take part
        inputs = augmented([*labelled, *unlabelled], config.augment, teacher.task.tokenizer, config.seed)
        log.info(
            f"The teacher answers {len(labelled):,} labelled, {len(unlabelled):,} unlabelled and {len(inputs):,} "
            f"augmented texts, in {teacher.variant}."
        )
        packed = _shared_answers(teacher, examples(inputs), task.labels, workers).packed()
        store[_ANSWERS] = {**packed, _INPUTS: np.frombuffer(json.dumps(inputs).encode(), np.uint8)}
    everything = examples(json.loads(store[_ANSWERS][_INPUTS].tobytes()))
    answers = Mapped(lambda rows: rows[0], HeldOut.unpacked(store[_ANSWERS]).outputs)
    side, count = teaching(task), len(labelled)
    rows = [*side.rows(labelled, answers[:count], True), *side.rows(everything[count:], answers[count:], False)]
    if side.temperature != 1:  # undone, in case there is no dev set to calibrate on
        head = replace(cast(PooledHead, experiment.architecture.head), temperature=1 / side.temperature)
        experiment = replace(experiment, architecture=replace(experiment.architecture, head=head))
    return replace(experiment, taught_rows=rows)


def _shared_answers(teacher: Teacher, examples: Sequence[Any], labels: Sequence[str], workers: Workers) -> HeldOut:
    """Each worker asks the teacher about its share of the examples, and gets all the answers."""
    own = HeldOut([[each] for each in teacher.soft_answers(examples[workers.rank :: workers.count], labels)])
    packed = {name: np.ascontiguousarray(values) for name, values in own.packed().items()}  # `save` ignores strides
    shares = [HeldOut.unpacked(load(each)).outputs for each in workers.all_gather(save(packed))]
    return HeldOut([shares[at % workers.count][at // workers.count] for at in range(len(examples))])
