"""Text classification: a pretrained encoder, a pooling, dropout and a linear layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from recipes.commands.running import recipe_main
from trainers.config.data import EncoderConfig
from trainers.config.reading import TextOptions
from trainers.config.settings import operational, setting, stored
from trainers.config.training import TrainingSettings
from trainers.data.examples import Dataset, TextExample
from trainers.data.labels_file import names_as_dataset, read_labels_file
from trainers.data.loading import with_descriptions
from trainers.data.splits import Splits
from trainers.engine import log
from trainers.engine.held_out import ModelSpec
from trainers.export.hf.heads import hugging_face_pooling
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import PoolingOrModules
from trainers.tasks.featurizers.text import LongText, TextFeaturizer
from trainers.tasks.registry import READERS
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.workflows.experiments import classifier_parts
from trainers.workflows.few_shot import has_few_examples, plan_few_shot, plan_fine_tuning
from trainers.workflows.plan import Plan
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.settings import earlier_manifest, keeping_classes
from trainers.workflows.start import choose_pooling, load_encoder

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "text.csv"
_FEW_BESIDE_NAMES = 1000  # labels, so that the rounds of a project with few classes all train alike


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

    labels_file: object | None = operational(
        None, "a file with a class on each line, and any description after a tab or a colon; it needs no --train"
    )
    epochs: int | None = setting(
        None,
        "passes over the training data; 0 keeps a few-shot model as it starts, the default without labels",
        at_least=0,
    )
    always_self_trains: bool = stored(False, "learn from --unlabelled by self-training, also with few examples a class")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels_file is not None and not isinstance(self.labels_file, str):
            raise InputError("--labels-file takes the path of one file.")
        is_given = {
            "--multi-label": self.multi_label,
            "--pair-column": self.pair_column,
            "--few-shot no": self.few_shot == "no",
            "--export hf": "hf" in self.export,
        }
        if self.has_only_names and (given := [name for name in is_given if is_given[name]]):
            raise InputError(f"{given[0]} needs labelled examples, and there are only names. Give --train.")

    @property
    def lacks_data(self) -> bool:
        return self.train is None and self.labels_file is None

    @property
    def lists_classes(self) -> bool:
        return self.labels_file is not None

    @property
    def has_only_names(self) -> bool:
        return self.train is None and self.labels_file is not None

    def sources(self) -> dict[str, object]:
        return super().sources() | ({} if self.labels_file is None else {"labels_file": self.labels_file})

    def training_settings(self) -> TrainingSettings:
        """With few examples the word embeddings stay as they are, unless FGM is to move them."""
        return replace(super().training_settings(), freeze_words=self.few_shot == "yes" and not self.fgm)


def read(config: Config) -> Splits[TextExample]:
    config = keeping_classes(config, earlier_manifest(config))
    if config.labels_file is None:
        return read_splits(config, READERS["text"], SAMPLE, partial(needs_folds, config))
    descriptions = read_labels_file(str(config.labels_file), config.encoding)
    names = names_as_dataset(descriptions, str(config.labels_file), config.text_column)
    return with_descriptions(read_splits(config, READERS["text"], names, partial(needs_folds, config)), descriptions)


def build(config: Config, splits: Splits[TextExample]) -> Plan[Config]:
    few_shot, is_pair = is_few_shot(config, splits.training_file), splits.train.columns.pair is not None
    config, pretrained, start = load_encoder(
        config, splits.typical_inputs, "few-shot" if few_shot else "pairs" if is_pair else "texts"
    )
    if start.earlier and start.earlier.task.name == "text" and (start.earlier.task.columns.pair is not None) != is_pair:
        log.warning("Of this run and that of --init-from, only one reads pairs of texts. Check --pair-column.")
    if "hf" in config.export and not pretrained.encoder.is_static:
        config = config.with_defaults(pool=hugging_face_pooling(pretrained.encoder, pretrained.tokenizer))
    pool, modules = choose_pooling(config.pool, pretrained, start)
    config = config.with_defaults(pool=pool, long_text="windows", few_shot="yes" if few_shot else "no")
    assert config.max_length and config.long_text

    columns, encoder = start.with_project(splits.train.columns), pretrained.encoder
    featurizer = TextFeaturizer(columns, pretrained.tokenizer, config.max_length, config.long_text)
    target, head_class, initializers = classifier_parts(splits.train, splits.descriptions)
    task, activation = Task("text", featurizer, [target]), start.previous_settings().get("pooler_activation", "tanh")
    head = head_class(len(target.labels), pool, activation, dropout=config.head_dropout, modules=modules)
    spec = ModelSpec(task, Architecture(encoder, [head]))
    if few_shot:
        return plan_few_shot(config, splits, spec, start, uses_prototypes(config, splits))
    return plan_fine_tuning(config, splits, spec, start, initializers)


def uses_prototypes(config: Config, splits: Splits[TextExample]) -> bool:
    """A pool is labelled by the nearest prototype, which needs single texts with one class each."""
    columns = splits.train.columns
    if columns.multi_label or columns.pair or config.teacher or config.always_self_trains:
        return False
    return bool(splits.unlabelled) or not splits.has_labels


def is_few_shot(config: Config, train: Dataset[TextExample]) -> bool:
    if config.few_shot is not None:
        return config.few_shot == "yes"
    if config.has_only_names:
        return True
    is_plain = not train.columns.multi_label and train.columns.pair is None
    # transformers has no cosine head, and an earlier run's head is a better start than the class means.
    needs_usual_head = "hf" in config.export or config.pool == "pooler" or config.init_from is not None
    is_small_model = config.teacher or config.layers is not None
    is_few = has_few_examples(train) or (config.lists_classes and len(train.examples) <= _FEW_BESIDE_NAMES)
    return is_plain and not needs_usual_head and not is_small_model and is_few


def needs_folds(config: Config, train: Dataset[TextExample]) -> bool:
    """With few examples a class, none can be spared for a dev set, and folds are cheap."""
    return is_few_shot(config, train) or (bool(config.init_from) and not config.teacher and has_few_examples(train))


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("text", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("text", Config, run, arguments)


if __name__ == "__main__":
    main()
