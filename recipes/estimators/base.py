"""What the estimators share."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from trainers.config.data import DataConfig
from trainers.config.run import AbstentionConfig, GateConfig
from trainers.data.by_column import labels_of, lines_of, with_kept, with_kept_column, with_labels
from trainers.data.cells import cell
from trainers.data.column import Column
from trainers.data.examples import Columns, Dataset, Label
from trainers.data.groups import group_columns
from trainers.data.provenance import WEIGHT
from trainers.data.times_and_weights import with_times_and_weights
from trainers.tasks.costs import costs_of
from trainers.utils.arrays import Array
from trainers.utils.console import python_warnings, warn
from trainers.workflows.in_memory import TrainedModel
from trainers.workflows.plan import Plan
from trainers.workflows.settings import earlier_target

E = TypeVar("E", bound="Classifier")
_GROUPS, _WEIGHTS = "groups", "sample_weight"


class Classifier(ClassifierMixin, BaseEstimator):
    _config: ClassVar[type[DataConfig]]

    def fit(self: E, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> E:
        """Train a model. `y` has a class for each input, or for several labels a column of 0 and 1 for each.

        The inputs that share a value in `groups` stay on one side of the dev set and of the folds.
        `sample_weight` says how much each input counts in the loss.
        """
        given = {name: value for name, value in self.get_params().items() if value is not None}
        config, inputs = self._config.of(given), self._inputs(X, reset=True)
        classes, labels = _classes_and_labels(y)
        check_consistent_length(inputs, labels, groups)
        with python_warnings():
            train = _labelled(self._read(config, inputs), labels)
            if groups is not None:
                config, train = replace(config, group_column=_GROUPS), _grouped(train, groups)
            if sample_weight is not None:
                config, train = replace(config, weight_column=_WEIGHTS), _weighted(train, sample_weight)
            train = with_times_and_weights(train, config)
            for note in train.notes:
                warn(str(note))
            self.model_ = TrainedModel.fit(self._plan(config, train))
        self._names = [str(cell(each)) for each in classes]
        self._earlier_target = earlier_target(config.init_from) if config.init_from else None
        # scikit-learn takes a flat array of two for the classes of one label, and wants each label's own instead.
        self.classes_ = np.array([[0, 1], [0, 1]]) if train.columns.multi_label and len(classes) == 2 else classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return `[inputs, classes]`, in the order of `classes_`, or for several labels of the columns of `y`."""
        scores = [[each["scores"].get(name, 0) for name in self._names] for each in self._answers(X)]
        return np.array(scores).reshape(-1, len(self._names))

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        if not self.model_.saved.task.columns.multi_label:
            costs = [costs_of(self.model_.saved.task).get(name, 1) for name in self._names]
            return np.asarray(self.classes_[(self.predict_proba(X) * costs).argmax(axis=1)])
        return np.array([[name in each["labels"] for name in self._names] for each in self._answers(X)], int)

    def save(
        self,
        path: str | os.PathLike[str],
        formats: Sequence[str] = ("onnx",),
        *,
        target_precision: float | None = None,
        max_metric_drop: float = GateConfig.max_metric_drop,
        max_disagreement: float = GateConfig.max_disagreement,
        allow_no_abstention: bool = False,
    ) -> Path:
        """Write a checked export, which `Predictor.load` and `python -m recipes predict` open. Its labels are text."""
        check_is_fitted(self)
        gate = {"max_metric_drop": max_metric_drop, "max_disagreement": max_disagreement}
        wanted = DataConfig.of({"export": formats, **gate, "allow_no_abstention": allow_no_abstention})
        abstention = AbstentionConfig(target_precision=target_precision)
        target = abstention.with_defaults(target_precision=self._earlier_target).target_precision
        with python_warnings():
            return self.model_.export(Path(path).expanduser(), wanted.formats(), wanted, target)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.classifier_tags.multi_label = True
        return tags

    def _answers(self, X: Any) -> Sequence[dict[str, Any]]:
        check_is_fitted(self)
        inputs = self._inputs(X, reset=False)
        with python_warnings():
            return self.model_.answers(self._examples(inputs, self.model_.saved.task.columns))

    def _inputs(self, X: Any, reset: bool) -> list[Any]:
        """Check `X` and return its rows. With `reset`, its columns are those that later ones must have."""
        raise NotImplementedError

    def _read(self, config: Any, inputs: Sequence[Any]) -> Dataset[Any]:
        """Return the training inputs as examples, whose labels are replaced later."""
        raise NotImplementedError

    def _plan(self, config: Any, train: Dataset[Any]) -> Plan[Any]:
        raise NotImplementedError

    def _examples(self, inputs: Sequence[Any], columns: Columns) -> Sequence[Any]:
        raise NotImplementedError


def _classes_and_labels(y: Any) -> tuple[Array, list[Label]]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if y.ndim > 1 and y.shape[1] > 1 and type_of_target(y) == "multilabel-indicator":
        return np.arange(y.shape[1]), [tuple(map(str, np.flatnonzero(row))) for row in y]
    check_classification_targets(y := column_or_1d(y, warn=True))
    classes, places = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y has only one class, and a classifier needs at least two.")
    names = [str(cell(each)) for each in classes]
    return classes, [names[at] for at in places]


def _labelled(train: Dataset[Any], labels: Sequence[Label]) -> Dataset[Any]:
    examples = with_labels(train.examples, labels)
    known = sorted({label for each in labels_of(examples).values for label in each})
    columns = replace(train.columns, labels=known, multi_label=isinstance(labels[0], tuple))
    return replace(train, examples=examples, columns=columns)


def _grouped(train: Dataset[Any], groups: Any) -> Dataset[Any]:
    cells = Column.of(map(cell, column_or_1d(np.asarray(groups, object))))
    kept, found = lines_of(train.examples).kept, group_columns(train.examples)
    others = {name: column for name, column in kept.items() if name not in found}
    return replace(train, examples=with_kept(train.examples, {**others, _GROUPS: cells}))


def _weighted(train: Dataset[Any], sample_weight: Any) -> Dataset[Any]:
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name=_WEIGHTS)
    if weights.shape != (len(train.examples),):
        raise ValueError(f"sample_weight must have the shape ({len(train.examples)},), not {weights.shape}.")
    cells = Column.of(map(cell, weights.tolist()))
    return replace(train, examples=with_kept_column(train.examples, WEIGHT, cells))
