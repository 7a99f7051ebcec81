import re

import pandas as pd
import pytest

from trainers.config.reading import TableOptions
from trainers.data import tabular
from trainers.data.examples import Columns
from trainers.utils.errors import InputError

CLEAN = "size,mass,colour,kind\n1.5,1200.5,red,a\n-2.25,,None,b\n3,980,,a\n"
EXPECTED = [([1.5, 1200.5, "red"], "a"), ([-2.25, None, "None"], "b"), ([3, 980, None], "a")]
LIKE = Columns(("size", "mass", "colour", "kind"), "kind", numeric=("size", "mass"), categorical=("colour",))


def values(dataset):
    numeric = dataset.columns.numeric
    return [
        ([float(cell) if cell and name in numeric else cell for name, cell in found.cells.items()], found.label)
        for found in dataset.examples
    ]


def column(*cells, name="x"):
    return [{name: cell, "z": index % 3, "label": "ab"[index % 2]} for index, cell in enumerate(cells)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.partition("\n")[2],
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").partition("\n")[2],
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.5", '"1,200.5"').replace("-", "−"),
        CLEAN.replace("-2.25", "(2.25)"),
        CLEAN.replace("-2.25", "2.25-"),
        CLEAN.replace("1200.5", "1\u00a0200.5"),
        *(CLEAN.replace(",,None", f",{missing},None") for missing in ("NA", "n/a", "NaN", "?", "-", "null", "#DIV/0!")),
        "Birds,,,\n,,,\n" + CLEAN + "Total,2180.5,,\n",
        CLEAN.replace("3,980", "size,mass,colour,kind\n3,980"),
    ],
)
def test_ordinary_files_give_the_clean_result(write, content):
    assert values(tabular.read(write(content), TableOptions())) == EXPECTED


def test_a_dataframe_reads_as_its_file(write):
    frame = pd.read_csv(write(CLEAN), keep_default_na=False, na_values=[""])
    for source in (frame, frame.convert_dtypes()):
        dataset = tabular.read(source, TableOptions())
        assert (values(dataset), dataset.columns) == (EXPECTED, LIKE)


@pytest.mark.parametrize("content", ["Kind,COLOUR,note, mass,size\nb,red,x,2,1\n", "1,2,red,b\n"])
def test_other_files_use_the_training_names(write, content):
    [found] = tabular.read(write(content), TableOptions(), LIKE).examples
    assert (found.cells, found.label) == ({"size": "1", "mass": "2", "colour": "red"}, "b")


@pytest.mark.parametrize(
    "rows",
    [column(7, 3, 9, name="PassengerId"), column(*range(30), name="n"), column(*(f"u{n}x" for n in range(30)))],
)
def test_an_id_is_left_out_unless_told_otherwise(rows):
    dataset = tabular.read(rows, TableOptions())
    assert list(dataset.examples[0].cells) == ["z"]
    assert "looks like an id" in dataset.notes[0].message
    assert len(tabular.read(rows, TableOptions(drop_columns=())).examples[0].cells) == 2
    with pytest.raises(InputError, match="no column is left"):
        tabular.read(rows, TableOptions(drop_columns=("z",)))


def test_words_among_numbers_are_never_silent():
    stray = column(1.5, 2.5, "about 3", 4.5)
    with pytest.raises(InputError, match=r"row 3: .*'about 3'.*--categorical-columns"):
        tabular.read(stray, TableOptions())
    assert tabular.read(stray, TableOptions(categorical_columns=("x",))).columns.categorical == ("x",)
    scale = tabular.read(column(1, 2, "3+", 1, 2, "3+"), TableOptions())
    assert (scale.columns.categorical, scale.notes[0].lines) == (("x",), (3, 6))


@pytest.mark.parametrize(("decimal", "number"), [("point", 1234), ("comma", 1.234)])
def test_an_unclear_decimal_mark_is_asked_for(write, decimal, number):
    path = write("x;label\n1,234;a\n5,678;b\n")
    with pytest.raises(InputError, match=r"line 2: .*--decimal"):
        tabular.read(path, TableOptions())
    assert values(tabular.read(path, TableOptions(decimal=decimal)))[0] == ([number], "a")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("980", "1e39"), "line 4: '1e39' in the column 'mass' is beyond"),
        (CLEAN.replace("980", '"9,8"'), "line 4: '9,8' in the column 'mass' does not fit the file's decimal point"),
        (CLEAN.replace("mass", "weight"), "'mass' are missing"),
        ("1,2\n", "2 column(s) without the training data's names"),
    ],
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        tabular.read(write(content), TableOptions(), LIKE)


def test_a_flag_with_the_training_name_also_suits_a_file_without_a_header(write):
    assert tabular.read(write("1,2,red,b\n"), TableOptions(label_column="kind"), LIKE).examples[0].label == "b"


def test_one_column_cannot_take_two_roles(write):
    with pytest.raises(InputError, match="'size' would stand for two"):
        tabular.read(write(CLEAN), TableOptions(label_column="1"), LIKE)


def test_a_header_of_years_is_not_taken_for_an_example(write):
    path = write("2019,2020,kind\n" + "1.5,2,a\n3,4.5,b\n" * 3)
    with pytest.raises(InputError, match="--header"):
        tabular.read(path, TableOptions())
    assert tabular.read(path, TableOptions(header="yes")).columns.numeric == ("2019", "2020")
