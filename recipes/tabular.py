"""Any table: an ensemble of MLPs, or a plain one, over its numbers, dates, categories and free text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast

from recipes.commands.running import recipe_main
from trainers.config.data import DataConfig
from trainers.config.paths import with_output_dir
from trainers.config.reading import TableOptions
from trainers.config.settings import setting
from trainers.data.examples import Dataset, TableExample
from trainers.data.groups import is_id_name
from trainers.data.splits import Splits, load_splits
from trainers.engine.experiment import Experiment
from trainers.engine.multi_label import multi_label_start
from trainers.engine.starting import Start, earlier_model
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.tabm import TabM
from trainers.models.heads.sigmoid import SigmoidHead
from trainers.models.heads.softmax import SoftmaxHead
from trainers.runs.folder import best_of
from trainers.runs.manifest import MANIFEST, read_versioned
from trainers.tasks.multi_label import MultiLabelTabularTask
from trainers.tasks.table_privacy import sources_by_column
from trainers.tasks.tabular import TabularTask
from trainers.utils.arrays import Array
from trainers.utils.errors import InputError
from trainers.workflows.earlier_runs import earlier_ids, resumed_settings
from trainers.workflows.legacy import with_earlier_reading
from trainers.workflows.recipe import run_recipe
from trainers.workflows.result import Result

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "tabular.csv"
_MOST_ROWS_FOR_FOLDS = 50_000  # up to here, a fold trains in well under a minute


@dataclass(frozen=True, kw_only=True)
class Config(TableOptions, DataConfig):
    """Train a network to classify the rows of a table, and export it to ONNX with its scaling."""

    hidden_sizes: tuple[int, ...] | None = setting(
        None, "train a plain MLP with these hidden layers, in place of the ensemble; 0 for a linear model", at_least=0
    )
    batch_size: int | None = setting(  # type: ignore[assignment]
        None, "examples in a batch, over all devices together (default: by the rows)", at_least=1
    )
    dev_folds: Literal["yes", "no"] | None = setting(
        None, "score on three folds in place of a dev set (default: if that would be too small, and they are cheap)"
    )
    dropout: float = 0.1
    # The ensemble has both, unless they are set to 0.
    ema: float | None = None  # type: ignore[assignment]
    label_smoothing: float | None = None  # type: ignore[assignment]


def build(config: Config, splits: Splits[TableExample]) -> Experiment:
    several = splits.train.columns.multi_label
    task_class, head_class = (MultiLabelTabularTask, SigmoidHead) if several else (TabularTask, SoftmaxHead)
    exact, earlier = resumed_settings(config).get("exact_bin_edges", False), earlier_model(config)
    sources = sources_by_column(splits.train)
    task = task_class.fit(splits.train, sources, mark_missing=config.hidden_sizes is None, exact_medians=exact)
    if earlier is None:
        encoder = _new_encoder(task, splits.train, config, [] if exact else task.by_number(sources))
    elif earlier.task.name == task.name:
        task = task.with_features_of(cast(TabularTask, earlier.task))
        encoder = cast(MLP | TabM, earlier.architecture.encoder)
    else:
        raise InputError(f"--init-from {config.init_from} is a {earlier.task.name} run, not a run on a table.")
    if isinstance(encoder, MLP):
        config = config.with_defaults(hidden_sizes=encoder.hidden_sizes)
        encoder = replace(encoder, hidden_sizes=[size for size in config.hidden_sizes or () if size])
    elif config.hidden_sizes is not None:
        raise InputError("--init-from names a run of the ensemble, and --hidden-sizes a plain MLP. Leave one out.")
    config = config.with_defaults(
        ema=0.0 if config.optimizer == "none" else None, label_smoothing=0.0 if several else None
    )
    config = config.with_defaults(dev_folds="no" if splits.use_folds == "never" or splits.held_out else "yes")
    architecture = Architecture(replace(encoder, dropout=config.dropout), head_class(len(task.labels)))
    start = Start(earlier=earlier)
    start = multi_label_start(start, config, task.labels, splits.train) if several else start
    return Experiment.of("tabular", config, splits, task, architecture, start)


def _new_encoder(
    task: TabularTask, train: Dataset[TableExample], config: Config, sources: Sequence[Array]
) -> MLP | TabM:
    if config.hidden_sizes is not None:
        return MLP.fit(task.filled_numbers(train.examples), task.width)
    categories, terms = (
        [task.places[name].stop - task.places[name].start for name in names]
        for names in (task.columns.categorical, task.columns.texts)
    )
    return TabM.fit(task.numbers(train.examples), task.fills, categories, terms, sources)


def load(config: Config) -> Splits[TableExample]:
    splits = load_splits(with_id_features(config), TabularTask.reader.read, SAMPLE, known_ids=earlier_ids(config))
    return with_dev_folds(splits, config)


def with_dev_folds(splits: Splits[TableExample], config: Config) -> Splits[TableExample]:
    """Folds triple the time, which is known to be short only under the default schedule."""
    if config.dev_folds is not None:
        return replace(splits, use_folds="always" if config.dev_folds == "yes" else "never")
    are_cheap = len(splits.train.examples) <= _MOST_ROWS_FOR_FOLDS and not (config.epochs or config.max_steps)
    return replace(splits, use_folds="if needed" if are_cheap else "never")


def with_id_features(config: Config) -> Config:
    """An id that the model of `--init-from` reads stays a feature, or its weights would not fit."""
    if config.init_from is None or not (path := best_of(config.init_from) / MANIFEST).is_file():
        return config
    columns = read_versioned(path).get("preprocessing", {}).get("columns", {})
    numeric, categorical = (filter(is_id_name, columns.get(kind, ())) for kind in ("numeric", "categorical"))
    return replace(
        config,
        numeric_columns=(*config.numeric_columns, *numeric),
        categorical_columns=(*config.categorical_columns, *categorical),
    )


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    config = with_earlier_reading(with_output_dir(Config.of(config), "tabular"))
    saved = resumed_settings(config)  # these followed from the release, and from which flags were left out
    config = config.with_defaults(hidden_sizes=saved.get("hidden_sizes"), dev_folds=saved.get("dev_folds"))
    return run_recipe(config, load, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("tabular", Config, run, arguments)


if __name__ == "__main__":
    main()
