"""A recipe's experiment: its data, task and model, ready to be trained."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from optim.groups import ParameterGroup, without_words
from trainers.backends.placement import Placement, open_backend, place
from trainers.backends.protocol import Backend, ComputeOptions
from trainers.config.data import DEV_FRACTION, DataConfig, EncoderConfig
from trainers.config.run import RunConfig
from trainers.config.techniques import Techniques
from trainers.data.splits import Splits, groups_by_label
from trainers.engine.batching import Collate
from trainers.engine.calibration import Calibration, Predictions, describing, parts
from trainers.engine.defaults import choose_schedule, choose_student_schedule, shallow_defaults
from trainers.engine.evaluation import Evaluation, framework_outputs
from trainers.engine.familiarity import mean_vectors
from trainers.engine.few_shot import few_shot_defaults
from trainers.engine.held_out import HeldOut, outputs_of
from trainers.engine.importance import Sample, column_scores
from trainers.engine.inheriting import check_labels_stay, say_what_changes
from trainers.engine.loop import Callback
from trainers.engine.optimism import updated_picks, without_optimism
from trainers.engine.starting import Start
from trainers.engine.teacher import Teacher
from trainers.engine.techniques import FastGradientMethod, parameter_groups, with_targets
from trainers.models.architecture import Architecture
from trainers.models.heads.cosine import CosineHead
from trainers.runs.examples import Examples, examples_of
from trainers.runs.progress import Progress
from trainers.runs.saved_model import SavedModel
from trainers.tasks.abstention import judged
from trainers.tasks.scoring import Tally, all_labels, outcomes_of, predict_outcomes, scores_with_overlap
from trainers.tasks.tabular import TabularTask
from trainers.tasks.task import Encoded, Suspect, Task, rows_of
from trainers.tasks.teaching import teaching
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.sampling import evenly
from trainers.utils.sequences import Mapped, joined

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
    out_of_fold: HeldOut | None = None  # for each training example that is in a fold
    dev_outputs: HeldOut | None = None  # of the best weights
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
        if isinstance(config, DataConfig) and "dev" in splits.by_name and not splits.folds:
            config = config.with_defaults(dev_fraction=DEV_FRACTION)
        extra = task.encode(extra) if extra else ()
        return cls(recipe, config, splits, task, architecture, start, encoded, extra, teacher=teacher)

    @property
    def metric(self) -> str:
        return self.task.metric

    @property
    def dev_picks_weights(self) -> bool:
        return self.splits.dev_picks_weights

    @property
    def smooths_labels(self) -> bool:
        return isinstance(self.config, Techniques) and bool(self.config.label_smoothing)

    def check_labels_stay(self) -> None:
        if self.start.earlier and not cast(DataConfig, self.config).drop_labels:
            check_labels_stay(self.start.earlier.task, self.task)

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

    @cached_property
    def _dev_parts(self) -> Array:
        return parts(self.splits.clusters("dev"))

    def dev_scores(self, backend: Backend, progress: Progress) -> dict[str, Any]:
        task, examples, workers = self.task, self.splits.by_name["dev"].examples, backend.workers
        mine = slice(workers.rank, None, workers.count)
        model = framework_outputs(self.architecture, backend)
        outcomes = predict_outcomes(task, examples[mine], self.encoded["dev"][mine], model)
        tally, part_of = Tally(all_labels(task, map(task.gold, examples)), outcomes), self._dev_parts
        counts = workers.all_reduce(np.stack([tally.counts(part_of[mine] == part) for part in np.unique(part_of)]))
        if self.dev_picks_weights and len(counts) > 1:
            progress.picks = updated_picks(progress.picks, task, counts)
        return task.scores(counts.sum(axis=0))

    def calibrated(self, backend: Backend) -> tuple["Experiment", dict[str, float]]:
        """On dev, or else on the out-of-fold outputs."""
        if self.splits.has_held_out_dev:
            outputs = outputs_of(self.task, self.architecture, backend, self.encoded["dev"])
            with_outputs = replace(self, dev_outputs=outputs)
            calibrated = with_outputs.calibrated_on(with_outputs.dev_predictions())
        else:
            calibrated = self.calibrated_on(self.fold_predictions()) if self.out_of_fold else self
        return calibrated, calibrated.architecture.head.calibration()

    def calibrated_on(self, predictions: Predictions) -> "Experiment":
        task, head = predictions.calibrate(self.calibration)
        return replace(self, task=task, architecture=replace(self.architecture, head=head))

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.task, self.architecture.head)

    def dev_predictions(self) -> Predictions:
        assert self.dev_outputs
        clusters = self.splits.clusters("dev")
        return Predictions(*self.sample("dev"), self.dev_outputs, clusters, np.ones(len(clusters), bool))

    def fold_predictions(self) -> Predictions:
        assert self.out_of_fold
        places, clusters = self.splits.in_folds(), self.splits.clusters("train")
        sample, groups = self.sample("train", places), groups_by_label(self.splits.train, clusters)
        # A class's only example was held out from a model that had none, and says nothing of this one.
        usable = np.array([all(groups[label] > 1 for label in each.labels) for each in sample.examples])
        return Predictions(*sample, self.out_of_fold, clusters[places], usable)

    def evaluations(self, backend: Backend, progress: Progress) -> dict[str, Evaluation]:
        """Without a dev set, the folds' scores stand under its name, which scripts rely on."""
        task, splits, found = self.task, self.splits, {}
        if self.out_of_fold:
            on_folds = self.fold_predictions().evaluation(self.calibration)
            found["dev"] = _with(on_folds, overlap=splits.overlap_of_folds(), **self.out_of_fold.column_scores)
            found |= {"cv": found["dev"]} if getattr(self.config, "folds", None) else {}
        if splits.has_held_out_dev:
            on_dev = self.dev_predictions().evaluation(self.calibration)
            scores = without_optimism(on_dev.scores, progress.picks, task)
            scores["overlap"] = int(splits.overlap("dev").sum())
            found["dev"] = _with(on_dev, **scores, **self.column_scores(backend, self.sample("dev")))
        if "dev" in found and splits.overlap_of_dev:
            found["dev"] = _with(found["dev"], overlap=len(splits.overlap_of_dev))
        for name in [name for name in ("dev", "test") if name in self.encoded and name not in found]:
            examples, encoded = self.sample(name)
            outcomes = predict_outcomes(task, examples, encoded, framework_outputs(self.architecture, backend))
            scores = scores_with_overlap(task, outcomes, splits.overlap(name), splits.clusters(name))
            found[name] = Evaluation(scores, outcomes, describing(examples))
        return found

    def suspects(self) -> Iterator[tuple[int, Suspect]]:
        """Each with the line of its example."""
        if self.out_of_fold:
            folds = self.fold_predictions()
            answers, outputs = folds.answers(self.calibration), folds.outputs.outputs
            by_example = map(self.task.suspects, folds.examples, folds.encoded, answers, outputs)
            for example, suspects in zip(folds.examples, by_example, strict=True):
                yield from ((example.line, suspect) for suspect in suspects)

    def kept_examples(self) -> Examples:
        """What an export is checked on, and abstains by."""
        if self.out_of_fold is None:
            return examples_of(self.splits, None)
        folds = self.fold_predictions()
        confidences, right = judged(outcomes_of(self.task, folds.examples, folds.answers(self.calibration)))
        distances = self.out_of_fold.mean("distance").ravel().tolist() if self.architecture.head.pools else []
        return examples_of(
            self.splits, {"confidence": confidences.tolist(), "right": right.tolist(), "distance": distances}
        )

    def sample(self, split: str, places: Array | None = None) -> Sample:
        whole = Sample(self.splits.by_name[split].examples, self.encoded[split])
        return whole if places is None else Sample(*(Mapped(each.__getitem__, places.tolist()) for each in whole))

    def column_scores(self, backend: Backend, held_out: Sample) -> dict[str, Any]:
        """None but for a table."""
        if self.task.tokenizer is not None:
            return {}
        model = framework_outputs(self.architecture, backend)
        return column_scores(cast(TabularTask, self.task), self.sample("train"), held_out, model, self.config.seed)

    def save_model(self, path: Path, weights: Arrays) -> None:
        SavedModel(self.task, self.architecture, weights).save(path)


def _with(evaluation: Evaluation, **scores: Any) -> Evaluation:
    return evaluation._replace(scores=evaluation.scores | scores)
