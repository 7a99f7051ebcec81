"""The annotators' responses to a record, be they labels or spans, and the one answer that most agree on."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from trainers.data.cells import cell, is_list
from trainers.data.examples import Position
from trainers.data.report import Report, listed, shown

Kind = Literal["labels", "spans"]
Labels = str | frozenset[str]
_YES = re.compile(r"1(\.0*)?(e\+?0+)?|true", re.IGNORECASE)
_NO = re.compile(r"0(\.0*)?(e[+-]?\d+)?|false", re.IGNORECASE)

T = TypeVar("T", bound=Hashable)
OUTVOTED = "Examples on which annotators disagree, read as most of them answered"
TIED = "Examples on which annotators disagree with no majority, left out"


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


def labels(given: Sequence[Sequence[Any]], multi_label: bool, line: Position, report: Report) -> list[Any] | None:
    """Return the labels that most annotators chose, or None for a tie. `given` has each annotator's labels."""
    if len(given) == 1 or not any(given):
        return list(given[0])
    if multi_label:
        return _chosen_by_most([{cell(label): cell(label) for label in own} for own in given], line, report)
    label = majority([cell(own[0]) for own in given if own], line, report)  # to choose nothing is no answer
    return None if label is None else [label]


def spans(given: Sequence[Sequence[Any]], line: Position, report: Report) -> Sequence[Any] | None:
    if len(given) == 1:
        return given[0]
    by_place = [dict(each for span in own for each in _by_place(span, line, report)) for own in given]
    return _chosen_by_most(by_place, line, report, rivals=overlap)


def relations(given: Sequence[Sequence[Mapping[str, Any]]], line: Position, report: Report) -> Sequence[Any] | None:
    """Return the relations that most annotators drew, or None for a tie. Their ends are spans."""
    if len(given) == 1:
        return given[0]

    def key(relation: Mapping[str, Any]) -> Hashable:
        ends = (tuple(place for place, _ in _by_place(relation[end], line, report)) for end in ("head", "tail"))
        return *ends, cell(relation["label"])

    by_key = [{key(each): each for each in own} for own in given]
    return _chosen_by_most(by_key, line, report, rivals=lambda one, other: one[:2] == other[:2])


def majority(answers: Sequence[T], line: Position, report: Report) -> T | None:
    """Return the answer that was given more often than any other, or None for a tie.

    `answers` has one for each annotator.
    """
    ranked = Counter(answers).most_common(2)
    if len(ranked) < 2:
        return ranked[0][0] if ranked else None
    (answer, votes), (_, rival_votes) = ranked
    report.note(OUTVOTED if votes > rival_votes else TIED, line)
    return answer if votes > rival_votes else None


def majority_of_each(
    answers: Sequence[Mapping[T, bool]], line: Position, report: Report, rivals: Callable[[T, T], bool] | None = None
) -> list[T] | None:
    """Return the labels or spans that most annotators chose, or None for a tie on any one.

    Each annotator says yes or no to an item, or leaves it unanswered. `rivals` tells whether two items answer the same
    question. If most annotators chose one of them, but not the same, then to keep none would be nobody's answer.
    """
    items = list(dict.fromkeys(item for answer in answers for item, yes in answer.items() if yes))
    votes = {item: Counter(answer[item] for answer in answers if item in answer) for item in items}
    kept = [item for item in items if votes[item][True] > votes[item][False]]

    def is_open(item: T) -> bool:
        if votes[item][True] == votes[item][False]:
            return True
        if rivals is None or any(rivals(item, other) for other in kept):
            return False
        choosers = sum(any(yes and rivals(item, other) for other, yes in answer.items()) for answer in answers)
        return 2 * choosers > len(answers)

    if any(is_open(item) for item in items if item not in kept):
        report.note(TIED, line)
        return None
    if any(each[False] for each in votes.values()):
        report.note(OUTVOTED, line)
    return kept


def offsets_of(span: Mapping[str, Any], line: Position, report: Report) -> tuple[float, float]:
    try:
        return float(span["start"]), float(span["end"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise report.error(f"a span needs a start, an end and one label, unlike {shown(span)}.", line) from None


def overlap(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Return whether two spans overlap. The first two items of each are its start and end."""
    return one[0] < other[1] and other[0] < one[1]


def _chosen_by_most(
    given: Sequence[Mapping[T, Any]], line: Position, report: Report, rivals: Callable[[T, T], bool] = lambda *_: True
) -> list[Any] | None:
    """Return the items that most annotators chose, or None for a tie.

    What an annotator did not choose, they voted against.
    """
    every = {item: value for own in given for item, value in own.items()}
    kept = majority_of_each([{item: item in own for item in every} for own in given], line, report, rivals)
    return None if kept is None else [every[item] for item in kept]


def _by_place(span: Any, line: Position, report: Report) -> Iterator[tuple[tuple[float, float, str], Any]]:
    """Yield a key and a span for each label. White space at the edges does not change the key."""
    start, end = offsets_of(span, line, report)
    quote = cell(span.get("text"))
    start, end = start + len(quote) - len(quote.lstrip()), end - len(quote) + len(quote.rstrip())
    key = "labels" if "labels" in span else "label"
    for label in span[key] if is_list(span.get(key)) else [span.get(key)]:
        yield (start, end, cell(label)), {**span, key: [label]}
