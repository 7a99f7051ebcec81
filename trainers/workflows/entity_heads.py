"""The settings of the recipes that offer several heads for entities, and the choice of a head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar, cast

from trainers.config.settings import setting, stored
from trainers.config.training import SwapRates, TrainingSettings
from trainers.data.examples import NerExample
from trainers.engine import log
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.head import Head
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.tasks.featurizers.segmentation import Segmentation
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.spans import Spans, have_overlaps
from trainers.tasks.targets.tags import Tags
from trainers.utils.errors import InputError
from trainers.workflows.entities import KeptTypes, TaggingConfig

C = TypeVar("C", bound="EntityConfig")

_MOST_TAGGED_TYPES = 100  # decoding takes time by their square
_ONLY_MENTIONS = SwapRates(mention=0.5, word=0, dropped=0)


@dataclass(frozen=True, kw_only=True)
class EntityConfig(TaggingConfig):
    """What a recipe takes that offers several heads for entities."""

    head: Literal["crf", "softmax", "span", "global-pointer"] | None = setting(
        None, "what finds the entities; the last two let them nest and overlap (default: crf, or span if they do)"
    )
    decoding: Literal["viterbi", "greedy"] | None = setting(
        None, "take the likeliest legal tags, or each unit's likeliest (default: viterbi, or greedy for --export hf)"
    )
    segmentation: Segmentation | None = setting(
        None, "split long texts into sentences, or read them whole, with or without line breaks (default: by the data)"
    )
    few_shot: Literal["yes", "no"] | None = setting(
        None, "train as suits few texts (default: yes for up to 500, unless --epochs or --max-steps is given)"
    )
    batch_size: int | None = setting(  # type: ignore[assignment]
        None, "examples in a batch, over all devices together (default: 32, or 8 with little data)", at_least=1
    )
    swaps_words: bool = stored(False, "let --augment also swap and drop the words between entities")

    def swap_rates(self) -> SwapRates:
        return SwapRates() if self.swaps_words else _ONLY_MENTIONS

    def training_settings(self) -> TrainingSettings:
        """With few texts the word embeddings stay as they are, unless FGM is to move them."""
        return replace(super().training_settings(), freeze_words=self.few_shot == "yes" and not self.fgm)


def with_head_for_overlaps(config: C, train: Sequence[NerExample]) -> C:
    if config.head is None and config.crf_lr == EntityConfig.crf_lr and have_overlaps(train):
        log.info("Entities nest or overlap in train, so the head is span, which can learn them.")
        return replace(config, head="span")
    return config


def target_and_head(
    config: EntityConfig, train: Sequence[NerExample], featurizer: UnitFeaturizer, kept: KeptTypes, middle_size: int
) -> tuple[Entities, Head]:
    types, crosses, dropout = kept.with_types_in(train), kept.may_cross_blank_lines(train), config.head_dropout
    if config.head == "span":
        spans = Spans(types, crosses_blank_lines=crosses).fitted(train, featurizer, kept.target)
        return spans, SpanHead(len(types), cast(int, spans.width), dropout=dropout)
    if config.head == "global-pointer":
        head = GlobalPointerHead(len(types), featurizer.max_length, dropout=dropout)
        return Spans(types, crosses_blank_lines=crosses), head
    if len(types) > _MOST_TAGGED_TYPES:
        log.warning(f"With {len(types):,} types, scoring and prediction will be slow. --head span is faster.")
    crf, greedy = config.head == "crf", config.decoding == "greedy"
    tagging = TaggingHead(len(types), crf, middle_size=middle_size, greedy=greedy, dropout=dropout)
    return Tags(types, crosses_blank_lines=crosses), tagging


def validate_head(config: C) -> C:
    """Refuse the flags that the head has no use for, and fill in the defaults that depend on it."""
    if (name := flag_for_unit_loss(config)) and config.head != "softmax":
        raise InputError(
            f"{name} acts on each unit's own cross-entropy, and the {config.head} head has none. "
            "Give --head softmax, or drop it."
        )
    if config.crf_lr != EntityConfig.crf_lr and config.head != "crf":
        raise InputError(f"--crf-lr is the rate of a CRF, and the {config.head} head has none. Drop it.")
    if config.decoding == "greedy" and config.head != "softmax":
        raise InputError("--decoding greedy needs --head softmax.")
    if config.head == "softmax":
        config = config.with_defaults(spelling="no")
        if "hf" in config.export:  # as transformers' pipeline reads
            config = config.with_defaults(decoding="greedy", segmentation="none")
    return config.with_defaults(decoding="viterbi")


def flag_for_unit_loss(config: EntityConfig) -> str | None:
    """Return a flag that is given and acts on each unit's own loss, if there is one."""
    if config.label_smoothing:
        return "--label-smoothing"
    return "--class-weights" if config.class_weights != "none" else None
