"""The text and tabular recipes as scikit-learn estimators. They print nothing, and write nothing until `save`."""

import inspect
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from recipes import tabular, text
from trainers.config.data import DataConfig
from trainers.config.reading import TableOptions
from trainers.config.run import AbstentionConfig, GateConfig
from trainers.config.settings import Settings
from trainers.data import tabular as tables
from trainers.data import text as texts
from trainers.data.cells import cell, find
from trainers.data.examples import Columns, Dataset, Label
from trainers.data.splits import Splits, with_dev
from trainers.engine.experiment import Experiment
from trainers.runs.manifest import MANIFEST, read_json
from trainers.utils.arrays import Array
from trainers.utils.console import silenced
from trainers.utils.errors import InputError
from trainers.workflows.in_memory import TrainedModel

__all__ = ["TabularClassifier", "TextClassifier"]

E = TypeVar("E", bound="_Classifier")
_BEYOND_RESULT = (
    *("model", "init_from", "teacher", "backend", "device", "gpu_ids", "gradient_checkpointing"),
    *("date_order", "decimal"),
    *(f"{kind}_columns" for kind in ("drop", "categorical", "numeric", "date", "text")),
)
_FOR_FILES = ("legacy_reading", "legacy_encoder", "group_column")


def _taking_settings(config: type[Settings]) -> Callable[[type[E]], type[E]]:
    """Gives a class the recipe's settings as keyword arguments, in the signature where scikit-learn looks for them."""
    names = [name for name in config.names() if config.rule(name).alters_result or name in _BEYOND_RESULT]
    defaults = {name: getattr(config, name) for name in names if name not in _FOR_FILES}
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each) for name, each in defaults.items()
    ]
    signature = inspect.Signature([inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *keywords])

    def decorate(estimator: type[E]) -> type[E]:
        def __init__(self: E, **settings: Any) -> None:
            signature.bind(self, **settings)
            for name, value in (defaults | settings).items():
                setattr(self, name, value)

        __init__.__signature__ = signature  # type: ignore[attr-defined]
        estimator.__init__ = __init__  # type: ignore[method-assign,assignment]
        return estimator

    return decorate


class _Classifier(ClassifierMixin, BaseEstimator):
    _config: ClassVar[type[DataConfig]]

    def fit(self: E, X: Any, y: Any) -> E:
        """`y` has a class for each input, or for several labels a column of 0 and 1 for each."""
        config, inputs = self._config.of(self.get_params()), self._inputs(X, reset=True)
        classes, labels = _classes_and_labels(y)
        check_consistent_length(inputs, labels)
        with silenced():
            self.model_ = TrainedModel.fit(self._experiment(config, inputs, labels))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """`[inputs, classes]`, in the order of `classes_`."""
        answers, names = self._answers(X), _names(self.classes_)
        return np.array([[each["scores"].get(name, 0) for name in names] for each in answers]).reshape(-1, len(names))

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        if not self.model_.saved.task.columns.multi_label:
            return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
        return np.array([[name in each["labels"] for name in _names(self.classes_)] for each in self._answers(X)], int)

    def save(
        self,
        path: str | os.PathLike[str],
        formats: Sequence[str] = ("onnx",),
        *,
        target_precision: float | None = None,
        max_metric_drop: float = GateConfig.max_metric_drop,
    ) -> Path:
        """Write a checked export, which `Predictor.load` and `python -m recipes predict` open. Its labels are text."""
        check_is_fitted(self)
        wanted = DataConfig.of({"export": formats, "max_metric_drop": max_metric_drop})
        target = AbstentionConfig(target_precision=target_precision).target_precision
        with silenced():
            folder = self.model_.export(Path(path).expanduser(), wanted.formats(), wanted.max_metric_drop, target)
        if target and (rule := read_json(folder / MANIFEST)["abstention"])["threshold"] is None:
            warnings.warn(
                f"A precision of {target:g} is out of reach, so the export declines every answer. Give a "
                f"target_precision below {rule['reachable']:.3f}, or set `folds` to choose on more examples.",
                stacklevel=2,
            )
        return folder

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.classifier_tags.multi_label = True
        return tags

    def _answers(self, X: Any) -> Sequence[dict[str, Any]]:
        check_is_fitted(self)
        inputs = self._inputs(X, reset=False)
        with silenced():
            return self.model_.answers(self._examples(inputs, self.model_.saved.task.columns))

    def _inputs(self, X: Any, reset: bool) -> list[Any]:
        raise NotImplementedError

    def _experiment(self, config: Any, inputs: Sequence[Any], labels: Sequence[Label]) -> Experiment:
        raise NotImplementedError

    def _examples(self, inputs: Sequence[Any], columns: Columns) -> Sequence[Any]:
        raise NotImplementedError


@_taking_settings(text.Config)
class TextClassifier(_Classifier):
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
        return list(rows[:, 0] if rows.shape[1:] == (1,) else rows)

    def _experiment(self, config: text.Config, inputs: Sequence[Any], labels: Sequence[Label]) -> Experiment:
        pair = "pair" if np.ndim(inputs[0]) else None
        names = ["text", *filter(None, [pair]), "label"]
        columns = Columns(names, "label", "text", pair, multi_label=isinstance(labels[0], tuple))
        train = _labelled(Dataset("X", "Python", self._examples(inputs, columns), columns), labels)
        return text.build(config, with_dev(Splits({"train": train}), config, text.is_few_shot(config, train)))

    def _examples(self, inputs: Sequence[Any], columns: Columns) -> Sequence[Any]:
        return [texts.example(value, columns) for value in inputs]


@_taking_settings(tabular.Config)
class TabularClassifier(_Classifier):
    """`X` is a DataFrame or an array, whose cells may be missing. The settings are the recipe's."""

    _config = tabular.Config

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags

    def _inputs(self, X: Any, reset: bool) -> list[Any]:
        """Rows by column name. As objects, each column keeps its own type."""
        is_frame = hasattr(X, "itertuples")
        rows = validate_data(
            self, X.astype(object) if is_frame else X, reset=reset, dtype=None, ensure_all_finite=False
        )
        if rows.dtype.kind == "f":
            check_array(rows, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        if reset:
            self._all_numbers = rows.dtype.kind in "fiu"
        return [dict(zip(names, row, strict=True)) for row in rows.tolist()]

    def _experiment(self, config: tabular.Config, inputs: Sequence[Any], labels: Sequence[Label]) -> Experiment:
        if self._all_numbers:  # an array has no ids, codes or dates, unless the settings say so
            named = {*config.categorical_columns, *config.date_columns, *config.text_columns}
            rest = [name for at, name in enumerate(inputs[0], 1) if not {name, str(at)} & named]
            config = replace(config, numeric_columns=tuple(rest))
        # The reader needs a column of labels, but the real ones must not be read as a file's would.
        key = next(
            name
            for name in (f"label{'_' * count}{count or ''}" for count in range(len(inputs[0]) + 1))
            if find(name, list(inputs[0])) is None
        )
        train = tables.read(
            ({**row, key: "ab"[at % 2]} for at, row in enumerate(inputs)), replace(config, label_column=key)
        )
        train = replace(train, columns=replace(train.columns, multi_label=isinstance(labels[0], tuple)))
        return tabular.build(config, with_dev(Splits({"train": _labelled(train, labels)}), config))

    def _examples(self, inputs: Sequence[Any], columns: Columns) -> Sequence[Any]:
        options = TableOptions.of({name: getattr(self, name) for name in ("decimal", "date_order")})
        return [tables.example(row, columns, options) for row in inputs]


def _classes_and_labels(y: Any) -> tuple[Array, list[Label]]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if y.ndim > 1 and y.shape[1] > 1 and type_of_target(y) == "multilabel-indicator":
        names = _names(classes := np.arange(y.shape[1]))
        return classes, [tuple(names[at] for at in np.flatnonzero(row)) for row in y]
    check_classification_targets(y := column_or_1d(y, warn=True))
    classes, places = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y has only one class, and a classifier needs at least two.")
    names = _names(classes)
    return classes, [names[at] for at in places]


def _names(classes: Array) -> list[str]:
    return [str(cell(each)) for each in classes]


def _labelled(train: Dataset[Any], labels: Sequence[Label]) -> Dataset[Any]:
    examples = [replace(each, label=label) for each, label in zip(train.examples, labels, strict=True)]
    known = sorted({label for each in examples for label in each.labels})
    return replace(train, examples=examples, columns=replace(train.columns, labels=known))
