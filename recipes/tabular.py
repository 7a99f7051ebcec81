"""Any table: an ensemble of MLPs, or a plain one, over its numbers, dates, categories and free text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from recipes.commands.running import recipe_main
from trainers.config.data import DataConfig
from trainers.config.reading import TableOptions
from trainers.config.settings import setting, stored
from trainers.data.examples import Dataset, TableExample
from trainers.data.groups import is_id_name
from trainers.data.splits import Splits
from trainers.engine.importance import column_importance
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.tabm import TabM
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_privacy import sources_by_column
from trainers.tasks.registry import READERS
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.workflows.experiments import Plan, classifier_parts, plan_experiment
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.settings import earlier_manifest, keeping_classes
from trainers.workflows.start import StartingPoint, load_earlier_model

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
        None, "score on three folds in place of a dev set (default: if dev would be too small, and folds are cheap)"
    )
    exact_bin_edges: bool = stored(False, "take bin edges and medians from the data as they are, however rare")
    dropout: float = 0.1
    # The ensemble has both, unless they are set to 0.
    ema: float | None = None  # type: ignore[assignment]
    label_smoothing: float | None = None  # type: ignore[assignment]

    def libraries(self) -> set[str]:
        return {*super().libraries(), "scikit-learn"}  # which finds leaks


def read(config: Config) -> Splits[TableExample]:
    config = with_id_features(keeping_classes(config, earlier_manifest(config)))
    return with_dev_folds(read_splits(config, READERS["tabular"], SAMPLE), config)


def build(config: Config, splits: Splits[TableExample]) -> Plan[Config]:
    start = StartingPoint(earlier=load_earlier_model(config))
    featurizer, encoder = featurizer_and_encoder(config, splits.train, start.earlier)
    if isinstance(encoder, MLP):
        config = config.with_defaults(hidden_sizes=encoder.hidden_sizes)
        encoder = replace(encoder, hidden_sizes=[size for size in config.hidden_sizes or () if size])
    elif config.hidden_sizes is not None:
        raise InputError("--init-from names a run of the ensemble, and --hidden-sizes a plain MLP. Leave one out.")
    config = config.with_defaults(
        ema=0.0 if config.optimizer == "none" else None,
        label_smoothing=0.0 if splits.train.columns.multi_label else None,
        dev_folds="no" if splits.use_folds == "never" or splits.held_out else "yes",
    )
    target, head_class, initializers = classifier_parts(splits.train)
    task = Task("tabular", featurizer, [target])
    architecture = Architecture(replace(encoder, dropout=config.dropout), [head_class(len(target.labels))])
    importance = partial(column_importance, seed=config.seed)
    return plan_experiment(
        config, splits, task, architecture, start, initializers=initializers, diagnostics=[importance]
    )


def featurizer_and_encoder(
    config: Config, train: Dataset[TableExample], earlier: SavedModel | None
) -> tuple[TableFeaturizer, MLP | TabM]:
    sources, exact, is_ensemble = sources_by_column(train), config.exact_bin_edges, config.hidden_sizes is None
    featurizer = TableFeaturizer.fit(train, sources, mark_missing=is_ensemble, exact_medians=exact)
    if earlier:
        their_featurizer, encoder = earlier.task.featurizer, earlier.architecture.encoder
        if not isinstance(their_featurizer, TableFeaturizer) or not isinstance(encoder, MLP | TabM):
            raise InputError(f"--init-from {config.init_from} is a {earlier.task.name} run, not a run on a table.")
        return featurizer.with_features_of(their_featurizer), encoder
    if not is_ensemble:
        return featurizer, MLP.fit(featurizer.filled_numbers(train.examples), featurizer.width)
    widths = {name: place.stop - place.start for name, place in featurizer.places.items()}
    categories, terms = ([widths[name] for name in names] for names in (train.columns.categorical, train.columns.texts))
    numbers, by_number = featurizer.numbers(train.examples), [] if exact else featurizer.by_number(sources)
    return featurizer, TabM.fit(numbers, featurizer.fills, categories, terms, by_number)


def with_dev_folds(splits: Splits[TableExample], config: Config) -> Splits[TableExample]:
    """Folds triple the time, which is known to be short only under the default schedule."""
    if config.dev_folds is not None:
        return replace(splits, use_folds="always" if config.dev_folds == "yes" else "never")
    are_cheap = len(splits.train.examples) <= _MOST_ROWS_FOR_FOLDS and not (config.epochs or config.max_steps)
    return replace(splits, use_folds="if needed" if are_cheap else "never")


def with_id_features(config: Config) -> Config:
    """An id that the model of `--init-from` reads stays a feature, or its weights would not fit."""
    columns = earlier_manifest(config).get("preprocessing", {}).get("columns", {})
    numeric, categorical = (filter(is_id_name, columns.get(kind, ())) for kind in ("numeric", "categorical"))
    return replace(
        config,
        numeric_columns=(*config.numeric_columns, *numeric),
        categorical_columns=(*config.categorical_columns, *categorical),
    )


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("tabular", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("tabular", Config, run, arguments)


if __name__ == "__main__":
    main()
