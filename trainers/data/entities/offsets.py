"""The ways in which tools count offsets, and their conversion to code points with an exclusive end."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from trainers.config.reading import NerOptions
from trainers.data.cells import UNSPACED
from trainers.data.entities.tokens import trimmed
from trainers.data.examples import NerExample, Origin, Position, Relation, Span, Unplaced
from trainers.data.report import Report, shown

# What an offset may count otherwise than Python does.
_UNITS = {"code-points": None, "utf-16": "[\U00010000-\U0010ffff]", "utf-8": "[^\0-\x7f]"}
_NEWLINES = {"as-written": None, "lf": "\r\n", "crlf": "(?<!\r)\n"}

_USUAL_UNITS = ("code-points", "utf-16")
UNFINDABLE = "which count as gold but cannot be found"


class Mark(NamedTuple):
    """A span as it was written."""

    start: int
    end: int
    label: str
    quote: str | None
    tool: str


class Link(NamedTuple):
    """A relation between two of a document's marks, by their indices."""

    head: int
    tail: int
    label: str


class Document(NamedTuple):
    text: str
    marks: Sequence[Mark]
    line: Position
    tokens: Sequence[str] | None = None  # which the marks may count, in place of characters
    links: Sequence[Link] = ()
    unplaced: Sequence[Unplaced] = ()


class Convention(NamedTuple):
    """The values of --offset-unit, --offset-end and --offset-newline."""

    unit: str
    inclusive: bool = False
    newline: str = "as-written"


class MisfitError(Exception):
    """Spans that do not fit their text, as they were counted. Another way to count may fit."""

    def __init__(self, fault: str, line: Position, advice: str = "Fix the offsets.") -> None:
        self.fault, self.line, self.advice = fault, line, advice


def _spans_of(document: Document, convention: Convention) -> list[Span]:
    """Return the spans in code points. An offset that falls inside a character becomes -1."""
    index = _indexer(document.text, convention)
    return [Span(index(mark.start), index(mark.end + convention.inclusive), mark.label) for mark in document.marks]


def misfits(documents: Iterable[Document], convention: Convention) -> float:
    return sum(_misfit(document.text, span) for document in documents for span in _spans_of(document, convention))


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


_TOOLS = {
    "doccano": Convention("utf-16"),
    "Label Studio": Convention("utf-16"),
    "objects": Convention("code-points"),  # with start, end and label, as Prodigy and spaCy write them
    "CLUENER": Convention("code-points", inclusive=True),
    "bert4torch": Convention("code-points", inclusive=True),
    "CMeEE": Convention("code-points", inclusive=True),
    "GLiNER": Convention("code-points"),  # for characters, as --offset-unit may ask
    "plain": Convention("code-points"),
}


def to_examples(documents: Sequence[Document], options: NerOptions, report: Report) -> list[NerExample]:
    marked = [document for document in documents if document.marks]
    tool = marked[0].marks[0].tool if marked else "plain"
    report.format.append("text with spans" + ("" if tool in ("plain", "objects") else f" in {tool}'s layout"))
    usual = _file_convention(marked, tool, options, report)
    # Tools changed their conventions between versions, so a quoted text has the last word, unless a flag was given.
    units = [usual.unit, *_UNITS] if options.offset_unit == "auto" else [usual.unit]
    ends = [usual.inclusive, False, True] if options.offset_end == "auto" else [usual.inclusive]
    newlines = [usual.newline, *_NEWLINES] if options.offset_newline == "auto" else [usual.newline]
    conventions = [Convention(unit, end, newline) for newline, end, unit in itertools.product(newlines, ends, units)]
    conventions = list(dict.fromkeys(conventions))
    return [to_example(document, conventions, report) for document in documents]


def _file_convention(documents: Sequence[Document], tool: str, options: NerOptions, report: Report) -> Convention:
    """Return the convention for spans without a quote: the tool's own, checked against the edges of words."""
    unquoted = [document for document in documents if not any(mark.quote for mark in document.marks)]
    inclusive = _TOOLS[tool].inclusive if options.offset_end == "auto" else options.offset_end == "inclusive"
    units = _USUAL_UNITS if options.offset_unit == "auto" else (options.offset_unit,)
    candidates = [Convention(unit, inclusive) for unit in units]
    newline = options.offset_newline
    convention = candidates[0]._replace(
        newline=_newline(unquoted, tool, candidates, report) if newline == "auto" else newline
    )
    if options.offset_unit == "auto":
        convention = convention._replace(unit=_unit(unquoted, tool, convention, report))
    if options.offset_end == "auto":
        _check_ends(unquoted, convention)
    return convention


def _newline(documents: Sequence[Document], tool: str, candidates: Sequence[Convention], report: Report) -> str:
    """Return how the offsets count a line break.

    A browser shows CRLF as one character, and an editor or git may change line breaks after the annotation.
    """

    def compared(newline: str) -> tuple[list[Document], float, float]:
        """Return the texts whose spans it would move, and their misfits without and with it."""
        others = [each._replace(newline=newline) for each in candidates]
        moved = _differing(documents, candidates[0], others[0])
        return moved, min(misfits(moved, each) for each in candidates), min(misfits(moved, each) for each in others)

    moved, as_written, as_lf = compared("lf")
    if as_written >= max(2 * as_lf, as_lf + 1):
        report.note("Texts whose offsets count CRLF as one character (--offset-newline overrides)", *_lines(moved))
        return "lf"
    browser = tool in ("doccano", "Label Studio") or _is_from_any_program(report)
    if moved and browser and as_lf < max(2 * as_written, as_written + 1):
        raise report.error(
            "the text has CRLF line breaks, which its offsets could count as one character (as doccano does) or as "
            "two (as Python does). Give --offset-newline lf for one, or --offset-newline as-written for two.",
            moved[0].line,
        )
    moved, as_written, as_crlf = compared("crlf")
    if as_written > max(1, _count(moved) / 4) and as_crlf <= as_written / 5:
        report.note("Texts whose offsets count a line break as CRLF (--offset-newline overrides)", *_lines(moved))
        return "crlf"
    return "as-written"


def _unit(documents: Sequence[Document], tool: str, convention: Convention, report: Report) -> str:
    by_point, by_unit = (convention._replace(unit=unit) for unit in _USUAL_UNITS)
    differing = _differing(documents, by_point, by_unit)
    if not differing:
        return _TOOLS[tool].unit
    as_points, as_units = misfits(differing, by_point), misfits(differing, by_unit)
    if as_points == as_units and tool == "plain" and _is_from_any_program(report):
        raise report.error(
            "the text has an emoji or a rare character, so its offsets could count code points (as Python does) "
            "or UTF-16 units (as doccano does). Give --offset-unit code-points or --offset-unit utf-16.",
            differing[0].line,
        )
    unit = _TOOLS[tool].unit if as_points == as_units else "utf-16" if as_units < as_points else "code-points"
    name = "UTF-16 units" if unit == "utf-16" else "code points"
    report.note(f"Texts with emoji whose offsets were read as {name} (--offset-unit overrides)", *_lines(differing))
    return unit


def _check_ends(documents: Sequence[Document], convention: Convention) -> None:
    count = _count(documents)
    other = convention._replace(inclusive=not convention.inclusive)
    if count >= 5 and misfits(documents, convention) > count / 2 and misfits(documents, other) <= count / 10:
        raise MisfitError("most spans miss the end of a word by one character", documents[0].line)


def _is_from_any_program(report: Report) -> bool:
    """Return whether any program could have written the file.

    Records in memory, in Parquet or in a known tool's layout come from Python, and count offsets as it does.
    """
    return report.format[0].startswith(("JSON", "CSV", "TSV", "xlsx"))


def _differing(documents: Sequence[Document], one: Convention, other: Convention) -> list[Document]:
    return [each for each in documents if _spans_of(each, one) != _spans_of(each, other)]


def _count(documents: Sequence[Document]) -> int:
    return sum(len(document.marks) for document in documents)


def _lines(documents: Sequence[Document]) -> list[Position]:
    return [document.line for document in documents]


def to_example(document: Document, conventions: Sequence[Convention], report: Report) -> NerExample:
    """Convert a document with the first convention under which its spans match their quotes."""
    text, marks, line = document.text, document.marks, document.line
    readings = (list(zip(marks, _spans_of(document, convention), strict=True)) for convention in conventions)
    fitting = (reading for reading in readings if all(quoted_right(text, *pair) for pair in reading))
    reading = next(fitting, None) or zip(marks, _spans_of(document, conventions[0]), strict=True)
    spans, of_marks = set(), {}
    for index, (mark, span) in enumerate(reading):
        _check(text, mark, span, line)
        tight = trimmed(text, span)
        if tight.start == tight.end:
            report.note("Spans that hold no text, left out", line)
            continue
        if tight != span:
            report.note("Spans with white space at an edge, trimmed", line)
        if tight in spans:
            report.note("Spans that appear twice, kept once", line)
        spans.add(tight)
        of_marks[index] = tight
    return _with_relations(NerExample(text, tuple(sorted(spans)), Origin.of(line)), document, of_marks, report)


def _with_relations(example: NerExample, document: Document, spans: Mapping[int, Span], report: Report) -> NerExample:
    """Add the links as relations between `spans`, which has what became of each mark."""
    relations, unplaced = set(), set(document.unplaced)
    for head, tail, label in document.links:
        if head not in spans or tail not in spans:
            report.note("Relations of a span that holds no text, left out", document.line)
        elif spans[head] == spans[tail]:
            report.note(f"Relations of an entity to itself, {UNFINDABLE}", document.line)
            words = example.text[spans[head].start : spans[head].end]
            unplaced.add(Unplaced((words, words), label))
        elif (relation := Relation(spans[head], spans[tail], label)) in relations:
            report.note("Relations that appear twice, kept once", document.line)
        else:
            relations.add(relation)
    return replace(example, relations=tuple(sorted(relations)), unplaced=tuple(sorted(unplaced)))


def _check(text: str, mark: Mark, span: Span, line: Position) -> None:
    name = f"the span {mark.start}-{mark.end} ({shown(mark.label)})"
    if min(mark.start, mark.end) < 0 or max(span.start, span.end) > len(text):
        raise MisfitError(f"{name} lies outside the text, which has {len(text):,} characters", line)
    if min(span.start, span.end) < 0:
        raise MisfitError(f"{name} cuts a character in two", line)
    if span.end < span.start:
        raise MisfitError(f"{name} ends before it starts", line)
    if not quoted_right(text, mark, span):
        raise MisfitError(f"{name} covers {shown(text[span.start : span.end])}, but quotes {shown(mark.quote)}", line)
