"""Text classification: a pretrained encoder, a pooling, dropout and a linear layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from recipes.commands.running import recipe_main
from trainers.config.data import EncoderConfig
from trainers.config.reading import TextOptions
from trainers.config.settings import setting
from trainers.config.training import TrainingSettings
from trainers.data.examples import Dataset, TextExample
from trainers.data.splits import Splits
from trainers.engine import log
from trainers.engine.held_out import ModelSpec
from trainers.engine.initializers import ClassMeans
from trainers.engine.supervision import ExtraExamples
from trainers.export.hf.heads import their_pooling
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import PoolingOrModules
from trainers.tasks.featurizers.text import LongText, TextFeaturizer
from trainers.tasks.registry import READERS
from trainers.tasks.task import Task
from trainers.workflows.defaults import examples_from_names, for_few_shot, has_few_examples
from trainers.workflows.experiments import Plan, classifier_parts, plan_experiment
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.settings import earlier_manifest, keeping_classes
from trainers.workflows.start import choose_pooling, load_encoder

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "text.csv"


@dataclass(frozen=True, kw_only=True)
class Config(TextOptions, EncoderConfig):
    """Fine-tune an encoder to classify texts or pairs of texts, and export it to ONNX."""

    pool: PoolingOrModules | None = setting(
        None, "how the tokens' vectors become one (default: a sentence encoder's own way, and otherwise mostly mean)"
    )
    long_text: LongText | None = setting(None, "what happens to a text that passes --max-length (default: windows)")
    few_shot: Literal["yes", "no"] | None = setting(
        None, "start from the class means and the labels' names (default: yes, with few examples a class)"
    )

    def training_settings(self) -> TrainingSettings:
        """With few examples the word embeddings stay as they are, unless FGM is to move them."""
        return replace(super().training_settings(), freeze_words=self.few_shot == "yes" and not self.fgm)


def read(config: Config) -> Splits[TextExample]:
    config = keeping_classes(config, earlier_manifest(config))
    return read_splits(config, READERS["text"], SAMPLE, partial(needs_folds, config))


def build(config: Config, splits: Splits[TextExample]) -> Plan[Config]:
    few_shot, is_pair = is_few_shot(config, splits.training_file), splits.train.columns.pair is not None
    config, pretrained, start = load_encoder(
        config, splits.train, "few-shot" if few_shot else "pairs" if is_pair else "texts"
    )
    if start.earlier and start.earlier.task.name == "text" and (start.earlier.task.columns.pair is not None) != is_pair:
        log.warning("Of this run and that of --init-from, only one reads pairs of texts. Check --pair-column.")
    if "hf" in config.export and not pretrained.encoder.is_static:
        config = config.with_defaults(pool=their_pooling(pretrained.encoder, pretrained.tokenizer))
    pool, modules = choose_pooling(config.pool, pretrained, start)
    config = config.with_defaults(pool=pool, long_text="windows", few_shot="yes" if few_shot else "no")
    assert config.max_length and config.long_text

    columns, encoder = start.with_project(splits.train.columns), pretrained.encoder
    featurizer = TextFeaturizer(columns, pretrained.tokenizer, config.max_length, config.long_text)
    target, head_class, initializers = classifier_parts(splits.train)
    task, activation = Task("text", featurizer, [target]), start.previous_settings().get("pooler_activation", "tanh")
    head = head_class(len(target.labels), pool, activation, dropout=config.head_dropout, modules=modules)
    with_cosine = Architecture(encoder, [replace(head, cosine=True)])
    if few_shot:
        names = [] if is_pair else examples_from_names(target.labels)
        more = f", with {len(names):,} labels' names as examples" if names else ""
        log.info(f"Training few-shot, from the encoder's class means{more}. --few-shot no turns that off.")
        defaults = for_few_shot(featurizer.training_defaults(encoder))
        parts: dict[str, Any] = {"initializers": [ClassMeans(names)], "supervision": [ExtraExamples(names)]}
        return plan_experiment(config, splits, task, with_cosine, start, defaults=defaults, **parts)
    if kept := start.kept_heads(ModelSpec(task, with_cosine)):  # it goes on from a few-shot run
        for_new_labels = [ClassMeans()] if set(target.labels) - set(kept[0].earlier_target.labels) else []
        return plan_experiment(config, splits, task, with_cosine, start, initializers=for_new_labels)
    return plan_experiment(config, splits, task, Architecture(encoder, [head]), start, initializers=initializers)


def is_few_shot(config: Config, train: Dataset[TextExample]) -> bool:
    if config.few_shot is not None:
        return config.few_shot == "yes"
    is_plain = not train.columns.multi_label and train.columns.pair is None
    # transformers has no cosine head, and an earlier run's head is a better start than the class means.
    needs_usual_head = "hf" in config.export or config.pool == "pooler" or config.init_from is not None
    is_small_model = config.teacher or config.layers is not None
    return is_plain and not needs_usual_head and not is_small_model and has_few_examples(train)


def needs_folds(config: Config, train: Dataset[TextExample]) -> bool:
    """With few examples a class, none can be spared for a dev set, and folds are cheap."""
    return is_few_shot(config, train) or (bool(config.init_from) and not config.teacher and has_few_examples(train))


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("text", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("text", Config, run, arguments)


if __name__ == "__main__":
    main()
