"""Tables that are stored by column, whichever parser has read them."""

import csv
import dataclasses
import io
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from trainers.config.reading import FileOptions, TableOptions, TextOptions
from trainers.data import tabular, text
from trainers.data.cells import ABSENT, Row, cell
from trainers.data.formats import files
from trainers.data.formats.sources import open_source
from trainers.data.tables import arrow_strings
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import open_table
from trainers.utils.errors import InputError

CELLS = st.just(ABSENT) | st.one_of(st.text(), st.floats(), st.none(), st.lists(st.text(), max_size=2)).map(cell)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=6))
@example([("1.234", cell(1.234)), (cell(1.234), "1.234"), ("", ABSENT), (ABSENT, "")])
def test_cells_keep_their_text_and_their_type(cells):
    rows = Rows.of((Row(line, row) for line, row in enumerate(cells)), 2)
    for found in (list(rows), [rows[at] for at in range(len(rows))]):
        assert [[(each, type(each)) for each in row.cells] for row in found] == [
            [(x, type(x)) for x in row] for row in cells
        ]


def loaded(path, with_arrow):
    with open_source(path, FileOptions()) as (parts, report):
        try:
            table = open_table(FileOptions(header="yes", delimiter=","), next(parts)[0], (), report)
            table = table if with_arrow else dataclasses.replace(table, read_at_once=lambda: None)
            return [(line, list(cells)) for line, cells in table.load()], report.notes()
        except InputError as error:
            return str(error)


PIECES = st.sampled_from(["a", "b", "é", " ", "'=", '"', '"a"', '"a,""b"', '"\n"', '\\"', "\r", ""])
LINES = st.tuples(PIECES, PIECES).map(",".join) | st.lists(PIECES | st.just(","), max_size=4).map("".join)


@pytest.mark.slow
@given(st.lists(LINES, max_size=6), st.sampled_from(["\n", "\r\n"]))
def test_arrow_gives_what_the_csv_module_does(tmp_path_factory, lines, ending):
    path = tmp_path_factory.getbasetemp() / "parsers.csv"
    path.write_bytes(ending.join(["a,b", "1,2", *lines]).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_PIECE_CHARACTERS", 6)
        assert loaded(path, True) == loaded(path, False)


def test_a_regular_file_is_parsed_by_arrow(write):
    content = "Title\n\nname,size\n" + '"Smith, ""Al""",1.5\r\n' * 40_000 + "\n"
    with open_source(write(content), FileOptions()) as (parts, report):
        rows = open_table(FileOptions(), next(parts)[0], (), report).read_at_once()
    assert (len(rows), rows[-1]) == (40_000, Row(40_003, ['Smith, "Al"', "1.5"]))


@pytest.mark.slow
def test_numbers_are_those_that_python_reads(write):
    random = np.random.default_rng(0)
    numbers = (random.normal(size=3000) * 10.0 ** random.integers(-30, 30, 3000)).tolist()
    for mark, delimiter in (".,", ",;"):
        content = "".join(
            f"{repr(each).replace('.', mark)}{delimiter}{'ab'[at % 2]}\n" for at, each in enumerate(numbers)
        )
        train = tabular.read(write(f"x{delimiter}label\n{content}"), TableOptions())
        for examples in (
            train.examples,
            tabular.stream(write(f"x{delimiter}label\n{content}"), TableOptions(), train.columns),
        ):
            assert [float(each.cells["x"]) for each in examples] == numbers
    assert train.examples[-1].to_json() == {"cells": {"x": repr(numbers[-1])}, "label": "b", "line": 3001}


@pytest.mark.slow
def test_columns_of_many_different_values(write, monkeypatch):
    monkeypatch.setattr(arrow_strings, "_MOST_HASHED", 100)
    moments = [datetime(2024, 1, 1) + timedelta(minutes=97 * n) for n in range(6000)]
    rows = [[str(each), f"{each:%m/%d/%Y %H:%M}", f"${n * 7.25:,.2f}", "ab"[n % 2]] for n, each in enumerate(moments)]

    def read():
        content = io.StringIO()
        csv.writer(content).writerows([["iso", "us", "price", "label"], *rows, rows[0]])
        return [each.inputs for each in tabular.read(write(content.getvalue()), TableOptions()).examples]

    expected = [(str(each), str(each), f"{n * 7.25:.2f}") for n, each in enumerate(moments)]
    assert read() == [*expected, expected[0]]
    for column, stray in enumerate(["2024-02-30 10:00:00", "13/25/2024 10:00", "€5"]):
        good, rows[4000][column] = rows[4000][column], stray
        with pytest.raises(InputError, match=f"line 4002: .*{stray}"):
            read()
        rows[4000][column] = good


ROWS = [('a 5" disk, broken', "bad"), ("it works well", "good"), ("it came too late", "bad")]


@pytest.mark.parametrize("delimiter", ["\t", " ", ",", ";"])
@pytest.mark.parametrize("names", [["1", "2", "3"], ["17", "4", "4.1"], ["Mazda RX4", "Fiat", "Volvo"]])
def test_what_write_table_of_r_writes(write, delimiter, names):
    lines = [("text", "label"), *((name, *row) for name, row in zip(names, ROWS, strict=True))]
    path = write(
        "".join(delimiter.join('"' + each.replace('"', '\\"') + '"' for each in line) + "\n" for line in lines)
    )
    train = text.read(path, TextOptions())
    assert [(each.text, each.label) for each in train.examples] == ROWS
    assert [each.text for each in text.stream(path, TextOptions(), train.columns)] == [words for words, _ in ROWS]


@pytest.mark.parametrize("content", ["size,label\n4,5,a\n7,25,b\n9,5,a\n", "id,label\n1,5,a\n2,25,b\n3,5,a\n"])
def test_a_cell_too_many_in_each_row_is_no_row_name(write, content):
    with pytest.raises(InputError, match="3 cell"):
        tabular.read(write(content), TableOptions())


def test_files_that_were_joined_with_their_byte_order_marks(write):
    content = '\ufeff"text","label"\nit works well,good\nit came late,bad\n'
    assert [each.label for each in text.read(write(content * 2), TextOptions()).examples] == ["good", "bad"] * 2


def test_quoted_texts_after_a_space_are_a_table(write):
    content = "".join(f'{"ab"[n % 2]}, "some words{", and more" * (n % 3)}"\n' for n in range(12))
    assert text.read(write(content), TextOptions()).examples[1].text == "some words, and more"


def test_a_backslash_before_a_closing_quote_stays(write):
    content = io.StringIO()
    csv.writer(content, quoting=csv.QUOTE_ALL).writerows([("text", "label"), ("in C:\\", "a"), ("more words", "b")])
    assert text.read(write(content.getvalue()), TextOptions()).examples[0].text == "in C:\\"
