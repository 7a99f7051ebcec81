"""The settings and the parts of the recipes that find entities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from trainers.backends.placement import place
from trainers.config.settings import setting
from trainers.config.training import TrainingSettings
from trainers.data.examples import Dataset, NerExample
from trainers.engine.distillation import Teacher
from trainers.engine.supervision import EarlierEntities, Supervision
from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Transformer
from trainers.models.pretrained.loader import Pretrained
from trainers.runs.folder import best_of
from trainers.tasks.featurizers.segmentation import Segmentation, choose_segmentation, cross_blank_lines, usual_length
from trainers.tasks.featurizers.unit_tokenizer import UnitRule, choose_rule, line_break_token
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.targets.entities import Entities, types_in
from trainers.utils.errors import InputError
from trainers.utils.sequences import evenly
from trainers.workflows.rules import RulesConfig
from trainers.workflows.start import StartingPoint

C = TypeVar("C", bound="TaggingConfig")

_MOST_TEXTS = 1000


@dataclass(frozen=True, kw_only=True)
class TaggingConfig(RulesConfig):
    """What a recipe takes that marks parts of a text."""

    crf_lr: float = setting(1e-2, "learning rate of the CRF's transitions", at_least=0)
    units: UnitRule | None = setting(None, "what gets a tag (default: characters for Chinese, otherwise words)")
    spelling: Literal["yes", "no"] | None = setting(
        None, "tell the encoder about capitals, @mentions and #tags (default: yes, but no for --head softmax)"
    )

    def __post_init__(self) -> None:
        if self.unlabelled is not None and not self.teacher and not self.rules_teach:
            raise InputError(
                "For entities, --unlabelled gives texts for a teacher to answer, or in recipes.ner for rules to mark. "
                "Give --teacher or --rules, or drop it."
            )
        super().__post_init__()

    def training_settings(self) -> TrainingSettings:
        settings = super().training_settings()
        return replace(settings, rates=replace(settings.rates, crf=self.crf_lr))


def unit_featurizer(
    config: C, train: Dataset[NerExample], pretrained: Pretrained, start: StartingPoint
) -> tuple[C, UnitFeaturizer, Transformer]:
    """Return the settings with their defaults, a featurizer that reads texts whole, and the encoder for it."""
    encoder = pretrained.encoder
    if encoder.is_static:
        raise InputError("A model without layers reads each token alone. For entities, keep at least 1 with --layers.")
    if config.spelling == "yes" and not encoder.takes_spelling:
        raise InputError("--spelling yes needs a built-in encoder, such as BERT, as --model. Drop it.")
    units = config.units or choose_rule(example.text for example in train.examples)
    config = config.with_defaults(units=units, spelling="yes" if encoder.takes_spelling else "no")
    assert config.max_length
    spelling, marks_stops = config.spelling == "yes", start.previous_settings().get("marks_stops", False)
    featurizer = UnitFeaturizer(
        start.with_project(train.columns), pretrained.tokenizer, config.max_length, units, spelling, marks_stops
    )
    return config, featurizer, replace(encoder, spelling=spelling)


@dataclass(frozen=True)
class KeptTypes:
    """With `--partial`, the entity types of the model of `--init-from`. The new model can find all that it could."""

    target: Entities | None = None
    featurizer: UnitFeaturizer | None = None

    @classmethod
    def of(cls, start: StartingPoint) -> "KeptTypes":
        if start.earlier and isinstance(featurizer := start.earlier.task.featurizer, UnitFeaturizer):
            return cls(next(each for each in start.earlier.task.targets if isinstance(each, Entities)), featurizer)
        return cls()

    def with_types_in(self, train: Sequence[NerExample]) -> list[str]:
        return sorted({*types_in(train), *(self.target.labels if self.target else ())})

    def may_cross_blank_lines(self, train: Sequence[NerExample]) -> bool:
        return bool(self.target and self.target.crosses_blank_lines) or cross_blank_lines(train)

    def default_segmentation(self, train: Sequence[NerExample]) -> Segmentation:
        reads_documents = self.featurizer and self.featurizer.line_break is not None
        return "documents" if reads_documents else choose_segmentation(train)

    def for_documents(
        self, featurizer: UnitFeaturizer, train: Sequence[NerExample], segmentation: Segmentation, context: int
    ) -> UnitFeaturizer:
        """Return a featurizer that reads long texts as `--segmentation` and `--context` ask."""
        featurizer = replace(featurizer, context=context)
        if segmentation == "sentences":
            earlier = self.featurizer.longest_sentence if self.featurizer else None
            featurizer = replace(featurizer, longest_sentence=max(usual_length(train), earlier or 0))
        elif segmentation == "documents":
            featurizer = replace(featurizer, line_break=line_break_token(featurizer.tokenizer))
        if context and not _has_neighbours(featurizer, train):
            raise InputError(
                "--context needs sentences with neighbours. Mark the documents with -DOCSTART- or a key doc_id, "
                "or give whole ones with --segmentation sentences."
            )
        return featurizer

    def supervision(self, config: TaggingConfig, train: Sequence[NerExample], new: Architecture) -> list[Supervision]:
        """Let the earlier model mark the types that a file leaves open, and that no teacher has."""
        types = set(self.target.labels if self.target else ())
        if types and config.teacher:
            types -= set(Teacher.open(config.teacher).task.all_labels)
        if not types or all(types.issubset(each.types or ()) for each in train):
            return []
        assert config.init_from and self.target
        return [EarlierEntities(best_of(config.init_from), self.target.labels, place(config.device_settings(), new))]


def _has_neighbours(featurizer: UnitFeaturizer, train: Sequence[NerExample]) -> bool:
    is_marked = any(each.before or each.after for each in train)
    return is_marked or any(len(each.rows) > 1 for each in featurizer.encode(evenly(train, _MOST_TEXTS)))
