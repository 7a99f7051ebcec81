"""What each tool's module makes of a record, and the two kinds of answer: labels and spans."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from trainers.data.cells import cell, is_list
from trainers.data.examples import Position
from trainers.data.report import Report, listed, shown

Kind = Literal["labels", "spans"]
Labels = str | frozenset[str]
_YES = re.compile(r"1(\.0*)?(e\+?0+)?|true", re.IGNORECASE)
_NO = re.compile(r"0(\.0*)?(e[+-]?\d+)?|false", re.IGNORECASE)


class Annotated(NamedTuple):
    line: Position
    data: dict[str, Any]  # the text, and whatever else is no annotation
    answers: Mapping[str, Sequence[Any]]  # under each annotation's name, one for each person who gave it
    suggestions: Mapping[str, Any] = {}  # a model's answers
    notes: Sequence[str] = ()  # about answers that were left out


def is_given(value: Any) -> bool:
    """Return whether the value is an answer. An empty list is an answer: it says that nothing applies."""
    if isinstance(value, Mapping):
        return any(map(is_given, value.values()))
    return is_list(value) or bool(cell(value).strip())


def kind_of(value: Any) -> Kind | None:
    """Return whether the value holds labels or spans, as its kind. An empty list may be either, and gives None."""
    if not is_list(value):
        return "labels"
    if not len(value):
        return None
    return "spans" if is_list(value[0]) or isinstance(value[0], Mapping) else "labels"


def labels_of(value: Any, line: Position, report: Report) -> Labels:
    """Return the labels of a value that is one label, a list of them, or a mapping from each to 0 or 1."""
    if is_list(value):
        return frozenset(map(cell, value))
    if not isinstance(value, Mapping):
        return cell(value)
    given = {label: cell(value[label]) for label in _stated(value)}
    for label, written in given.items():
        if not _YES.fullmatch(written) and not _NO.fullmatch(written):
            raise report.error(f"{shown(label)} is {written}, which says neither yes nor no. Write 1 or 0.", line)
    return frozenset(str(label) for label, written in given.items() if _YES.fullmatch(written))


def label_for_none(answers: Sequence[tuple[Position, Any]], report: Report) -> Labels:
    """Return the label of a text to which none applies.

    A lone label of 0 or 1 makes two classes. A label that is neither 0 nor 1 is refused, unless each text has one class
    or only the 1s are written.
    """
    marked = [(line, value) for line, value in answers if isinstance(value, Mapping)]
    stated = [_stated(value) for _, value in marked]
    applying = [len(labels_of(value, line, report)) for line, value in marked]
    every = set().union(*stated)
    if set(applying) != {1} and applying != list(map(len, stated)):
        for (line, _), labels in zip(marked, stated, strict=True):
            if missing := sorted(map(str, every.difference(labels))):
                raise report.error(f"the record does not say whether {listed(missing)} applies. Write 1 or 0.", line)
    # A set, since beside single labels an empty list would mean "unlabelled".
    return f"not {every.pop()}" if len(every) == 1 else frozenset()


def _stated(marks: Mapping[Any, Any]) -> list[Any]:
    """Return the labels that have a value. Parquet fills in the other records' keys with None."""
    return [label for label, value in marks.items() if is_given(value)]
