"""Numbers with a unit, and codes that only look like numbers."""

import json
import re

import pytest

from tests.support import succeed
from tests.tables import example_of
from trainers.config.reading import TableOptions
from trainers.data import tabular
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.utils.errors import InputError

SIZES = [1234.5, 0.25, 980, 12000, 7]
CONVENTIONS = [
    ["1,234.5", "0.25", "980", "12,000", "7"],
    ["1.234,5", "0,25", "980", "12.000", "7"],
    ["1\u202f234,5", ",25", "980", "12 000", "7"],
    ["1'234.5", ".25", "9.8e2", "12'000", "７"],
]
FORMS = [
    *(
        "${}",
        "$ {}",
        "US${}",
        "R$ {}",
        "{}\u00a0€",
        "{}€",
        "£{}",
        "￥{}",
        "USD {}",
        "EUR{}",
        "{} CHF",
        "Rs. {}",
        "{} zł",
    ),
    *(
        "{}%",
        "{} %",
        "%{}",
        "{}％",
        "{}元",
        "{} 万元",
        "人民币{}",
        "{}岁",
        "{}kg",
        "kg {}",
        "{}g",
        "{} G",
        "{}℃",
        "{} m²",
    ),
    *("{} km/h", "{} sq. ft.", "{} l/100km", "{} months", '{}"', "${}k", "${}/month", "{} widgets"),
]


def read(*cells, name="x", like=None, **options):
    rows = [{name: cell, "z": index % 3, "label": "ab"[index % 2]} for index, cell in enumerate(cells)]
    return tabular.read(rows, TableOptions(**options), like)


def numbers(dataset, name="x"):
    assert name in dataset.columns.numeric
    return [found.cells[name] and float(found.cells[name]) for found in dataset.examples]


def said(dataset):
    return "\n".join(map(str, dataset.notes))


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_unit_is_read_in_every_convention(form):
    for written in CONVENTIONS:
        dataset = read(*map(form.format, written), "n/a")
        assert numbers(dataset) == [*SIZES, None]
        assert "'x' is read as numbers in" in said(dataset)


@pytest.mark.parametrize(
    "written",
    ["-$5.5", "$-5.5", "−$5.5", "($5.5)", "$(5.5)", "$ (5.5)", "$5.5-", "(5.5 $)", "(5.5) $", "5.5 $-", "5.5- $"],
)
def test_negative_amounts(written):
    assert numbers(read("+$1.5", written, "$ -", "2")) == [1.5, -5.5, None, 2]


def test_spellings_of_one_unit():
    assert numbers(read("1 year", "2 Years", "3years")) == numbers(read("1kg", "2 KG", "3 ㎏")) == [1, 2, 3]
    assert numbers(read("5,- €", "€ 2,50")) == [5, 2.5]


def test_the_currency_bears_on_three_digits_after_a_mark():
    assert numbers(read("$1,234", "$950")) == [1234, 950]
    for cells in (["1,234 €", "2 €"], ["€1.234", "€2"], ["1,234 kg", "2 kg"]):
        with pytest.raises(InputError, match=r"row 1: .*--decimal"):
            read(*cells)
    assert numbers(read("€1.234", "€2", decimal="comma")) == [1234, 2]


@pytest.mark.parametrize("form", ["USD {}.50", "1 {},5 €", "{} km/h"])
def test_amounts_that_all_differ_are_no_ids(form):
    assert len(set(numbers(read(*map(form.format, range(100, 140)))))) == 40


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("{} kg", "5 g"),
        ("${}", "€5"),
        ("{}k", "5M"),
        ("{}k", "800"),
        ("{}万", "800"),
        ("${}", "$5k"),
        ("{} MW", "5 mW"),
        ("${}", "ask"),
    ],
)
def test_mixed_units_are_never_read_as_one(usual, other):
    many = [*map(usual.format, range(1, 30)), other]
    with pytest.raises(InputError, match=rf"row 30: .*{re.escape(repr(other))}.*--categorical-columns"):
        read(*many)
    assert read(*many, categorical_columns=("x",)).columns.categorical == ("x",)
    few = read(*many[-4:] * 3)
    assert few.columns.categorical == ("x",)
    assert f"categories, since {other!r}" in said(few)


@pytest.mark.parametrize(
    "codes",
    [
        ["A1", "B2", "A3"],
        [f"A{n}" for n in range(30)],
        [f"Room {n}" for n in range(30)],
        ["3rd", "4th", "5th"],
        [f"{n}th" for n in range(4, 20)],
        ["3G", "4G", "5G"],
        ["1a", "1b", "2a"],
        ["2WD", "4WD"],
        ["720p", "1080p"],
        ["1班", "2班"],
        [f"{n}{letter}" for n in range(1, 20) for letter in "ABKL"],
        [f"{n} {month}" for n in range(1, 20) for month in ("Jan", "Feb")],
        ["18-25 years", "26-35 years"],
        ["02134", "10001", "00501"],
        ["0049", "044", "1"],
        ["02134", "10001", "94110", "K1A 0B1"],
    ],
    ids=lambda codes: codes[-1],
)
def test_codes_stay_as_they_are(codes):
    dataset = read(*codes * 3)
    assert dataset.columns.categorical == ("x",)
    assert [found.cells["x"] for found in dataset.examples] == codes * 3


def test_one_unit_among_bare_numbers_does_not_tell_what_they_are_in():
    with pytest.raises(InputError, match="'5m' is not one"):
        read(800, 950, 1200, "5m")
    assert numbers(read(800, 950, "$5")) == [800, 950, 5]
    assert numbers(read(0, 0, "Rs.5")) == [0, 0, 5]


def test_padded_quantities_are_numbers():
    assert numbers(read("007.5", "012", "100")) == [7.5, 12, 100]
    assert numbers(read("-007", "012")) == [-7, 12]
    assert numbers(read("007 kg", "012 kg")) == [7, 12]
    assert numbers(read("007", "120", name="unitPrice"), "unitPrice") == [7, 120]
    assert numbers(read("05", *map(str, range(30)))) == [5, *range(30)]
    assert "--numeric-columns" in said(read("007", "120"))
    assert numbers(read("007", "120", numeric_columns=("x",))) == [7, 120]


def test_a_later_file_has_the_training_unit_or_none():
    like = read("1.5 kg", "2 kg").columns
    later = read("3KG", "4.5", 6, like=like)
    assert numbers(later) == [3, 4.5, 6]
    assert "Bare numbers in 'x' are taken to be in 'kg'" in said(later)
    with pytest.raises(InputError, match="row 2: '5 g' in the column 'x' is in 'g', but the training data is in 'kg'"):
        read("3 kg", "5 g", like=like)
    with pytest.raises(InputError, match=r"is in '\$', but"):
        example_of(tabular, "$5,1", like)


def test_a_file_without_a_header(write):
    content = "".join(f"{n}.5 kg,{'ab'[n % 2]}\n" for n in range(9))
    assert len(tabular.read(write(content), TableOptions()).examples) == 9
    named = tabular.read(write("net weight today,what it is\n" + content), TableOptions())
    assert named.columns.units == {"net weight today": "kg"}


def test_prices_in_the_last_column_are_not_taken_for_classes():
    rows = [{"size": n / 7, "kind": "ab"[n % 2], "paid": f"${n % 30}.99"} for n in range(90)]
    assert tabular.read(rows, TableOptions()).columns.label == "kind"


def test_a_code_is_found_after_a_spreadsheet_dropped_its_zeros():
    train = read("02134", "10001", "007", "07")
    featurizer = TableFeaturizer.fit(train)
    later = read(2134, "2134.0", "010001", "07", "7", like=train.columns).examples
    features = featurizer.collate([each.rows[0] for each in featurizer.encode(later)])["features"][:, 1:]
    found = [[code for code, on in zip(["007", "02134", "07", "10001"], row, strict=True) if on] for row in features]
    assert found == [["02134"], ["02134"], ["10001"], ["07"], []]


def test_a_new_run_keeps_the_unit_of_the_one_that_it_starts_from():
    earlier = TableFeaturizer.fit(read("1 kg", "2 kg"))
    assert TableFeaturizer.fit(read(1, 2)).with_features_of(earlier).columns.units == {"x": "kg"}
    with pytest.raises(InputError, match="x is in 'kg' in the run of --init-from, and in 'g'"):
        TableFeaturizer.fit(read("1 g", "2 g")).with_features_of(earlier)


@pytest.mark.slow
def test_paddlejs_is_told_the_unit(tmp_path, write):
    train = write("share,label\n" + "".join(f"{n}%,{'ab'[n > 4]}\n" for n in range(9)))
    flags = ["--backend", "torch", "--epochs", 1, "--dev-fraction", 0, "--export", "paddlejs"]
    succeed("tabular", "--train", train, *flags, "--output-dir", tmp_path / "run")
    table = json.loads((tmp_path / "run/export/paddlejs/table.json").read_bytes())
    assert table["features"] == [{"column": "share", "median": 2, "unit": "%"}]  # the mean of 0 to 4


def test_an_id_stays_out_beside_the_dropped_columns():
    rows = [{"n": f"{n:03}", "user_id": 7 * n, "a": n % 3, "b": n % 4, "label": "ab"[n % 2]} for n in range(30)]

    def kept(**options):
        return list(tabular.read(rows, TableOptions(**options)).examples[0].cells)

    assert kept(drop_columns=("a",)) == ["b"]
    assert kept(drop_columns=("a",), numeric_columns=("user_id",), categorical_columns=("n",)) == ["n", "user_id", "b"]
    assert kept(drop_columns=()) == ["n", "user_id", "a", "b"]
    with pytest.raises(InputError, match="both name 'a'"):
        kept(numeric_columns=("a",), categorical_columns=("a",))


def test_rupees_are_grouped_in_lakhs_and_a_point_may_group_crowns():
    assert numbers(read("₹2,11,000", "₹1,02,50,000.50", "₹9,500")) == [211_000, 10_250_000.5, 9_500]
    with pytest.raises(InputError, match=r"could be 2\.500 or 2500"):
        read("990 kr", "2.500 kr")


def test_after_decimal_commas_a_lone_point_is_in_doubt():
    like = read("2.659", "0,12").columns
    with pytest.raises(InputError, match=r"could be 3\.500 or 3500"):
        example_of(tabular, ["3.500", 0], like)
    assert [example_of(tabular, [value, 0], like).cells["x"] for value in ("3.5", 3.512, "3,5")] == [
        "3.5",
        "3.512",
        "3.5",
    ]
