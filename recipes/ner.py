"""Named entities: a pretrained encoder, a linear layer, and a CRF or a head that scores spans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast

from optim.groups import Rates
from recipes.commands.running import recipe_main
from trainers.config.data import EncoderConfig
from trainers.config.paths import with_output_dir
from trainers.config.reading import NerOptions
from trainers.config.settings import flag, setting
from trainers.data.entities.neighbours import without_neighbours
from trainers.data.examples import Dataset, NerExample
from trainers.data.splits import Splits, count_labels, load_splits, with_unlabelled
from trainers.engine import log
from trainers.engine.documents import default_segmentation, for_documents
from trainers.engine.experiment import Experiment
from trainers.engine.growing import grown_task
from trainers.engine.starting import start_from_encoder
from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Transformer
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.head import Head
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.tasks.ner import NerTask
from trainers.tasks.segmentation import Segmentation
from trainers.tasks.spans import SpanTask, have_overlaps
from trainers.tasks.units import UnitRule, choose_rule
from trainers.utils.errors import InputError
from trainers.workflows.earlier_runs import earlier_ids, resumed_settings
from trainers.workflows.legacy import with_earlier_reading
from trainers.workflows.recipe import run_recipe
from trainers.workflows.result import Result

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "ner.conll"
_MOST_TAGGED_TYPES = 100  # decoding takes time by their square


@dataclass(frozen=True, kw_only=True)
class Config(NerOptions, EncoderConfig):
    """Fine-tune an encoder to find named entities, and export it to ONNX with its decoder."""

    head: Literal["crf", "softmax", "span", "global-pointer"] | None = setting(
        None, "what finds the entities; the last two let them nest and overlap (default: crf, or span if they do)"
    )
    decoding: Literal["viterbi", "greedy"] | None = setting(
        None, "the likeliest legal tags, or each unit's likeliest tag (default: viterbi, or greedy for --export hf)"
    )
    crf_lr: float = setting(1e-2, "learning rate of the CRF's transitions", at_least=0)
    units: UnitRule | None = setting(None, "what gets a tag (default: characters for Chinese, otherwise words)")
    spelling: Literal["yes", "no"] | None = setting(
        None, "tell the encoder of capitals, @mentions and #tags (default: yes, but for --head softmax)"
    )
    segmentation: Segmentation | None = setting(
        None, "sentences cuts a document up, and documents shows its line breaks (default: as the training texts are)"
    )
    context: int = setting(0, "tokens of the neighbouring sentences that are read on each side", at_least=0)

    def __post_init__(self) -> None:
        if self.unlabelled is not None and not self.teacher:
            raise InputError(
                "For entities, --unlabelled gives texts for a teacher to answer. Give --teacher, or drop it."
            )
        super().__post_init__()

    def rates(self) -> Rates:
        return replace(super().rates(), crf=self.crf_lr)


def build(config: Config, splits: Splits[NerExample]) -> Experiment:
    if config.head is None and config.crf_lr == Config.crf_lr and have_overlaps(splits.train.examples):
        config = replace(config, head="span")
        log.info("Entities nest or overlap in train, so the head is span, which can learn them.")
    config, pretrained, start = start_from_encoder(config, "ner", splits.train, resumes=bool(resumed_settings(config)))
    train, grown = splits.train.examples, grown_task(config, start)
    if (config.head, start.learnt_with().get("head")) == ("span", "global-pointer"):  # its name in the first release
        log.info("The head of --init-from is a GlobalPointer, and stays one.")
        config = replace(config, head="global-pointer")
    config = config.with_defaults(head="crf", units=choose_rule(example.text for example in train))
    config = _suited(config, pretrained.encoder)
    config = replace(config, segmentation=config.segmentation or default_segmentation(train, grown))
    assert config.max_length and config.units and config.segmentation
    labels, spelling = sorted({*count_labels(splits.train), *(grown.labels if grown else ())}), config.spelling == "yes"
    if config.head in ("crf", "softmax") and len(labels) > _MOST_TAGGED_TYPES:
        log.warning(f"With {len(labels):,} types, scoring and prediction will be slow. --head span is faster.")
    columns = start.with_project(splits.train.columns)
    fitted = (labels, columns, pretrained.tokenizer, config.max_length, config.units, spelling)
    task: NerTask | SpanTask
    head: Head
    if config.head == "span":
        task = SpanTask(*fitted).suited_to(train, grown)
        head = SpanHead(len(labels), cast(int, task.width), dropout=config.head_dropout)
    elif config.head == "global-pointer":
        task, head = SpanTask(*fitted), GlobalPointerHead(len(labels), config.max_length, dropout=config.head_dropout)
    else:
        task, middle_size = NerTask(*fitted), start.learnt_with().get("middle_size", 0)
        crf, greedy = config.head == "crf", config.decoding == "greedy"
        head = TaggingHead(len(labels), crf, middle_size=middle_size, greedy=greedy, dropout=config.head_dropout)
    task = for_documents(task, train, grown, config.segmentation, config.context)
    architecture = Architecture(replace(pretrained.encoder, spelling=spelling), head)
    return Experiment.of("ner", config, splits, task, architecture, start)


def load(config: Config) -> Splits[NerExample]:
    def read(*arguments: Any, **options: Any) -> Dataset[NerExample]:
        dataset = NerTask.reader.read(*arguments, **options)
        return dataset if config.context else without_neighbours(dataset)  # which the run would keep

    splits = load_splits(config, read, SAMPLE, known_ids=earlier_ids(config))
    options = NerOptions(encoding=config.encoding, skipped_rules=config.skipped_rules)
    return with_unlabelled(splits, config.unlabelled, NerTask.reader.stream, options)


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    config = with_earlier_reading(with_output_dir(Config.of(config), "ner"))
    if saved := resumed_settings(config):
        # A later release may choose otherwise.
        config = config.with_defaults(**{name: saved.get(name) for name in ("segmentation", "head", "decoding")})
        if (config.head, saved.get("head")) == ("span", "global-pointer"):  # its name in the first release
            config = replace(config, head="global-pointer")
    return run_recipe(config, load, build)


def _suited(config: Config, encoder: Transformer) -> Config:
    if encoder.is_static:
        raise InputError("A model without layers reads each token alone. For entities, keep at least 1 with --layers.")
    for name in ("label_smoothing", "class_weights"):
        if config.uses(name) and config.partial:
            raise InputError(f"{flag(name)} needs a label for each unit, and under --partial some have none. Drop one.")
        if config.uses(name) and config.head != "softmax":
            raise InputError(
                f"{flag(name)} acts on each unit's own cross-entropy, and the {config.head} head has none. "
                "Give --head softmax, or drop it."
            )
    if config.crf_lr != Config.crf_lr and config.head != "crf":
        raise InputError(f"--crf-lr is the rate of a CRF, and the {config.head} head has none. Drop it.")
    if config.spelling == "yes" and not encoder.takes_spelling:
        raise InputError("--spelling yes needs a built-in encoder, such as BERT, as --model. Drop it.")
    if config.decoding == "greedy" and config.head != "softmax":
        raise InputError("--decoding greedy needs --head softmax.")
    if config.head == "softmax" and "hf" in config.export:  # as transformers' pipeline reads
        config = config.with_defaults(decoding="greedy", segmentation="none")
    config = config.with_defaults(decoding="viterbi")
    return config.with_defaults(spelling="yes" if encoder.takes_spelling and config.head != "softmax" else "no")


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("ner", Config, run, arguments)


if __name__ == "__main__":
    main()
