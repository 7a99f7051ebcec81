"""Examples for text classification: a text or a pair of texts, and a label."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from trainers.config.reading import NerOptions, TextOptions
from trainers.data.cells import ABSENT, HEADER_ROWS, SAMPLE_ROWS, Nested, Row, by_name, find, is_list, value_of
from trainers.data.examples import Columns, Dataset, Label, Origin, TextExample
from trainers.data.formats import delimited, documents, fasttext
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, open_source, stream_inputs
from trainers.data.kept_columns import NOTHING, Keep
from trainers.data.report import Report, shown
from trainers.data.tables import columns, multi_file, targets, text_columns
from trainers.data.tables.table import Table, open_table
from trainers.data.tools import exports
from trainers.utils.errors import InputError


def read(
    source: Any, options: TextOptions, like: Columns | None = None, split: str = "train", keep: Keep = NOTHING
) -> Dataset[TextExample]:
    """Read a labelled source. Without `like`, the training file's columns, it is the training set."""
    expected = columns.expected_names(like, options.label_column, *options.label_columns, *_choices(options))
    class_folders = partial(documents.by_class, keys=_heading(like))
    with open_source(source, options, split, class_folders) as (parts, report):
        opener = partial(_open_labelled, options, like)
        table, rows, options, project = exports.load(parts, report, opener, expected, options, like)
    may_be_fasttext = options.follows("fasttext labels") and (like is None or like.fasttext)
    if may_be_fasttext and (index := fasttext.label_column(rows.columns)) is not None:
        cells = list(rows.columns)
        cells[index] = fasttext.as_lists(cells[index])
        rows = replace(rows, columns=cells)
        report.format.append(fasttext.NAME)
        options = options if like or options.label_columns else options.with_defaults(label_column=table.names[index])
    rows = keep.on_rows(rows, table)
    if like is None:
        texts, label = text_columns.choose(table, rows, options, keep.places(table))
        multi_file.check_shared(table, [*texts, *label.values()])
        labelled, roles = targets.read_training(table, rows, label, options)
        labelled, _ = keep.with_ids(labelled, table, [*texts, *label.values()])
        text, *pair = (table.names[index] for index in texts)
        like = replace(roles, text=text, pair=pair[0] if pair else None, fasttext=fasttext.NAME in report.format)
        like = replace(like, label_studio=project)
    else:
        texts, label = targets.match(table, like, options, *_wanted(table, like, options))
        multi_file.check_shared(table, [*texts, *label.values()])
        labelled = targets.read_like(table, rows, label, options, like)
    examples = [_example(table, row, texts, name) for row, name in zip(*labelled, strict=True)]
    if not any(found.text.strip() for found in examples):
        raise report.error(f"the text column {shown(table.names[texts[0]])} is empty. Check --text-column.")
    if empty := [found.origin for found in examples if not found.text.strip() or found.pair == ""]:
        report.note("Empty texts, kept", *empty)
    if leaked := [found.origin for found in examples if fasttext.PREFIX in found.text]:
        report.note(f"Texts that hold {fasttext.PREFIX}, kept; --format fasttext reads such words as labels", *leaked)
    return Dataset(report.name, report.describe(), examples, like, report.notes())


def stream(path: Any, options: TextOptions, like: Columns, keep: Keep = NOTHING) -> Iterator[TextExample]:
    """Yield the inputs to predict on, in order. Any labels are ignored."""
    with open_source(path, options, layout=documents.to_predict) as (parts, report):
        yield from stream_inputs(parts, report, partial(inputs, options, like, keep))


def inputs(
    options: TextOptions | NerOptions, like: Columns, keep: Keep, content: Content, report: Report
) -> Iterator[TextExample]:
    """Yield the texts of a source that is already open."""
    content = exports.inputs(content, options, like, report)
    if isinstance(content, TextFile) and isinstance(options, TextOptions) and _is_fasttext(content, options, like):
        keep.refuse(report)
        report.format.insert(0, fasttext.NAME)
        return (TextExample(fasttext.without_labels(line), origin=Origin(number)) for number, line in content.lines())
    if isinstance(content, TextFile) and like.pair is None and _is_plain(content, options, like):
        keep.refuse(report)
        report.format.insert(0, "a text a line")
        return (TextExample(line.rstrip("\r\n"), origin=Origin(number)) for number, line in content.lines())
    expected = columns.expected_names(like, *_choices(options))
    table = open_table(options, content, expected, report, streaming=True)
    if not table.names:
        return iter(())
    lone = len(table.names) == 1 and like.pair is None and options.text_column is None
    # The only column of a JSON record may as well be an id, so there its name must tell.
    if lone and isinstance(content, TextFile):
        texts = [0]
        if not table.named and options.header == "auto" and table.first_rows:
            first = shown(table.first_rows[0].cells[0])
            report.note(f"The first row, {first}, was read as a text; give --header yes if it names the column")
    else:
        texts = columns.match(table, like, *_wanted(table, like, options))
    report.format.append(columns.described(table, ["text", "pair"][: len(texts)], texts))
    return (_example(table, row, texts) for row in keep.on_stream(table.rows, table))


def example(value: Any, like: Columns, options: TextOptions | None = None) -> TextExample:
    """Return the example for a string, a (text, pair), or a mapping by the training names or "text" and "pair"."""
    if type(value) is str and like.pair is None:  # the usual input skips checks that a small model would feel
        return TextExample(value)
    options, value = options or TextOptions(), by_name(value)
    if isinstance(value, Mapping):
        parts = [
            value_of(value, options.text_column, like.text, "text"),
            value_of(value, options.pair_column, like.pair, "pair"),
        ]
    else:
        parts = list(value) if is_list(value) else [value]
    text, pair = [*parts, None, None][:2]
    if not isinstance(text, str) or not isinstance(pair, str | None) or len(parts) > 2:
        raise InputError(f'An input must be a string, a pair of them or a mapping with "text", not {shown(value)}.')
    if like.pair is not None and pair is None:
        raise InputError(f"The model was trained on pairs, but {shown(text)} has no second text. Give both texts.")
    if like.pair is None and pair is not None:
        raise InputError(f"The model was trained on single texts, but {shown(value)} is a pair. Give one text.")
    return TextExample(text, pair)


def _heading(like: Columns | None) -> tuple[str, str]:
    """Return names for the text and the label, in a format that has no columns."""
    return (like.text or "text", like.label or "label") if like else ("text", "label")


def _open_labelled(
    options: TextOptions, like: Columns | None, content: Content, expected: Collection[str], report: Report
) -> Table:
    if (
        isinstance(content, TextFile)
        and options.follows("fasttext labels")
        and fasttext.is_fasttext(content, options, like)
    ):
        text, label = _heading(like)
        return Table([label, text], True, fasttext.rows(content), report)
    if isinstance(content, TextFile) and _has_texts_alone(content, options):
        raise report.error(
            "this is a text a line, with no labels. Give a table with a column of texts and one of labels."
        )
    return open_table(options, content, expected, report)


def _has_texts_alone(file: TextFile, options: TextOptions) -> bool:
    """Return whether the lines have no header, and no more delimiters than writing has."""
    if options.format != "auto" or options.delimiter:
        return options.format == "lines"
    delimiter, lines = delimited.delimiter_of(file, options), file.head_lines()[:SAMPLE_ROWS]
    rows = delimited.sample(lines, delimiter, skip_spaces=False)
    if not rows or any(len(row) > 1 and text_columns.usual_text(row) is not None for row in rows[:HEADER_ROWS]):
        return False
    are_writing = sum(all(cell.startswith(" ") for cell in row[1:]) for row in rows) > 0.8 * len(rows)
    body = delimited.sample(lines, delimiter)[len(rows) // 2 :]  # below any titles
    return (are_writing and delimited.regularity(body) < 0.9) or sum(len(row) == 1 for row in body) > len(body) / 3


def _choices(options: TextOptions | NerOptions) -> list[str | None]:
    return [options.text_column, options.pair_column if isinstance(options, TextOptions) else None]


def _wanted(table: Table, like: Columns, options: TextOptions | NerOptions) -> tuple[list[str], dict[str, int]]:
    """Return the names of the text and of any pair, and the places that flags or usual names give them."""
    text = like.text or "text"
    wanted = {"text_column": text, "pair_column": like.pair}
    roles = {setting: name for setting, name in wanted.items() if name is not None}
    settled = {}
    if table.named and find(text, table.names) is None:  # the usual names stand in for each other
        usual = text_columns.usual_pair(table.names) if like.pair else [text_columns.usual_text(table.names)]
        settled = {name: index for name, index in zip(roles.values(), usual or (), strict=False) if index is not None}
    for setting, name in roles.items():
        settled |= columns.by_flag(table, name, setting, getattr(options, setting, None))
    return list(roles.values()), settled


def _example(table: Table, row: Row, places: Sequence[int], label: Label | None = None) -> TextExample:
    for index in places:
        if row.cells[index] is ABSENT:
            raise table.report.error(f"the record has no {shown(table.names[index])}. Add it.", row.line)
        if isinstance(row.cells[index], Nested):
            raise table.report.error(f"a text must be a string, not {row.cells[index]}. Check --text-column.", row.line)
    text, *pair = (str(row.cells[index]) for index in places)
    return TextExample(text, pair[0] if pair else None, label, Origin.of(row.line))


def _is_fasttext(file: TextFile, options: TextOptions, like: Columns) -> bool:
    """Return whether a file to predict on is in fastText's format.

    For a model that was trained on this format, even a few labels among plain lines are no part of the texts.
    """
    if like.pair is not None:
        return False
    plain = like.fasttext and options.format == "auto" and _is_plain(file, options, like)
    return (plain and fasttext.PREFIX in file.head) or fasttext.is_fasttext(file, options, like)


def _is_plain(file: TextFile, options: TextOptions | NerOptions, like: Columns) -> bool:
    """Return whether each line is one text. Commas are part of writing, so a table has to show more than those."""
    if options.format != "auto" or options.delimiter or options.header == "yes":
        return options.format == "lines"
    lines = file.head_lines()[:SAMPLE_ROWS]
    delimiter = delimited.delimiter_of(file, options)
    rows = delimited.sample(lines, delimiter)
    if not rows:
        return True
    name = file.report.name.lower().removesuffix(".gz")
    called_table = name.endswith((".csv", ".tsv"))
    regular = all(len(row) == len(rows[0]) for row in rows)
    text_name = options.text_column or like.text or "text"
    for row in rows[: HEADER_ROWS if called_table else 1]:  # a header, perhaps below titles
        if find(text_name, row) is not None and (called_table or (regular and len(row) > 1)):
            return False
        if text_columns.usual_text(row) is not None and called_table:
            return False
    if delimiter == "\t":
        regular = len({line.count("\t") for line in lines if line.strip()}) == 1
    width = len(rows[0])
    if called_table or (width > 1 and (options.text_column or "").isdigit()):
        return not regular
    # Rows without a header: they have the training file's columns, with or without the labels.
    fits = len(like.names) - width in (0, 1, len(like.targets)) or options.text_column is not None
    return not (regular and fits and delimiter == "\t" and width > 1)
