"""The model and the training of the recipes that offer several heads for entities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from trainers.data.examples import Dataset, NerExample
from trainers.data.splits import Splits
from trainers.engine import log
from trainers.engine.initializers import TypeMeans
from trainers.engine.supervision import Supervision
from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Transformer
from trainers.models.heads.head import Head
from trainers.tasks.featurizers.featurizer import TrainingDefaults
from trainers.tasks.featurizers.tokens import HIGHEST_RATE
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.platt import Platt
from trainers.tasks.targets.entities import Entities
from trainers.tasks.task import Task
from trainers.workflows.entities import KeptTypes, unit_featurizer
from trainers.workflows.entity_heads import EntityConfig, target_and_head, validate_head, with_head_for_overlaps
from trainers.workflows.experiments import plan_experiment
from trainers.workflows.plan import Plan
from trainers.workflows.start import StartingPoint, load_encoder

C = TypeVar("C", bound=EntityConfig)

_FEW_TEXTS, _FEW_CHARACTERS = 500, 100_000
# These were chosen on dev files. With more steps, a model only learns its few sentences by heart.
_FEW_SHOT_STEPS, _COPIES = 180, 4
SMALL_DATA = {"batch_size": 8, "dropout": 0.15}
_FEW_SHOT = {"few_shot": "yes", **SMALL_DATA, "augment": _COPIES}
_USUAL = {"few_shot": "no", "batch_size": 32}


class EntityParts(NamedTuple):
    featurizer: UnitFeaturizer
    target: Entities
    encoder: Transformer
    head: Head
    start: StartingPoint
    kept: KeptTypes


def is_few_shot(config: EntityConfig, train: Dataset[NerExample]) -> bool:
    """Tell whether to train few-shot. Unasked, that is only for few texts and a run that has no other plan."""
    if config.few_shot is not None:
        return config.few_shot == "yes"
    has_other_plan = config.epochs or config.max_steps or config.unlabelled is not None or config.earlier_runs()
    if has_other_plan or config.train is None or len(train.examples) > _FEW_TEXTS:
        return False
    return sum(len(each.text) for each in train.examples) <= _FEW_CHARACTERS


def entity_parts(
    config: C, splits: Splits[NerExample], partial: bool = False, context: int = 0
) -> tuple[C, EntityParts]:
    """Return the settings with their defaults, and what finds the entities."""
    train, few_shot = splits.train.examples, is_few_shot(config, splits.training_file)
    config = config.with_defaults(**(_FEW_SHOT if few_shot else _USUAL))
    config, pretrained, start = load_encoder(with_head_for_overlaps(config, train), splits.train, "entities")
    config = validate_head(config.with_defaults(head="crf"))
    config, featurizer, encoder = unit_featurizer(config, splits.train, pretrained, start)

    kept = KeptTypes.of(start if partial else StartingPoint())
    segmentation = config.segmentation or kept.default_segmentation(train)
    featurizer = kept.for_documents(featurizer, train, segmentation, context)
    target, head = target_and_head(config, train, featurizer, kept, start.previous_settings().get("middle_size", 0))
    if few_shot and config.decoding != "greedy":  # which must answer as transformers does
        target = replace(target, calibration=Platt())
    return replace(config, segmentation=segmentation), EntityParts(featurizer, target, encoder, head, start, kept)


def for_small_batches(usual: TrainingDefaults, steps: float) -> TrainingDefaults:
    """Return the defaults that go with `SMALL_DATA`. Copies with other mentions allow a higher rate."""
    return usual._replace(lr=min(2 * usual.lr, HIGHEST_RATE), steps=steps, max_copies=_COPIES)


def plan_entities(
    config: C,
    splits: Splits[NerExample],
    task: Task,
    architecture: Architecture,
    start: StartingPoint,
    supervision: Sequence[Supervision] = (),
    defaults: TrainingDefaults | None = None,
) -> Plan[C]:
    """Return the plan. The `defaults` are for a run that is not few-shot."""
    if config.few_shot == "no":
        return plan_experiment(config, splits, task, architecture, start, defaults=defaults, supervision=supervision)
    log.info("Training few-shot, on copies of each text with other mentions in it. --few-shot no turns that off.")
    defaults = for_small_batches(task.featurizer.training_defaults(architecture.encoder), _FEW_SHOT_STEPS)
    initializers = [TypeMeans()] if architecture.head.starts_from_type_means else []
    return plan_experiment(
        config, splits, task, architecture, start, defaults=defaults, initializers=initializers, supervision=supervision
    )
