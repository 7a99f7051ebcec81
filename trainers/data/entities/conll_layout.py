"""Recognises a column file, and which of its columns hold the tokens, the tags and the sentence ids."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trainers.config.reading import NerOptions
from trainers.config.settings import flag
from trainers.data import names
from trainers.data.cells import fold_name, pick
from trainers.data.entities import conllu, schemes
from trainers.data.formats.delimited import QUOTED
from trainers.data.formats.files import TextFile
from trainers.data.groups import is_document_id
from trainers.data.report import Report, listed, shown

TAG_NAMES = ("nertags", "tags", "labels", "ner", "nertag", "tag", "label", "bio")
_TOKEN_NAMES = ("word", "words", "token", "tokens", "form")
_SENTENCE_ID = re.compile(r"(sentence|sent)(#|id|idx|index|no\.?|num|number)?")
_PHRASE_TYPES = {"NP", "VP", "PP"}  # mark the chunk column of CoNLL-2003, whose tags look like entity tags
_CSV_DELIMITERS = (",", ";")
_EMPTY_QUOTED_CELLS = re.compile(r'""([ \t,;]"")+\s*')
_TOKEN_ALONE = re.compile(r"""(?:[^\s,;]+|[,;]|"[,;]")(?:[ \t,;][_-]?)?\s*""")
_ENDS_IN_TAG = re.compile(r'([^\w"])"?(O|[BIMELSU]-\w+)"?\s*$')
_MANY_ROWS = 10  # too many to fall into a pattern by chance

Column = Sequence[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    token: int
    tag: int | None  # None in a file of tokens alone
    header: bool
    sentence_ids: Sequence[int] = ()  # a sentence ends where one of these columns changes
    quoted: bool = False
    numbered: bool = False  # whether the first column counts a sentence's words, as in CoNLL-U
    attribute: str | None = None  # the key of the tags, where they stand among CoNLL-U's other attributes
    document_id: int | None = None


def looks_like_columns(file: TextFile, options: NerOptions) -> bool:
    """Return whether a file to predict on is a tagged column file, and not a text a line or a table of texts."""
    delimiter, columns = _sample(file, options.delimiter)
    heading = [column[0] for column in columns]
    if _is_header(heading):
        if any(fold_name(name) in _TOKEN_NAMES for name in heading):
            return True
        columns = [column[1:] for column in columns]
    if conllu.is_conllu(columns):
        return True
    tagged = [column for column in columns if _tag_fraction(column) > 0.9]
    outside = any("O" in column for column in tagged)
    typed = any(re.match("[BIMELSU]-[A-Z]", tag) for column in tagged for tag in column)
    if not outside and not typed:
        return False
    wordy = [column for column in columns if column not in tagged and any(value != value.upper() for value in column)]
    if delimiter != " " and any(sum(" " in value for value in column) > len(column) / 2 for column in wordy):
        return False
    if delimiter == "\t":
        return True
    # A sentence can end in "O" or "U-Haul", but it has words where a column file has codes.
    rows = len(columns[0])
    return rows > 1 and (len(wordy) <= 1 or (outside and typed and (len(wordy) == 2 or rows >= _MANY_ROWS)))


def recognise(file: TextFile, options: NerOptions, labelled: bool) -> Layout:
    report = file.report
    delimiter, columns = _sample(file, options.delimiter)
    if labelled and file.head.strip() and not _has_tags(columns, options) and _token_lines(file, delimiter):
        raise report.error(_why_no_tags(file))
    if not columns:
        if all(len(split(line, delimiter)) == 1 for line in _token_lines(file, delimiter)):
            return Layout(delimiter, 1, 0, None, header=False)
        raise report.error(
            "the lines differ in their number of columns. Give each token a line, with the same columns."
        )
    heading = [column[0] for column in columns]
    header = options.header == "yes" or (options.header == "auto" and _is_header(heading))
    if header:
        columns = [column[1:] for column in columns]
    else:
        heading = [""] * len(columns)
    attribute = _attribute(columns, options.tag_column)
    tag = conllu.MISC if attribute is not None else _chosen("tag_column", options.tag_column, heading, report)
    token = _chosen("token_column", options.token_column, heading, report)
    if token is not None and token == tag:
        raise report.error(f"--token-column and --tag-column must differ, but both are column {token + 1}.")
    if token is None:
        token = next(
            (index for index, name in enumerate(heading) if fold_name(name) in _TOKEN_NAMES and index != tag), None
        )
    if tag is None:
        tag = _tag_column(columns, token, report)
    others = [index for index in range(len(columns)) if index != tag]
    if token is None:
        token = next((index for index in others[:-1] if not _is_id(heading[index], columns[index])), others[-1])
    ids = [index for index, name in enumerate(heading) if index != token and _SENTENCE_ID.fullmatch(fold_name(name))]
    if not ids and not _has_breaks(file, delimiter):
        ids = [index for index in others if index < token and _runs_like_ids(columns[index])]
    numbered = options.follows("entity conventions") and 0 not in (token, *ids) and conllu.is_numbered(columns[0])
    document = next((index for index, name in enumerate(heading) if is_document_id(name)), None)
    quoted = _is_quoted(file, delimiter)
    if labelled:
        _note_unread(heading, columns, {token, tag if attribute is None else None, document, *ids}, attribute, report)
    return Layout(delimiter, len(columns), token, tag, header, ids, quoted, numbered, attribute, document)


def starts_document(line: str) -> bool:
    return line.startswith(("-DOCSTART-", '"-DOCSTART-'))


def is_break(line: str, delimiter: str) -> bool:
    empty_cells = delimiter in _CSV_DELIMITERS and not line.strip().strip(delimiter)
    return line.isspace() or starts_document(line) or empty_cells or bool(_EMPTY_QUOTED_CELLS.fullmatch(line))


def split(line: str, delimiter: str, width: int = 0, quoted: bool = False) -> list[str]:
    line = line.rstrip(" \t\r\n")
    if (quoted or delimiter in _CSV_DELIMITERS) and '"' in line:
        with contextlib.suppress(csv.Error):  # a quote that fits no rule is a token
            return next(csv.reader([line], delimiter=delimiter, strict=True))
    if delimiter != " " and delimiter in line:
        return line.split(delimiter)
    # Only ASCII spaces part columns: U+3000 and the no-break space are tokens.
    fields = re.split("[ \t]+", line.lstrip(" \t"))
    return ["", *fields] if line.startswith(" ") and len(fields) == width - 1 else fields


def with_whole_type(fields: list[str], width: int) -> list[str]:
    """Rejoin a last tag such as "B-Full name", which was split because spaces separate the columns."""
    tag, *rest = fields[width - 1 :] or [""]
    if not rest or not schemes.is_typed(tag) or any(word == "O" or schemes.is_typed(word) for word in rest):
        return fields
    return [*fields[: width - 1], " ".join([tag, *rest])]


def _token_lines(file: TextFile, delimiter: str) -> list[str]:
    """Return the first lines, without comments and untagged sentences unless there is nothing else."""
    runs = itertools.groupby(file.head_lines(), lambda line: is_break(line, delimiter))
    sentences = [list(lines) for empty, lines in runs if not empty]
    lines = [line for each in sentences if not all(map(_TOKEN_ALONE.fullmatch, each)) for line in each]
    lines = lines if any(map(_ENDS_IN_TAG.search, lines)) else [line for each in sentences for line in each]
    return [line for line in lines if not line.startswith("#")] or lines


def _has_tags(columns: Sequence[Column], options: NerOptions) -> bool:
    """Return whether a column holds tags. Numbers count too, so that a later message can explain them."""
    if _attribute(columns, options.tag_column) is not None:
        return True
    bodies = [column[1:] or column for column in columns]  # the first row may be a header
    numbers = len(columns) == 2 and all(map(str.isdigit, bodies[1])) and " " not in "".join(bodies[0])
    return numbers or any(map(schemes.has_tags, [*columns, *bodies]))


def _why_no_tags(file: TextFile) -> str:
    lines = _token_lines(file, " ")
    before_tags = Counter(found[1] for line in lines if (found := _ENDS_IN_TAG.search(line)))
    for character, count in before_tags.most_common(1):
        if count > 0.9 * len(lines) and len(columns := _columns(file, character)) > 1 and schemes.has_tags(columns[-1]):
            return f"the columns seem to be parted by {shown(character)}. Give --delimiter {shown(character)}."
    if before_tags.total() > len(lines) / 4:
        return "many lines have no tag, or columns that others lack. Give each token a line with its tag."
    return "there are no labels: no column holds tags such as O and B-PER, nor spans. Annotate some texts."


def _note_unread(
    heading: Sequence[str], columns: Sequence[Column], read: set[int | None], attribute: str | None, report: Report
) -> None:
    """Note the unread columns, except those that only number the rows or never change."""
    unread: list[str] = []
    for index, (name, column) in enumerate(zip(heading, columns, strict=True)):
        if attribute is not None and index == conllu.MISC:
            keys = {key for misc in set(column) for key in conllu.attributes(misc)} - {attribute, ""}
            unread += map(shown, sorted(keys))
        elif index not in read and len(set(column)) > 1 and not (index == 0 and _is_id(name, column)):
            unread.append(shown(name) if name else str(index + 1))
    if unread:
        report.note(f"Columns that are not read: {', '.join(unread)}")


def _is_quoted(file: TextFile, delimiter: str) -> bool:
    """Return whether quotes enclose cells, as a spreadsheet writes them. In most column files they are tokens."""
    cells = [cell for line in _token_lines(file, delimiter) if '"' in line for cell in split(line, delimiter)]
    with_quotes = [cell.strip() for cell in cells if '"' in cell]
    telling = (cell in ('"O"', '","', '";"') or '""' in cell[1:-1] for cell in with_quotes)
    return all(map(QUOTED.fullmatch, with_quotes)) and any(telling)


def _has_breaks(file: TextFile, delimiter: str) -> bool:
    """Return whether an empty line stands between tokens."""
    runs = itertools.groupby(is_break(line, delimiter) for line in file.head_lines() if not line.startswith("#"))
    return sum(not empty for empty, _ in runs) > 1


def _sample(file: TextFile, delimiter: str | None) -> tuple[str, list[Column]]:
    if delimiter is not None:
        return delimiter, _columns(file, delimiter)
    lines = _token_lines(file, " ")
    if sum("\t" in line.rstrip() for line in lines) > len(lines) / 2:
        return "\t", _columns(file, "\t")
    for candidate in (" ", *_CSV_DELIMITERS):
        if candidate != " " and sum(candidate in line for line in lines) <= len(lines) / 2:
            continue
        columns = _columns(file, candidate)
        bodies = (column[1:] or column for column in columns)  # the first row may be a header
        if any(_tag_fraction(body) > 0.9 or body.count("O") > len(body) / 4 for body in bodies):
            return candidate, columns
    return " ", _columns(file, " ")


def _columns(file: TextFile, delimiter: str) -> list[Column]:
    """Return the columns of the rows that have the usual width; none if most rows have another, or one column only."""
    quoted = _is_quoted(file, delimiter)
    rows = [split(line, delimiter, quoted=quoted) for line in _token_lines(file, delimiter)]
    if delimiter == " " and (outside := Counter(len(row) for row in rows if row[-1] == "O").most_common(1)):
        rows = [with_whole_type(row, outside[0][0]) for row in rows]
    if conllu.is_numbered([row[0] for row in rows]):
        rows = [row for row in rows if not conllu.is_extra(row[0])]
    widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    if not widths or widths[0][1] < len(rows) / 2:
        return []
    return list(zip(*([field.strip() for field in row] for row in rows if len(row) == widths[0][0]), strict=True))


def _is_header(row: Sequence[str]) -> bool:
    folded = [fold_name(name) for name in row]
    beside_tokens = any(name in _TOKEN_NAMES for name in folded) and any(
        name in TAG_NAMES or _SENTENCE_ID.fullmatch(name) for name in folded
    )
    return (beside_tokens or any(name in TAG_NAMES for name in folded[1:])) and not any(map(schemes.parse, row))


def _attribute(columns: Sequence[Column], choice: str | None) -> str | None:
    """Return the key of the tags in CoNLL-U's MISC column, unless they have a column to themselves."""
    if not conllu.is_conllu(columns):
        return None
    keys = conllu.tag_keys(columns[conllu.MISC])
    if choice is None:
        own_column = any(_tag_fraction(column) > 0.9 for column in columns[2 : conllu.MISC])
        return keys[0] if keys and not own_column else None
    if fold_name(choice) in ("misc", str(conllu.MISC + 1)):
        return keys[0] if keys else None
    return choice if any(choice in conllu.attributes(misc) for misc in columns[conllu.MISC]) else None


def _chosen(setting: str, choice: str | None, heading: Sequence[str], report: Report) -> int | None:
    index = None if choice is None else pick(choice, heading)
    if choice is not None and index is None:
        named = f" or one of {listed(heading)}" if any(heading) else ""
        raise report.error(f"{flag(setting)} must be from 1 to {len(heading)}{named}, not {shown(choice)}.")
    return index


def _tag_column(columns: Sequence[Column], token: int | None, report: Report) -> int:
    free = [index for index in range(len(columns)) if index != token]
    tagged = [index for index in free if _tag_fraction(columns[index]) > 0.9]
    if len(tagged) == len(columns):  # tokens such as "I" and "O" pass for tags
        tagged = tagged[1:]
    entities = [index for index in tagged if not _PHRASE_TYPES & {tag[2:] for tag in columns[index]}] or tagged
    if len(entities) > 1:
        numbers = " and ".join(str(index + 1) for index in entities)
        report.note(f"Columns {numbers} hold tags; the first was read, and --tag-column chooses another")
    return entities[0] if entities else max(reversed(free), key=lambda index: columns[index].count("O"))


def _tag_fraction(column: Column) -> float:
    return sum(count for tag, count in Counter(column).items() if schemes.parse(tag)) / max(len(column), 1)


def _is_id(name: str, column: Column) -> bool:
    """Return whether a column numbers the tokens or the sentences."""
    if names.ID.search(name) or _SENTENCE_ID.fullmatch(fold_name(name)) or _runs_like_ids(column):
        return True
    return sum(bool(re.fullmatch(r"[a-z]*\d+([-._:]\d+)*", value)) for value in column) > 0.9 * len(column)


def _runs_like_ids(column: Column) -> bool:
    """Return whether the column behaves like sentence ids.

    An id stands on each row of its sentence, or on the first alone, and never comes back.
    """
    runs = [value for value, _ in itertools.groupby(filter(None, column))]
    if not runs or len(set(runs)) < len(runs):
        return False
    if all(re.search(r"\d", value) for value in runs):
        return len(runs) <= 0.75 * len(column)
    return len(column) >= _MANY_ROWS and len(runs) <= len(column) / 2
