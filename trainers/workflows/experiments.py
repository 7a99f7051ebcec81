"""Turns a recipe's settings into the parts of the pipeline. No later step sees the settings themselves."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from trainers.backends.placement import place
from trainers.config.data import DEV_FRACTION, NEEDS_HELD_OUT, DataConfig, RecipeConfig
from trainers.data.examples import Dataset
from trainers.data.splits import Splits, check_shares_labels
from trainers.engine import log
from trainers.engine.distillation import Distillation, Teacher
from trainers.engine.held_out import ModelSpec
from trainers.engine.initializers import Initializer, LabelFrequencies
from trainers.engine.learner import GradientLearner
from trainers.engine.pipeline import Diagnostic, Experiment, Validation, cross_validate, folds_for_calibration
from trainers.engine.self_training import self_train
from trainers.engine.supervision import Augmentation, Supervision
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import PooledHead, SigmoidHead, SoftmaxHead
from trainers.tasks.featurizers.featurizer import TrainingDefaults, check_suits, rows_of
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.task import Sample, Task
from trainers.utils.errors import InputError
from trainers.workflows.costs import resolve_costs
from trainers.workflows.defaults import choose_copies, choose_schedule, for_fewer_layers, for_student
from trainers.workflows.plan import Plan
from trainers.workflows.settings import run_folder
from trainers.workflows.start import StartingPoint
from trainers.workflows.time_limit import GradientTimer

D = TypeVar("D", bound=DataConfig)


def encode_splits(splits: Splits[Any], task: Task) -> dict[str, Sample]:
    return {name: task.sample(dataset.examples) for name, dataset in splits.by_name.items()}


def gradient_learner(
    config: RecipeConfig, architecture: Architecture, initializers: Sequence[Initializer] = ()
) -> GradientLearner:
    placement = place(config.device_settings(), architecture)
    return GradientLearner(architecture, config.training_settings(), placement, config.compute_options(), initializers)


def classifier_parts(
    train: Dataset[Any], more_labels: Iterable[str] = ()
) -> tuple[Classes, type[PooledHead], list[Initializer]]:
    """Return the target for a file's labels, the class of its head, and the initializers that the head needs."""
    labels = sorted({*Classes.from_examples(train.examples).labels, *more_labels})
    if train.columns.multi_label:
        return MultiLabel(labels), SigmoidHead, [LabelFrequencies(train.examples)]
    return Classes(labels), SoftmaxHead, []


def plan_experiment(
    config: D,
    splits: Splits[Any],
    task: Task,
    architecture: Architecture,
    start: StartingPoint,
    *,
    defaults: TrainingDefaults | None = None,
    initializers: Sequence[Initializer] = (),
    supervision: Sequence[Supervision] = (),
    diagnostics: Sequence[Diagnostic] = (),
) -> Plan[D]:
    """Encode the data, choose what the user left open, and add the parts that the flags of all recipes ask for."""
    place(config.device_settings(), architecture)  # it may refuse, and encoding takes long
    config = resolve_costs(config, task)
    samples, spec = encode_splits(splits, task), ModelSpec(task, architecture)
    start.say_what_changes(spec)
    suited = architecture.encoder.default_settings(len(splits.train.examples))
    config = config.with_defaults(
        **suited, dev_fraction=DEV_FRACTION if "dev" in samples and not splits.folds else None
    )

    defaults = for_fewer_layers(defaults or task.featurizer.training_defaults(architecture.encoder), start.kept_layers)
    rows = len(rows_of(samples["train"].encoded)) + sum(source.added_examples for source in supervision)
    if config.teacher:
        defaults, rows = for_student(defaults), rows + len(rows_of(task.encode(splits.unlabelled)))
        config = choose_copies(config, defaults, rows)
    supervision = [*supervision, *_supervision(config, task)]
    rows *= 1 + (config.augment or 0)
    config = choose_schedule(config, defaults, rows)

    lacks_calibration = not splits.holds_out and not splits.by_row and architecture.head.pools
    if lacks_calibration:
        spec = start.with_earlier_calibration(spec)
    task, architecture = _with_temperature_of(supervision, spec)
    experiment = Experiment(
        splits,
        samples,
        task,
        gradient_learner(config, architecture, start.initializers(initializers)),
        supervision,
        diagnostics=diagnostics,
        validation=_validation(config, splits, supervision, lacks_calibration),
    )
    check = partial(check_labels, config, splits, task, start)
    return Plan(config, experiment, rows, GradientTimer, check, start.encoders)


def _supervision(config: DataConfig, task: Task) -> list[Supervision]:
    copies = config.augment or 0
    if not config.teacher:
        return [Augmentation(copies, config.seed, config.swap_rates())] if copies else []
    teacher = Teacher.open(config.teacher)
    teacher.check_suits(task)
    distillation = Distillation(teacher, task, copies, config.seed)
    if copies and (unknown := teacher.unknown_labels(task)):  # or the teacher's copies would crowd these out
        return [Augmentation(copies, config.seed, config.swap_rates(), only_with=set(unknown)), distillation]
    return [distillation]


def _with_temperature_of(supervision: Sequence[Supervision], spec: ModelSpec) -> ModelSpec:
    """Undo the flattening of soft labels, in case there is nothing to calibrate on."""
    head, temperature = spec.architecture.head, math.prod(source.temperature for source in supervision)
    if temperature == 1 or not isinstance(head, PooledHead):
        return spec
    return ModelSpec(spec.task, spec.architecture.with_head(replace(head, temperature=1 / temperature)))


def _validation(
    config: DataConfig, splits: Splits[Any], supervision: Sequence[Supervision], lacks_calibration: bool
) -> Validation:
    if splits.unlabelled and not any(source.uses_unlabelled for source in supervision):
        if splits.holds_out:
            return self_train
        if config.dev is None and not config.wants_dev_split:
            raise InputError(f"To show that it gains, --unlabelled {NEEDS_HELD_OUT}")
        log.warning("Without a dev set nothing can show that self-training gains, so --unlabelled is not used.")
    if lacks_calibration and config.label_smoothing:
        return partial(folds_for_calibration, seed=config.seed)
    return cross_validate


def check_labels(config: DataConfig, splits: Splits[Any], task: Task, start: StartingPoint) -> None:
    """Refuse a new run that would lose an earlier model's labels, or whose dev or test does not suit train."""
    if config.resume and run_folder(config).holds_run():
        return
    if not config.drop_labels:
        start.check_labels_stay(task)
    for name, dataset in splits.by_name.items():
        if name not in ("train", splits.held_out):
            check_suits(task.featurizer, dataset)
            if not config.allow_unseen_labels:
                check_shares_labels(dataset, task.labels)
