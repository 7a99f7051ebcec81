import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pytest

from trainers.config.reading import TableOptions, TextOptions
from trainers.data import limits, tabular, text
from trainers.data.examples import Columns
from trainers.data.formats import workbook
from trainers.data.report import Report
from trainers.utils.errors import InputError


def test_file_size(tmp_path):
    with (tmp_path / "data").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)  # sparse, so it takes no room
    with pytest.raises(InputError, match="over the limit of 1,024 MiB"):
        text.read(tmp_path / "data", TextOptions())


def test_unpacked_size(write, monkeypatch):
    monkeypatch.setattr(limits, "UNPACK_RATIO_FROM", limits.MIB)
    content, archive = b"a,b\n" * limits.MIB, io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", content)
    repeated = pd.DataFrame({"text": ["a" * 10_000] * 1000}).to_parquet()
    for packed in (gzip.compress(content), archive.getvalue(), repeated):
        with pytest.raises(InputError, match="unpacks to more than"):
            text.read(write(packed), TextOptions())


@pytest.mark.parametrize(
    ("start", "filler"),
    [("text,label\n", "a"), ('text,label\n"', "a" * 999 + "\n"), ('{"text": "a"}\n{"text": "', "a")],
    ids=["line", "quote", "json"],
)
def test_record_size(write, start, filler):
    with pytest.raises(InputError, match="line 2: a record is over the limit"):
        text.read(write(start + filler * (limits.RECORD_CHARACTERS // len(filler) + 1)), TextOptions())


@pytest.mark.parametrize("depth", [limits.JSON_DEPTH, 100_000])
def test_json_depth(write, depth):
    with pytest.raises(InputError, match="line 1: the JSON is nested deeper"):
        text.read(write('{"text": ' + "[" * depth + "]" * depth + "}"), TextOptions())


@pytest.mark.slow
def test_classes_categories_and_columns(write):
    rows = [{"x": f"c{n // 2}", "label": n % 2} for n in range(2 * limits.CLASSES + 2)]
    assert "10,001 categories, which are hashed" in str(tabular.read(rows, TableOptions()).notes[0])
    with pytest.raises(InputError, match="10,001 classes"):
        tabular.read(rows, TableOptions(label_column="x"))
    with pytest.raises(InputError, match="line 1: there are 20,001 columns"):
        tabular.read(write("1," * limits.COLUMNS + "1\n"), TableOptions())


@pytest.mark.slow
def test_long_records_within_the_limits_are_read(write):
    long = "word, " * 100_000
    frame = pd.DataFrame({"text": [long, "short", long], "label": ["a", "b", "a"]})
    for content in (frame.to_csv(), frame.to_json(orient="records"), frame.to_json(orient="values", indent=1)):
        assert [found.text for found in text.read(write(content), TextOptions()).examples] == [long, "short", long]


def test_far_cells_of_a_sheet_do_not_widen_or_lengthen_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", None, "label"], [1, " ", "a"], [], [2, None, "b"]):
        book.active.append(row)
    for far in ("XFD2", "A1048576"):
        book.active[far].font = openpyxl.styles.Font(bold=True)
    book.active["XFD1"], book.active["XFD4"] = " ", "a remark"
    book.save(tmp_path / "far.xlsx")
    report = Report("far.xlsx")
    with (tmp_path / "far.xlsx").open("rb") as file:
        rows = list(workbook.read(file, TextOptions(), report))
    assert rows == [(1, ["x", None, "label"]), (2, ["1", " ", "a"]), (3, []), (4, ["2", None, "b"])]
    assert list(map(str, report.notes())) == [
        "Cells over 1,000 columns to the right of the table, left out: 1 (line 4)"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("rows_a_key", [1, 3])
def test_ever_new_keys_make_no_columns(rows_a_key):
    rows = [{"x": n % 7, f"k{n // rows_a_key}": 1, "label": "ab"[n % 2]} for n in range(24_000)]
    dataset = tabular.read(rows, TableOptions())
    assert (dataset.columns.names, len(dataset.examples)) == (("x", "label"), 24_000)
    assert str(dataset.notes[0]).startswith(
        f"Values under {24_000 // rows_a_key:,} keys that under 1 in 200 records has"
    )
    like = Columns(("x", "k5", "label"), "label", numeric=("x", "k5"))
    assert tabular.read(rows, TableOptions(), like).examples[5 * rows_a_key].cells["k5"] == "1"
