"""Spans that count tokens, as GLiNER and SpERT write them, to spans of characters."""

from collections.abc import Sequence

from trainers.config.reading import NerOptions
from trainers.data.entities import offsets, tokens
from trainers.data.entities.offsets import Convention, Document, Mark, MisfitError
from trainers.data.examples import NerExample, Origin, Position
from trainers.data.report import Report, shown

_CHARACTERS = Convention("code-points")

Marked = Sequence[tuple[Sequence[str], Mark, Position]]  # each span, with its sentence's tokens and its line


def counts_tokens(documents: Sequence[Document], options: NerOptions, report: Report) -> bool:
    """Return whether the offsets count tokens.

    Beside a whole text, spans count its characters, unless they fit only the tokens.
    """
    if options.offset_unit != "auto":
        return options.offset_unit == "tokens"
    marked = [document for document in documents if document.marks] or documents
    if not options.follows("entity conventions") or any(document.tokens is None for document in marked):
        return False
    if not any(document.text for document in marked):
        return True
    marks = _marked(marked)
    if not marks or any(mark.end > len(words) for words, mark, _ in marks):
        return False
    if any(mark.quote for _, mark, _ in marks):
        quoted = ((each.text, mark) for each in marked for mark in each.marks if mark.quote)
        return not any(text.startswith(mark.quote or "", mark.start) for text, mark in quoted)
    cut = min(([line for each in marked for line in _cutting(each, inclusive)] for inclusive in (False, True)), key=len)
    if marks[0][1].tool == "GLiNER" or len(cut) > len(marks) / 2:
        return True
    if cut:
        raise report.error(
            "the spans could count the tokens or the text's characters. "
            "Give --offset-unit tokens or --offset-unit code-points.",
            cut[0],
        )
    return False


def _cutting(document: Document, inclusive: bool) -> list[Position]:
    """Return the document's line for each span that, if it counted characters, would start or end inside a token."""
    inside = {at for start, end in _places(document) for at in range(start + 1, end)}
    return [document.line for mark in document.marks if inside & {mark.start, mark.end + inclusive}]


def _places(document: Document) -> list[tuple[int, int]]:
    return tokens.places_in(document.text, _words(document))


def with_texts(documents: Sequence[Document]) -> list[Document]:
    """Give each document that has only tokens a text, by joining them."""
    kind = tokens.kind_of([each.tokens for each in documents if each.tokens and not each.text])
    return [each if each.text else each._replace(text=tokens.join(each.tokens or (), kind)[0]) for each in documents]


def to_examples(documents: Sequence[Document], options: NerOptions, report: Report) -> list[NerExample]:
    marks = _marked(documents)
    inclusive = _is_inclusive(marks, report) if options.offset_end == "auto" else options.offset_end == "inclusive"
    for words, mark, line in marks:
        _check(words, mark, inclusive, line)
    kind = tokens.kind_of([_words(document) for document in documents])
    report.format.append(f"spans by {kind}, with {'inclusive' if inclusive else 'exclusive'} ends")
    examples = []
    for document in documents:
        text, places = document.text, _places(document)
        if len(places) < len(_words(document)):
            text, places = tokens.join(_words(document), kind)
        placed = [
            Mark(places[mark.start][0], places[mark.end + inclusive - 1][1], mark.label, None, mark.tool)
            for mark in document.marks
        ]
        examples.append(offsets.to_example(document._replace(text=text, marks=placed), [_CHARACTERS], report))
    return examples


def _words(document: Document) -> Sequence[str]:
    return document.text.split() if document.tokens is None else document.tokens


def _marked(documents: Sequence[Document]) -> Marked:
    with_words = ((_words(document), document) for document in documents)
    return [(words, mark, document.line) for words, document in with_words for mark in document.marks]


def _is_inclusive(marks: Marked, report: Report) -> bool:
    """Return whether the ends are inclusive.

    An inclusive end may equal its start, and only an exclusive one may equal the number of tokens.
    """
    if not marks:
        return True
    if quoted := [(words, mark) for words, mark, _ in marks if mark.quote]:
        return 2 * sum(_quoted_right(words, mark, True) for words, mark in quoted) > len(quoted)
    single = [line for _, mark, line in marks if mark.start == mark.end]
    past = [line for words, mark, line in marks if mark.end >= len(words)]
    if past and not single:
        return False
    if not past and len(single) >= len(marks) / 10:
        return True
    # GLiNER's ends are inclusive, but its layout is also written by scripts that slice as Python does.
    if not past and (single or marks[0][1].tool == "GLiNER") and not _ends_look_late(marks):
        report.note("The spans' ends were read as inclusive; --offset-end overrides")
        return True
    raise report.error(
        "the spans count tokens, and the file does not settle whether an end is the last token (as in GLiNER) or "
        "the one after it (as in SpERT). Give --offset-end inclusive or --offset-end exclusive.",
        min(past or single or [marks[0][2]], key=lambda line: Origin.of(line).line),
    )


def _ends_look_late(marks: Marked) -> bool:
    """Return whether most spans, read as inclusive, lack the sign of a whole name: a capital at both ends."""
    edges = [
        (words[mark.start], words[mark.end]) for words, mark, _ in marks if 0 <= mark.start <= mark.end < len(words)
    ]
    return sum(not (first[:1].isupper() and last[:1].isupper()) for first, last in edges) > len(edges) / 2


def _quoted_right(words: Sequence[str], mark: Mark, inclusive: bool) -> bool:
    found = "".join(words[mark.start : mark.end + inclusive])
    return mark.quote is None or "".join(found.split()) == "".join(mark.quote.split())


def _check(words: Sequence[str], mark: Mark, inclusive: bool, line: Position) -> None:
    name = f"the span {mark.start}-{mark.end} ({shown(mark.label)})"
    if mark.start < 0 or mark.end + inclusive > len(words):
        raise MisfitError(f"{name} lies outside the {len(words):,} tokens", line)
    if mark.end + inclusive <= mark.start:
        raise MisfitError(f"{name} holds no token", line)
    if not _quoted_right(words, mark, inclusive):
        found = shown(" ".join(words[mark.start : mark.end + inclusive]))
        raise MisfitError(f"{name} covers {found}, but quotes {shown(mark.quote)}", line)
