"""The ways in which tools count offsets, and how well a span that is read in one of them fits its text."""

import bisect
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from trainers.data.cells import UNSPACED
from trainers.data.examples import Position, Span

# What an offset may count otherwise than Python does.
_UNITS = {"code-points": None, "utf-16": "[\U00010000-\U0010ffff]", "utf-8": "[^\0-\x7f]"}
_NEWLINES = {"as-written": None, "lf": "\r\n", "crlf": "(?<!\r)\n"}


class Mark(NamedTuple):
    """A span as it was written."""

    start: int
    end: int
    label: str
    quote: str | None
    tool: str


class Document(NamedTuple):
    text: str
    marks: Sequence[Mark]
    line: Position
    tokens: Sequence[str] | None = None  # which the marks may count, in place of characters


class Convention(NamedTuple):
    """The values of --offset-unit, --offset-end and --offset-newline."""

    unit: str
    inclusive: bool = False
    newline: str = "as-written"


class MisfitError(Exception):
    """Spans that do not fit their text, as they were counted. Another way to count may fit."""

    def __init__(self, fault: str, line: Position, way_out: str = "Fix the offsets.") -> None:
        self.fault, self.line, self.way_out = fault, line, way_out


def spans(document: Document, convention: Convention) -> list[Span]:
    """Return the spans in code points. An offset that falls inside a character becomes -1."""
    index = _indexer(document.text, convention)
    return [Span(index(mark.start), index(mark.end + convention.inclusive), mark.label) for mark in document.marks]


def misfits(documents: Iterable[Document], convention: Convention) -> float:
    return sum(_misfit(document.text, span) for document in documents for span in spans(document, convention))


def quoted_right(text: str, mark: Mark, span: Span) -> bool:
    if mark.quote is None:
        return True
    if span.start < 0 or span.end > len(text):
        return False
    unescaped = mark.quote.replace("\\r", "\r").replace("\\n", "\n")  # Label Studio escapes line breaks
    quotes = (mark.quote, mark.quote.replace("\\n", "\n"), unescaped)
    return _plain(text[span.start : span.end]) in map(_plain, quotes)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().replace("\r\n", "\n")


def _indexer(text: str, convention: Convention) -> Callable[[int], int]:
    """Return a function that maps an offset to the index of its code point."""
    pattern = "|".join(filter(None, (_UNITS[convention.unit], _NEWLINES[convention.newline])))
    starts: list[int] = []  # the offsets of what is counted otherwise
    ends: list[int] = []
    shifts = [0]
    for found in re.finditer(pattern, text) if pattern else ():
        start, length = found.start() + shifts[-1], _length(found[0], convention)
        starts.append(start + (found[0] == "\n"))  # a span may end between CR and LF
        ends.append(start + length)
        shifts.append(shifts[-1] + length - len(found[0]))

    def index(offset: int) -> int:
        before = bisect.bisect_right(ends, offset)
        return -1 if before < len(starts) and offset > starts[before] else offset - shifts[before]

    return index


def _length(piece: str, convention: Convention) -> int:
    if piece.endswith("\n"):
        return 1 if convention.newline == "lf" else 2
    return 2 if convention.unit == "utf-16" else len(piece.encode(errors="surrogatepass"))


def _misfit(text: str, span: Span) -> float:
    """Return how unlike an entity a span is. A space at its edge is a common slip, and weighs little."""
    if not 0 <= span.start < span.end <= len(text):
        return 1
    edges = [text[at - 1 : at + 1] for at in (span.start, span.end) if 0 < at < len(text)]
    if any(edge.isalnum() and not UNSPACED.search(edge) for edge in edges):
        return 1
    return 0.1 if text[span.start].isspace() or text[span.end - 1].isspace() else 0
