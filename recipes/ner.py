"""Named entities: a pretrained encoder, a linear layer, and a CRF or a head that scores spans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast

from recipes.commands.running import recipe_main
from trainers.config.reading import NerOptions
from trainers.config.settings import setting
from trainers.data.entities.neighbours import without_neighbours
from trainers.data.examples import NerExample
from trainers.data.splits import Splits
from trainers.engine import log
from trainers.engine.distillation import Teacher
from trainers.models.architecture import Architecture
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.head import Head
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.tasks.featurizers.segmentation import Segmentation
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.registry import READERS
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.spans import Spans, have_overlaps
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.workflows.entities import KeptTypes, TaggingConfig, unit_featurizer
from trainers.workflows.experiments import Plan, plan_experiment
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.start import StartingPoint, load_encoder

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "ner.conll"
_MOST_TAGGED_TYPES = 100  # decoding takes time by their square


@dataclass(frozen=True, kw_only=True)
class Config(NerOptions, TaggingConfig):
    """Fine-tune an encoder to find named entities, and export it to ONNX with its decoder."""

    head: Literal["crf", "softmax", "span", "global-pointer"] | None = setting(
        None, "what finds the entities; the last two let them nest and overlap (default: crf, or span if they do)"
    )
    decoding: Literal["viterbi", "greedy"] | None = setting(
        None, "take the likeliest legal tags, or each unit's likeliest (default: viterbi, or greedy for --export hf)"
    )
    segmentation: Segmentation | None = setting(
        None, "split long texts into sentences, or read them whole, with or without line breaks (default: by the data)"
    )
    context: int = setting(0, "tokens of the neighbouring sentences that are read on each side", at_least=0)


def read(config: Config) -> Splits[NerExample]:
    reader = READERS["ner"]
    if not config.context:  # or the run would keep them with its examples
        reader = reader._replace(read=lambda *given, **named: without_neighbours(READERS["ner"].read(*given, **named)))
    return read_splits(config, reader, SAMPLE)


def build(config: Config, splits: Splits[NerExample]) -> Plan[Config]:
    train = splits.train.examples
    if config.head is None and config.crf_lr == Config.crf_lr and have_overlaps(train):
        config = replace(config, head="span")
        log.info("Entities nest or overlap in train, so the head is span, which can learn them.")
    config, pretrained, start = load_encoder(config, splits.train, "entities")
    config = validate_head(config.with_defaults(head="crf"))
    config, featurizer, encoder = unit_featurizer(config, splits.train, pretrained, start)

    kept = KeptTypes.of(start if config.partial else StartingPoint())
    segmentation = config.segmentation or kept.default_segmentation(train)
    featurizer = kept.for_documents(featurizer, train, segmentation, config.context)
    target, head = target_and_head(config, train, featurizer, kept, start.previous_settings().get("middle_size", 0))
    config, architecture = replace(config, segmentation=segmentation), Architecture(encoder, [head])
    task, supervision = Task("ner", featurizer, [target]), kept.supervision(config, train, architecture)
    check_units_have_labels(config, task)
    return plan_experiment(config, splits, task, architecture, start, supervision=supervision)


def target_and_head(
    config: Config, train: Sequence[NerExample], featurizer: UnitFeaturizer, kept: KeptTypes, middle_size: int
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


def validate_head(config: Config) -> Config:
    """Refuse the flags that the head has no use for, and fill in the defaults that depend on it."""
    if (name := flag_for_unit_loss(config)) and config.head != "softmax":
        raise InputError(
            f"{name} acts on each unit's own cross-entropy, and the {config.head} head has none. "
            "Give --head softmax, or drop it."
        )
    if config.crf_lr != Config.crf_lr and config.head != "crf":
        raise InputError(f"--crf-lr is the rate of a CRF, and the {config.head} head has none. Drop it.")
    if config.decoding == "greedy" and config.head != "softmax":
        raise InputError("--decoding greedy needs --head softmax.")
    if config.head == "softmax":
        config = config.with_defaults(spelling="no")
        if "hf" in config.export:  # as transformers' pipeline reads
            config = config.with_defaults(decoding="greedy", segmentation="none")
    return config.with_defaults(decoding="viterbi")


def check_units_have_labels(config: Config, task: Task) -> None:
    """Refuse label smoothing and class weights where some units may be part of an entity that nobody marks."""
    if (name := flag_for_unit_loss(config)) is None:
        return
    if config.partial:
        raise InputError(f"{name} needs a label for each unit, and under --partial some have none. Drop one.")
    if config.teacher and config.unlabelled is not None and Teacher.open(config.teacher).unknown_labels(task):
        raise InputError(
            f"{name} needs a label for each unit, and in --unlabelled nobody marks the types that the teacher lacks. "
            "Drop one."
        )


def flag_for_unit_loss(config: Config) -> str | None:
    """Return a flag that is given and acts on each unit's own loss, if there is one."""
    if config.label_smoothing:
        return "--label-smoothing"
    return "--class-weights" if config.class_weights != "none" else None


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("ner", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("ner", Config, run, arguments)


if __name__ == "__main__":
    main()
