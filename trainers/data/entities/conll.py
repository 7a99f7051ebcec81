"""Column files: a token a line, with an empty line or a new id between sentences."""

from collections.abc import Iterator, Sequence

from trainers.config.reading import NerOptions
from trainers.data import limits
from trainers.data.entities import conll_layout, conllu, schemes
from trainers.data.entities.conll_layout import Layout, is_break, split, starts_document, with_whole_type
from trainers.data.entities.neighbours import Documents
from trainers.data.entities.tokens import Sentence
from trainers.data.formats.files import TOO_LONG, TextFile
from trainers.data.report import Report, shown
from trainers.utils.errors import InputError


def sentences(file: TextFile, options: NerOptions, documents: Documents, labelled: bool = True) -> Iterator[Sentence]:
    layout = conll_layout.recognise(file, options, labelled)
    file.report.format.insert(0, "column file")
    file.report.format += _described(layout, labelled)
    for rows in _rows_by_sentence(file, layout, documents, labelled):
        if labelled and _is_untagged(rows, layout):
            file.report.note("Sentences without tags, left out", rows[0][0])
            continue
        tokens = [fields[layout.token] for _, fields in rows]
        for number, fields in rows if labelled else ():
            if len(fields) != layout.width:
                raise _wrong_width(fields[0], fields, number, layout, file.report)
        tags = [_tag(fields, layout) for _, fields in rows]
        sentence = Sentence(tokens, tags, [number for number, _ in rows])
        if layout.document_id is not None and len(rows[0][1]) == layout.width:
            documents.note_id(rows[0][0], rows[0][1][layout.document_id].strip())
        if layout.numbered:
            if not labelled:  # there may be no column of tags at all
                sentence = sentence._replace(tags=[tag if schemes.is_typed(tag) else "O" for tag in tags])
            sentence = conllu.as_written(sentence, [fields[0].strip() for _, fields in rows])
        if sentence.tokens:
            yield sentence


def _rows_by_sentence(
    file: TextFile, layout: Layout, documents: Documents, labelled: bool
) -> Iterator[list[tuple[int, list[str]]]]:
    report = file.report
    ids: dict[int, str] = {}  # the latest in each column of sentence ids
    header_ahead = layout.header
    length = 0  # of the sentence so far
    rows: list[tuple[int, list[str]]] = []
    for number, line in file.lines():
        if starts_document(line) or line.startswith("# newdoc"):  # the second is CoNLL-U's
            documents.starts.append(number)
        if is_break(line, layout.delimiter):
            if rows:
                yield rows
            rows, length = [], 0
            continue
        if (length := length + len(line)) > limits.RECORD_CHARACTERS:
            raise report.error(f"{TOO_LONG} Empty lines part the sentences.", number)
        parts = fields = split(line, layout.delimiter, layout.width, layout.quoted)
        if layout.delimiter == " " and layout.tag == layout.width - 1:
            fields = with_whole_type(parts, layout.width)
        if line.startswith("#") and _is_comment(line, fields, layout, inside_sentence=bool(rows)):
            if labelled:  # a stream keeps no notes, which would grow with the file
                report.note("Comment lines, skipped", number)
        elif len(fields) == 1 != layout.width and not layout.sentence_ids and layout.token == 0:
            rows.append((number, fields))  # a token alone, as in a sentence that nobody has tagged
        elif len(fields) != layout.width:
            raise _wrong_width(line, fields, number, layout, report)
        elif header_ahead:
            header_ahead = False
        else:
            if labelled and len(fields) < len(parts):
                report.note(f"Tags whose type has a space, read as {shown(fields[-1][2:])}", number)
            written = {index: value for index in layout.sentence_ids if (value := fields[index].strip())}
            if rows and not written.items() <= ids.items():
                yield rows
                rows, length = [], len(line)
            ids |= written
            rows.append((number, fields))
    if rows:
        yield rows


def _wrong_width(line: str, fields: Sequence[str], number: int, layout: Layout, report: Report) -> InputError:
    return report.error(
        f"the row {shown(line.strip())} has {len(fields)} column(s) where the others have {layout.width}. "
        "Give each token a line with its tag, and leave an empty line between sentences.",
        number,
    )


def _is_untagged(rows: Sequence[tuple[int, Sequence[str]]], layout: Layout) -> bool:
    return schemes.is_unknown(_tag(fields, layout) for _, fields in rows if len(fields) > 1)


def _tag(fields: Sequence[str], layout: Layout) -> str:
    tag = "O" if layout.tag is None or len(fields) == 1 else fields[layout.tag].strip()
    return tag if layout.attribute is None else conllu.tag_in(tag, layout.attribute)


def _described(layout: Layout, labelled: bool) -> list[str]:
    parts = [*["quoted cells"] * layout.quoted, *(f"sentence ids in column {i + 1}" for i in layout.sentence_ids)]
    if not labelled:
        return ["with a header" if layout.header else "no header", *parts, f"tokens in column {layout.token + 1}"]
    if layout.tag is not None and layout.width > 2:
        parts.append(f"tokens in column {layout.token + 1}, tags in column {layout.tag + 1}")
    if layout.attribute:
        parts.append(f"under {shown(layout.attribute)}")
    return parts


def _is_comment(line: str, fields: Sequence[str], layout: Layout, inside_sentence: bool) -> bool:
    """Return whether a line is a comment.

    A line that starts with # is a token, such as a hashtag, wherever it reads as one.
    """
    spaced = line.startswith("# ")
    if len(fields) != layout.width or layout.tag is None:
        return spaced or (layout.tag is not None and not inside_sentence)
    tag = fields[layout.tag].strip()
    return spaced and schemes.parse(tag) is None and not (inside_sentence and schemes.parse_bare(tag))
