"""A recipe's experiment: its data, task and model, ready to be trained."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from optim.groups import ParameterGroup, without_words
from trainers.backends.placement import Placement, open_backend, place
from trainers.backends.protocol import Backend, ComputeOptions
from trainers.config.data import DEV_FRACTION, DataConfig, EncoderConfig
from trainers.config.run import RunConfig
from trainers.config.techniques import Techniques
from trainers.data.splits import Splits
from trainers.engine.batching import Collate
from trainers.engine.defaults import choose_schedule, choose_student_schedule, shallow_defaults
from trainers.engine.evaluation import Evaluation, framework_outputs
from trainers.engine.familiarity import mean_vectors
from trainers.engine.few_shot import few_shot_defaults
from trainers.engine.held_out import HeldOut
from trainers.engine.importance import Sample, column_scores
from trainers.engine.inheriting import say_what_changes
from trainers.engine.loop import Callback
from trainers.engine.starting import Start
from trainers.engine.teacher import Teacher
from trainers.engine.techniques import FastGradientMethod, parameter_groups, with_targets
from trainers.models.architecture import Architecture
from trainers.models.heads.cosine import CosineHead
from trainers.runs.examples import Examples, examples_of
from trainers.runs.saved_model import SavedModel
from trainers.tasks.abstention import judged
from trainers.tasks.running import infer, mean_outputs
from trainers.tasks.scoring import Tally, all_labels, all_scores, outcomes_of, predict_outcomes
from trainers.tasks.tabular import TabularTask
from trainers.tasks.task import Answer, Encoded, Suspect, Task, rows_of
from trainers.tasks.teaching import teaching
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.sampling import evenly
from trainers.utils.sequences import joined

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
    extra: Sequence[Encoded] = ()  # trained on, and never scored: the labels' names, or pseudo-labelled texts
    out_of_fold: HeldOut | None = None  # for each training example
    teacher: Teacher | None = None
    taught_rows: Sequence[Arrays] = ()  # with the teacher's answers; they are trained on in place of train's

    @classmethod
    def of(
        cls,
        recipe: str,
        config: RunConfig,
        splits: Splits[Any],
        task: Task,
        architecture: Architecture,
        start: Start | None = None,
        extra: Sequence[Any] = (),
    ) -> "Experiment":
        """Encodes the data, and chooses the rate and the epochs where the user did not."""
        place(config, architecture)  # first, since encoding takes long
        encoded = {name: task.encode(dataset.examples) for name, dataset in splits.by_name.items()}
        start, defaults = start or Start(), task.training_defaults(architecture.encoder)
        if start.earlier:
            say_what_changes(start.earlier.task, task, start.keeps_head(task.labels, architecture.head.kind))
        defaults = few_shot_defaults(defaults) if start.few_shot else defaults
        defaults = shallow_defaults(defaults, start.kept_layers) if start.kept_layers < 1 else defaults
        suited = architecture.encoder.default_settings(len(encoded["train"]))
        config = config.with_defaults(**{name: suited[name] for name in suited.keys() & config.names()})
        rows, teacher = len(rows_of(encoded["train"])) + len(extra), None
        if isinstance(config, EncoderConfig) and config.teacher:
            teacher = Teacher.open(config.teacher)
            teacher.check_suits(task)
            config = choose_student_schedule(config, defaults, rows + len(rows_of(task.encode(splits.unlabelled))))
        else:
            config = choose_schedule(config, defaults, rows)
        if isinstance(config, DataConfig) and not splits.folds:
            config = config.with_defaults(dev_fraction=DEV_FRACTION)
        extra = task.encode(extra) if extra else ()
        return cls(recipe, config, splits, task, architecture, start, encoded, extra, teacher=teacher)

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
        is_new = np.array(self.start.new_labels(self.task.labels, CosineHead.kind))
        if self.architecture.head.kind == CosineHead.kind and is_new.any():
            means = self._from_class_means(backend)
            backend.load_weights(
                {name: np.where(is_new, means[name].T, weights[name].T).T for name in means}, strict=False
            )
        self.parameter_groups(backend.trainable_shapes())  # what it refuses must not cost a run its folder
        return backend, {**self.data_fingerprints(), MODEL_FINGERPRINT: digest}

    def _from_class_means(self, backend: Backend) -> Arrays:
        encoded = [*self.encoded["train"], *self.extra]
        labels = np.array([each.rows[0]["labels"] for each in encoded])
        return cast(CosineHead, self.architecture.head).from_class_means(
            mean_vectors(self.task, encoded, backend), labels
        )

    def data_fingerprints(self) -> dict[str, str]:
        """Of the data, and of what some of it is turned into. A tokenizer's file would differ between versions."""
        encoder = self.architecture.encoder
        digest = hashlib.sha256(encoder.fitted_constants().astype("<f4").data)
        for row in evenly(self.rows("train"), _FINGERPRINTED_ROWS):
            digest.update(self.task.collate([row])[encoder.input_name].astype("<f8").data)
        own = {"tokenizer, scaling or kind of a column": digest.hexdigest()}
        return self.splits.fingerprints() | own | ({"teacher": self.teacher.fingerprint} if self.teacher else {})

    def training_set(self) -> tuple[Sequence[Any], Collate]:
        if self.taught_rows:
            return self.taught_rows, teaching(self.task).collate
        config, rows = self.config, self.rows("train")
        rows = joined([rows, rows_of(self.extra)]) if self.extra else rows
        if isinstance(config, Techniques) and (config.label_smoothing or config.class_weights != "none"):
            return rows, with_targets(self.task.collate, config, rows, self.architecture.head.num_logits)
        return rows, self.task.collate

    def used_tokens(self) -> tuple[str, Array] | None:
        if (table := self.architecture.encoder.word_table) is None:
            return None
        rows = joined([self.training_set()[0], self.rows("dev") if "dev" in self.encoded else []])
        return table, np.unique(np.concatenate([[0], *(row["input_ids"] for row in rows)]))  # 0 pads

    def parameter_groups(self, shapes: Shapes) -> Sequence[ParameterGroup]:
        freezes_words = self.start.few_shot and not getattr(self.config, "fgm", 0)  # which needs their gradient
        return parameter_groups(self.config, cast(Shapes, without_words(shapes)) if freezes_words else shapes)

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
        """On dev, or else on the out-of-fold outputs."""
        task, split = self.task, "dev" if "dev" in self.encoded else "train"
        encoded, out_of_fold = self.encoded[split], None if split == "dev" else self.out_of_fold
        if split == "train" and out_of_fold is None:
            return self, self.architecture.head.calibration()

        def logits() -> tuple[Array, Array]:
            labels = np.stack([each.rows[0]["labels"] for each in encoded])
            if not out_of_fold:
                return mean_outputs(task, encoded, backend.logits), labels
            # A class's only example was held out from a model that had none, and says nothing of this one.
            known = np.bincount(labels)[labels] > 1 if labels.ndim == 1 else slice(None)
            return out_of_fold.mean("logits")[known], labels[known]

        def answers() -> list[tuple[Any, Answer]]:
            if out_of_fold:
                found = out_of_fold.answers(task, architecture.head, encoded)
            else:
                found = infer(task, encoded, framework_outputs(architecture, backend))
            return list(zip(self.splits.by_name[split].examples, found, strict=True))

        architecture = replace(self.architecture, head=self.architecture.head.calibrated(logits))
        return replace(self, architecture=architecture, task=task.tuned(answers)), architecture.head.calibration()

    def evaluations(self, backend: Backend) -> dict[str, Evaluation]:
        """Folds that nobody asked for stand in for dev under its name, which scripts rely on."""
        given = {split: self.evaluate(backend, split) for split in self.encoded if split != "train"}
        if self.out_of_fold is None:
            return given
        examples, answers = self.splits.train.examples, self.out_of_fold_answers()
        outcomes = outcomes_of(self.task, examples, answers)
        name = "cv" if getattr(self.config, "folds", None) else "dev"
        scores = {**all_scores(self.task, outcomes), **self.out_of_fold.column_scores}
        return {name: Evaluation(scores, outcomes, _describing(examples)), **given}

    def out_of_fold_answers(self) -> Sequence[Answer]:
        assert self.out_of_fold
        return self.out_of_fold.answers(self.task, self.architecture.head, self.encoded["train"])

    def suspects(self) -> Iterator[list[Suspect]]:
        """Those of each training example."""
        assert self.out_of_fold
        examples, answers = self.splits.train.examples, self.out_of_fold_answers()
        return map(self.task.suspects, examples, self.encoded["train"], answers, self.out_of_fold.outputs)

    def kept_examples(self) -> Examples:
        """What an export is checked on, and abstains by."""
        if self.out_of_fold is None:
            return examples_of(self.splits, None)
        confidences, right = judged(outcomes_of(self.task, self.splits.train.examples, self.out_of_fold_answers()))
        distances = self.out_of_fold.mean("distance").ravel().tolist() if self.architecture.head.pools else []
        return examples_of(
            self.splits, {"confidence": confidences.tolist(), "right": right.tolist(), "distance": distances}
        )

    def evaluate(self, backend: Backend, split: str) -> Evaluation:
        examples, model = self.splits.by_name[split].examples, framework_outputs(self.architecture, backend)
        outcomes = predict_outcomes(self.task, examples, self.encoded[split], model)
        scores = all_scores(self.task, outcomes)
        by_column = self.column_scores(backend, self.sample(split)) if split == "dev" else {}
        return Evaluation(scores | by_column, outcomes, _describing(examples))

    def sample(self, split: str) -> Sample:
        return Sample(self.splits.by_name[split].examples, self.encoded[split])

    def column_scores(self, backend: Backend, held_out: Sample) -> dict[str, Any]:
        """None but for a table."""
        if self.task.tokenizer is not None:
            return {}
        model = framework_outputs(self.architecture, backend)
        return column_scores(cast(TabularTask, self.task), self.sample("train"), held_out, model, self.config.seed)

    def save_model(self, path: Path, weights: Arrays) -> None:
        SavedModel(self.task, self.architecture, weights).save(path)


def _describing(examples: Sequence[Any]) -> Callable[[int], tuple[int, str]]:
    return lambda at: (examples[at].line, str(examples[at]))
