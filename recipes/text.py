"""Text classification: a pretrained encoder, a pooling, dropout and a linear layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from recipes.commands.running import recipe_main
from trainers.config.data import EncoderConfig
from trainers.config.paths import with_output_dir
from trainers.config.reading import TextOptions
from trainers.config.settings import setting
from trainers.data.examples import Dataset, TextExample
from trainers.data.splits import Splits, count_labels, load_splits, with_unlabelled
from trainers.engine import log
from trainers.engine.experiment import Experiment
from trainers.engine.few_shot import has_few_examples, named_examples
from trainers.engine.multi_label import multi_label_start
from trainers.engine.pooling import choose_pooling
from trainers.engine.starting import start_from_encoder
from trainers.export.hf.heads import their_pooling
from trainers.models.architecture import Architecture
from trainers.models.heads.cosine import CosineHead
from trainers.models.heads.pooled import PoolingOrModules
from trainers.models.heads.sigmoid import SigmoidHead
from trainers.models.heads.softmax import SoftmaxHead
from trainers.tasks.multi_label import MultiLabelTextTask
from trainers.tasks.text import LongText, TextTask
from trainers.utils.errors import InputError
from trainers.workflows.earlier_runs import earlier_ids, resumed_settings
from trainers.workflows.legacy import with_earlier_reading
from trainers.workflows.recipe import run_recipe
from trainers.workflows.result import Result

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "text.csv"


@dataclass(frozen=True, kw_only=True)
class Config(TextOptions, EncoderConfig):
    """Fine-tune an encoder to classify texts or pairs of texts, and export it to ONNX."""

    pool: PoolingOrModules | None = setting(
        None, "how the tokens' states become one (default: a sentence encoder's own way, and for most others mean)"
    )
    long_text: LongText | None = setting(None, "what happens to a text that passes --max-length (default: windows)")
    few_shot: Literal["yes", "no"] | None = setting(
        None, "start from the class means and the labels' names (default: yes, with few examples a class)"
    )


def build(config: Config, splits: Splits[TextExample]) -> Experiment:
    few_shot, several = is_few_shot(config, splits.training_file), splits.train.columns.multi_label
    config, pretrained, start = start_from_encoder(
        config, "text", splits.train, few_shot, bool(resumed_settings(config))
    )
    if "hf" in config.export and not pretrained.encoder.is_static:
        config = config.with_defaults(pool=their_pooling(pretrained.encoder, pretrained.tokenizer))
    pool, modules = choose_pooling(config.pool, pretrained, start)
    config = config.with_defaults(pool=pool, long_text="windows", few_shot="yes" if few_shot else "no")
    assert config.max_length and config.long_text
    labels, activation = sorted(count_labels(splits.train)), start.learnt_with().get("pooler_activation", "tanh")
    task_class, head_class = (MultiLabelTextTask, SigmoidHead) if several else (TextTask, SoftmaxHead)
    if few_shot or (not several and start.keeps_head(labels, CosineHead.kind)):
        head_class = CosineHead
    columns = start.with_project(splits.train.columns)
    task = task_class(labels, columns, pretrained.tokenizer, config.max_length, config.long_text)
    head = head_class(len(labels), pool, activation, dropout=config.head_dropout, modules=modules)
    start = multi_label_start(start, config, labels, splits.train) if several else start
    names = named_examples(labels) if few_shot else []
    if few_shot:
        more = f", with {len(names):,} labels' names as examples" if names else ""
        log.info(f"Training few-shot, from the encoder's class means{more}. --few-shot no turns that off.")
    return Experiment.of("text", config, splits, task, Architecture(pretrained.encoder, head), start, names)


def is_few_shot(config: Config, train: Dataset[TextExample]) -> bool:
    suits = not train.columns.multi_label and train.columns.pair is None
    if config.few_shot == "yes" and not suits:
        raise InputError("--few-shot yes is for single texts with one class each, not for pairs or several labels.")
    if config.few_shot == "yes" and (config.teacher or config.layers is not None):
        raise InputError("--few-shot yes relies on a whole pretrained encoder, so not on --teacher or --layers.")
    if config.few_shot is not None:
        return config.few_shot == "yes"
    # transformers has no cosine head, and an earlier run's head is a better start than the class means.
    needs_usual_head = "hf" in config.export or config.pool == "pooler" or config.init_from is not None
    is_small = config.teacher or config.layers is not None
    return suits and not needs_usual_head and not is_small and has_few_examples(train)


def needs_folds(config: Config, train: Dataset[TextExample]) -> bool:
    """With few examples a class, none can be spared for a dev set, and folds are cheap."""
    return is_few_shot(config, train) or (bool(config.init_from) and not config.teacher and has_few_examples(train))


def load(config: Config) -> Splits[TextExample]:
    splits = load_splits(config, TextTask.reader.read, SAMPLE, partial(needs_folds, config), earlier_ids(config))
    options = TextOptions(encoding=config.encoding, skipped_rules=config.skipped_rules)
    return with_unlabelled(splits, config.unlabelled, TextTask.reader.stream, options)


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    config = with_earlier_reading(with_output_dir(Config.of(config), "text"))
    saved = resumed_settings(config)  # these followed from what may have changed since: --export, and the release
    config = config.with_defaults(pool=saved.get("pool"), few_shot=saved.get("few_shot"))
    return run_recipe(config, load, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("text", Config, run, arguments)


if __name__ == "__main__":
    main()
