"""Column files: a token a line, with an empty line between sentences."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainers.data import limits, schemes
from trainers.data.cells import fold, pick
from trainers.data.files import TOO_LONG, TextFile
from trainers.data.options import NerOptions
from trainers.data.report import Report, shown
from trainers.data.tokens import Sentence

TAG_NAMES = ("nertags", "tags", "labels", "ner", "nertag", "tag", "label", "bio")
_PHRASE_TYPES = {"NP", "VP", "PP"}  # mark the chunk column of CoNLL-2003, whose tags look like entity tags


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    token: int
    tag: int | None  # None in a file of tokens alone
    header: bool


def looks_like_columns(file: TextFile) -> bool:
    """Whether a file to predict on is a tagged column file, and not a text a line."""
    _, rows = _sample(file, None)
    tagged = (column for column in _columns(rows) if _tag_share(column) > 0.9)
    return any("O" in column or re.match("[BIMELSU]-[A-Z]", column[0]) for column in tagged)


def sentences(file: TextFile, options: NerOptions, labelled: bool = True) -> Iterator[Sentence]:
    report = file.report
    layout = _layout(file, options)
    report.format.insert(0, "column file")
    header_ahead = layout.header
    length = 0  # of the sentence so far
    tokens: list[str] = []
    tags: list[str] = []
    lines: list[int] = []
    for number, line in file.lines():
        if _is_break(line):
            if tokens:
                yield Sentence(tokens, tags, lines)
                tokens, tags, lines = [], [], []
            length = 0
            continue
        if (length := length + len(line)) > limits.RECORD_CHARACTERS:
            raise report.error(f"{TOO_LONG} Empty lines part the sentences.", number)
        fields = _split(line, layout.delimiter, layout.width)
        if line.startswith("#") and _is_comment(line, fields, layout, inside_sentence=bool(tokens)):
            if labelled:  # a stream keeps no notes, which would grow with the file
                report.note("Comment lines, skipped", number)
        elif labelled and layout.tag is None:
            raise report.error(
                f"{shown(line.strip())} has no tag. Put one after each token, past a tab or space.", number
            )
        elif len(fields) != layout.width:
            raise report.error(
                f"the row {shown(line.strip())} has {len(fields)} column(s) where the others have {layout.width}. "
                "Give each token a line with its tag, and leave an empty line between sentences.",
                number,
            )
        elif header_ahead:
            header_ahead = False
        else:
            tokens.append(fields[layout.token])
            tags.append("O" if layout.tag is None else fields[layout.tag].strip())
            lines.append(number)
    if tokens:
        yield Sentence(tokens, tags, lines)


def _is_break(line: str) -> bool:
    return line.isspace() or line.startswith("-DOCSTART-")


def _split(line: str, delimiter: str, width: int = 0) -> list[str]:
    line = line.rstrip(" \t\r\n")
    if delimiter != " " and delimiter in line:
        return line.split(delimiter)
    # Only ASCII spaces part columns: U+3000 and the no-break space are tokens.
    fields = re.split("[ \t]+", line.lstrip(" \t"))
    return ["", *fields] if line.startswith(" ") and len(fields) == width - 1 else fields


def _is_comment(line: str, fields: Sequence[str], layout: Layout, inside_sentence: bool) -> bool:
    """A line that starts with # is a token, such as a hashtag, wherever it reads as one."""
    spaced = line.startswith("# ")
    if len(fields) != layout.width or layout.tag is None:
        return spaced or (layout.tag is not None and not inside_sentence)
    tag = fields[layout.tag].strip()
    return spaced and schemes.parse(tag) is None and not (inside_sentence and schemes.parse_bare(tag))


def _sample(file: TextFile, delimiter: str | None) -> tuple[str, list[list[str]]]:
    lines = [line for line in file.head_lines() if not _is_break(line)]
    lines = [line for line in lines if not line.startswith("#")] or lines
    if delimiter is None:
        delimiter = "\t" if sum("\t" in line.rstrip() for line in lines) > len(lines) / 2 else " "
    return delimiter, [_split(line, delimiter) for line in lines]


def _columns(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The columns of the rows that have the usual width; none if most rows have another, or one column only."""
    widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    if not widths or widths[0][1] < len(rows) / 2:
        return []
    return list(zip(*([field.strip() for field in row] for row in rows if len(row) == widths[0][0]), strict=True))


def _layout(file: TextFile, options: NerOptions) -> Layout:
    delimiter, rows = _sample(file, options.delimiter)
    columns = _columns(rows)
    if not columns:
        if all(len(row) == 1 for row in rows):
            return Layout(delimiter, 1, 0, None, header=False)
        raise file.report.error(
            "this is neither a column file (a token and its tag on each line) nor JSON with tags or spans. "
            "Convert it to one of them, or give its --delimiter."
        )
    names = [column[0] for column in columns]
    named = any(fold(name) in TAG_NAMES for name in names[1:]) and not any(map(schemes.parse, names))
    header = options.header == "yes" or (options.header == "auto" and named)
    if header:
        columns = [column[1:] for column in columns]
    if options.tag_column is None:
        tag = _tag_column(columns, file.report)
    elif (chosen := pick(options.tag_column, names if header else [""] * len(names))) is not None:
        tag = chosen
    else:
        raise file.report.error(f"--tag-column must be from 1 to {len(names)}, not {shown(options.tag_column)}.")
    others = [index for index in range(len(columns)) if index != tag]
    token = next((index for index in others[:-1] if not _is_index(columns[index])), others[-1])
    if len(columns) > 2:
        file.report.format.append(f"tokens in column {token + 1}, tags in column {tag + 1}")
    return Layout(delimiter, len(columns), token, tag, header)


def _tag_column(columns: Sequence[Sequence[str]], report: Report) -> int:
    tagged = [index for index, column in enumerate(columns) if _tag_share(column) > 0.9]
    if len(tagged) == len(columns):  # tokens such as "I" and "O" pass for tags
        tagged = tagged[1:]
    entities = [index for index in tagged if not _PHRASE_TYPES & {tag[2:] for tag in columns[index]}] or tagged
    if len(entities) > 1:
        numbers = " and ".join(str(index + 1) for index in entities)
        report.note(f"Columns {numbers} hold tags; the first was read, and --tag-column chooses another")
    if entities:
        return entities[0]
    return max(reversed(range(len(columns))), key=lambda index: columns[index].count("O"))


def _tag_share(column: Sequence[str]) -> float:
    return sum(count for tag, count in Counter(column).items() if schemes.parse(tag)) / max(len(column), 1)


def _is_index(column: Sequence[str]) -> bool:
    return sum(bool(re.fullmatch(r"\d+([-.]\d+)?", value)) for value in column) > 0.9 * len(column)
