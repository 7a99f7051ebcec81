"""The tabular recipe as an estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn.utils.validation import check_array, validate_data

from recipes import tabular
from recipes.estimators.base import Classifier
from recipes.estimators.keywords import taking_settings
from trainers.config.reading import TableOptions
from trainers.data import tabular as tables
from trainers.data.cells import find
from trainers.data.examples import Columns, Dataset, TableExample
from trainers.data.groups import is_source_id
from trainers.data.loading import keeping_groups
from trainers.data.splits import Splits
from trainers.workflows.plan import Plan
from trainers.workflows.settings import earlier_ids, earlier_manifest, hold_out, with_id_features
from trainers.workflows.table_learner import NETWORK_SETTINGS, with_dev_folds


@taking_settings(tabular.Config, unset=NETWORK_SETTINGS)
class TabularClassifier(Classifier):
    """`X` is a DataFrame or an array, whose cells may be missing. The settings are the recipe's."""

    _config = tabular.Config

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags

    def _inputs(self, X: Any, reset: bool) -> list[Any]:
        """Return each row as a dict by column name. Each column keeps its own type."""
        is_frame = hasattr(X, "itertuples")
        rows = validate_data(
            self, X.astype(object) if is_frame else X, reset=reset, dtype=None, ensure_all_finite=False
        )
        if rows.dtype.kind == "f":
            check_array(rows, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        if reset:  # an array of numbers has no ids, codes or dates
            self._numeric = list(names) if rows.dtype.kind in "fiu" else []
            self._categorical = [
                names[at] for at, kind in enumerate(X.dtypes if is_frame else ()) if kind == "category"
            ]
        return [dict(zip(names, row, strict=True)) for row in rows.tolist()]

    def _read(self, config: tabular.Config, inputs: Sequence[Any]) -> Dataset[TableExample]:
        config = with_id_features(self._with_types(config, list(inputs[0])), earlier_manifest(config))
        # The reader needs a column of labels, but the real ones must not be read as a file's would.
        key = next(
            name
            for name in (f"label{'_' * count}{count or ''}" for count in range(len(inputs[0]) + 1))
            if find(name, list(inputs[0])) is None
        )
        rows = ({**row, key: "ab"[at % 2]} for at, row in enumerate(inputs))
        return tables.read(rows, replace(config, label_column=key), keep=keeping_groups(config, earlier_ids(config)))

    def _with_types(self, config: tabular.Config, names: Sequence[str]) -> tabular.Config:
        """Return settings in which the dtype decides the kind of each column that they do not name."""
        named = {*config.numeric_columns, *config.categorical_columns, *config.date_columns, *config.text_columns}
        unnamed = {name for at, name in enumerate(names, 1) if not {name, str(at)} & named}
        categories = [name for name in self._categorical if name in unnamed and not is_source_id(name)]
        return replace(
            config,
            numeric_columns=(*config.numeric_columns, *filter(unnamed.__contains__, self._numeric)),
            categorical_columns=(*config.categorical_columns, *categories),
        )

    def _plan(self, config: tabular.Config, train: Dataset[TableExample]) -> Plan[Any]:
        return tabular.build(config, hold_out(with_dev_folds(Splits({"train": train}), config), config))

    def _examples(self, inputs: Sequence[Any], columns: Columns) -> Sequence[Any]:
        options = TableOptions.of({name: getattr(self, name) for name in ("decimal", "date_order")})
        return list(tables.examples(inputs, columns, options))
