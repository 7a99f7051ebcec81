"""The text recipe as an estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from recipes import text
from recipes.estimators.base import Classifier
from recipes.estimators.keywords import taking_settings
from trainers.data import text as texts
from trainers.data.examples import Columns, Dataset, TextExample
from trainers.data.splits import Splits
from trainers.utils.errors import InputError
from trainers.workflows.plan import Plan
from trainers.workflows.settings import hold_out


@taking_settings(text.Config, without=["group_column", "time_column"])
class TextClassifier(Classifier):
    """`X` is a list of texts or of pairs, or a table with one or two columns of them. The settings are the recipe's."""

    _config = text.Config

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        return tags

    def _inputs(self, X: Any, reset: bool) -> list[Any]:
        if isinstance(X, str):
            raise InputError("X must be a list of texts, not one text.")
        rows = np.asarray(X if hasattr(X, "__array__") else list(X), object)
        if rows.shape[1:] == (2,):  # a table's two columns must have the names and the order that they had in `fit`
            validate_data(self, X if hasattr(X, "columns") else rows, reset=reset, skip_check_array=True)
        return list(rows[:, 0] if rows.shape[1:] == (1,) else rows)

    def _read(self, config: text.Config, inputs: Sequence[Any]) -> Dataset[TextExample]:
        pair = "pair" if np.ndim(inputs[0]) else None
        columns = Columns(["text", *filter(None, [pair]), "label"], "label", "text", pair)
        return Dataset("X", "Python", self._examples(inputs, columns), columns)

    def _plan(self, config: text.Config, train: Dataset[TextExample]) -> Plan[Any]:
        splits = Splits({"train": train}, use_folds="always" if text.needs_folds(config, train) else "never")
        return text.build(config, hold_out(splits, config))

    def _examples(self, inputs: Sequence[Any], columns: Columns) -> Sequence[Any]:
        return [texts.example(value, columns) for value in inputs]
