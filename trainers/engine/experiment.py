"""A recipe's experiment: its data, task and model, ready to be trained."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from optim.groups import ParameterGroup
from trainers.backends.placement import Placement, open_backend, place
from trainers.backends.protocol import Backend, ComputeOptions
from trainers.config.data import EncoderConfig
from trainers.config.run import RunConfig
from trainers.config.techniques import Techniques
from trainers.data.splits import Splits
from trainers.engine.batching import Collate
from trainers.engine.defaults import choose_schedule
from trainers.engine.evaluation import Evaluation, framework_outputs, mean_logits
from trainers.engine.importance import Sample, column_scores
from trainers.engine.loop import Callback
from trainers.engine.starting import Start
from trainers.engine.techniques import FastGradientMethod, parameter_groups, with_targets
from trainers.models.architecture import Architecture
from trainers.runs.saved_model import SavedModel
from trainers.tasks.running import infer
from trainers.tasks.scoring import Tally, all_labels, all_scores, predict_outcomes
from trainers.tasks.tabular import TabularTask
from trainers.tasks.task import Answer, Encoded, Task, rows_of
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.sampling import evenly

MODEL_FINGERPRINT = "model of --model or --init-from"
_FINGERPRINTED_ROWS = 500


@dataclass(frozen=True)
class Experiment:
    recipe: str
    config: RunConfig
    splits: Splits[Any]
    task: Task
    architecture: Architecture
    start: Start
    encoded: Mapping[str, Sequence[Encoded]]

    @classmethod
    def of(
        cls,
        recipe: str,
        config: RunConfig,
        splits: Splits[Any],
        task: Task,
        architecture: Architecture,
        start: Start | None = None,
    ) -> "Experiment":
        """Encodes the data, and chooses the rate and the epochs where the user did not."""
        place(config, architecture)  # first, since encoding takes long
        encoded = {name: task.encode(dataset.examples) for name, dataset in splits.by_name.items()}
        config = choose_schedule(config, task.training_defaults(architecture.encoder), len(rows_of(encoded["train"])))
        return cls(recipe, config, splits, task, architecture, start or Start(), encoded)

    @property
    def metric(self) -> str:
        return self.task.metric

    def rows(self, split: str) -> Sequence[Arrays]:
        return rows_of(self.encoded[split])

    def sizes(self) -> dict[str, int]:
        return {name: len(examples) for name, examples in self.encoded.items()}

    def placement(self) -> Placement:
        return place(self.config, self.architecture)

    def compute_options(self) -> ComputeOptions:
        if isinstance(config := self.config, EncoderConfig):
            return ComputeOptions(config.precision, config.kernels, config.gradient_checkpointing)
        return ComputeOptions()

    def first_weights(self) -> tuple[Arrays, str]:
        return self.start.weights(self.task, self.architecture, self.config.seed)

    def open_backend(self, options: ComputeOptions) -> tuple[Backend, dict[str, str]]:
        backend = open_backend(self.placement(), self.architecture, options)
        weights, digest = self.first_weights()
        backend.load_weights(weights)
        self.parameter_groups(backend.trainable_shapes())  # what it refuses must not cost a run its folder
        return backend, {**self.data_fingerprints(), MODEL_FINGERPRINT: digest}

    def data_fingerprints(self) -> dict[str, str]:
        """Of the data, and of what some of it is turned into. A tokenizer's file would differ between versions."""
        encoder = self.architecture.encoder
        digest = hashlib.sha256(encoder.fitted_constants().astype("<f4").data)
        for row in evenly(self.rows("train"), _FINGERPRINTED_ROWS):
            digest.update(self.task.collate([row])[encoder.input_name].astype("<f8").data)
        return {**self.splits.fingerprints(), "tokenizer, scaling or kind of a column": digest.hexdigest()}

    def training_set(self) -> tuple[Sequence[Any], Collate]:
        config, rows = self.config, self.rows("train")
        if isinstance(config, Techniques) and (config.label_smoothing or config.class_weights != "none"):
            return rows, with_targets(self.task.collate, config, rows, self.architecture.head.num_logits)
        return rows, self.task.collate

    def parameter_groups(self, shapes: Shapes) -> Sequence[ParameterGroup]:
        return parameter_groups(self.config, shapes)

    def callbacks(self) -> Sequence[Callback]:
        config = self.config
        return [FastGradientMethod(config.fgm)] if isinstance(config, EncoderConfig) and config.fgm else []

    def dev_scores(self, backend: Backend) -> dict[str, Any]:
        task, examples, workers = self.task, self.splits.by_name["dev"].examples, backend.workers
        mine = slice(workers.rank, None, workers.count)
        model = framework_outputs(self.architecture, backend)
        outcomes = predict_outcomes(task, examples[mine], self.encoded["dev"][mine], model)
        return task.scores(workers.all_reduce(Tally(all_labels(task, map(task.gold, examples)), outcomes).counts()))

    def calibrated(self, backend: Backend) -> tuple["Experiment", dict[str, float]]:
        if "dev" not in self.encoded:
            return self, self.architecture.head.calibration()

        dev = self.encoded["dev"]

        def dev_logits() -> tuple[Array, Array]:
            return mean_logits(self.task, dev, backend), np.stack([each.rows[0]["labels"] for each in dev])

        def dev_answers() -> list[tuple[Any, Answer]]:
            answers = infer(self.task, dev, framework_outputs(architecture, backend))
            return list(zip(self.splits.by_name["dev"].examples, answers, strict=True))

        architecture = replace(self.architecture, head=self.architecture.head.calibrated(dev_logits))
        task = self.task.tuned(dev_answers)
        return replace(self, architecture=architecture, task=task), architecture.head.calibration()

    def evaluate(self, backend: Backend, split: str) -> Evaluation:
        examples, model = self.splits.by_name[split].examples, framework_outputs(self.architecture, backend)
        outcomes = predict_outcomes(self.task, examples, self.encoded[split], model)
        scores = all_scores(self.task, outcomes)
        if split == "dev" and self.task.tokenizer is None:
            train, dev = (Sample(self.splits.by_name[name].examples, self.encoded[name]) for name in ("train", "dev"))
            scores |= column_scores(cast(TabularTask, self.task), train, dev, model, self.config.seed)
        return Evaluation(scores, outcomes, lambda at: (examples[at].line, str(examples[at])))

    def save_model(self, path: Path, weights: Arrays) -> None:
        SavedModel(self.task, self.architecture, weights).save(path)
