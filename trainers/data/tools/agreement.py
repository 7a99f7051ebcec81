"""One answer from those of several annotators."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from trainers.data.cells import cell, is_list
from trainers.data.examples import Position
from trainers.data.report import Report, shown

T = TypeVar("T", bound=Hashable)

OUTVOTED = "Examples on which annotators disagree, read as most of them answered"
TIED = "Examples on which annotators disagree with no majority, left out"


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
