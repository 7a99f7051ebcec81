"""One answer from those of several annotators."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

from trainers.data.report import Report

T = TypeVar("T", bound=Hashable)

OUTVOTED = "Examples on which annotators disagree, read as most of them answered"
TIED = "Examples on which annotators disagree with no majority, left out"


def majority(answers: Sequence[T], line: int, report: Report) -> T | None:
    """The answer that was given more often than any other, or None for a tie. `answers` has one for each annotator."""
    ranked = Counter(answers).most_common(2)
    if len(ranked) < 2:
        return ranked[0][0] if ranked else None
    (answer, votes), (_, rival_votes) = ranked
    report.note(OUTVOTED if votes > rival_votes else TIED, line)
    return answer if votes > rival_votes else None
