from datetime import date, datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tables import DATES, NO_DATES, TIMES, example_of
from trainers.config.reading import TableOptions
from trainers.data import tabular
from trainers.data.tables import dates
from trainers.tasks.featurizers.table_features import date_parts
from trainers.utils.errors import InputError

DAYS = [date(2024, 1, 1) + timedelta(days=3 * at) for at in range(40)]
SWAPPABLE = [f"{at % 12 + 1:02}/{at % 5 + 1:02}/2024" for at in range(40)]


def read(cells, name="when", **options):
    rows = [{name: cell, "x": at % 3, "label": "ab"[at % 2]} for at, cell in enumerate(cells)]
    dataset = tabular.read(rows, TableOptions(**options))
    return dataset, [each.cells.get(name) for each in dataset.examples], "\n".join(map(str, dataset.notes))


def test_usual_spellings():
    assert {cell: dates.read(cell, dates.AUTO) for cell in DATES} == DATES
    assert {cell: dates.read(cell, dates.CLOCK) for cell in TIMES} == TIMES
    assert [cell for cell in NO_DATES if dates.readings(cell)] == []


@given(
    st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)),
    st.sampled_from(
        [
            *(("%Y-%m-%dT%H:%M:%S", "auto"), ("%c", "auto"), ("%A, %d %B %Y %I:%M:%S %p", "auto")),
            *(("%d/%m/%y %X", "dmy"), ("%m-%d-%Y %X", "mdy"), ("%y/%m/%d %X", "ymd"), ("%d.%m.%Y, %X", "dmy")),
        ]
    ),
)
def test_what_strftime_writes_is_read_back(moment, spelling):
    assert dates.read(moment.strftime(spelling[0]), spelling[1]) == moment.isoformat(" ", "seconds")


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d %b %Y", "%d.%m.%Y"])
def test_a_column_settles_its_own_order(spelling):
    assert read([day.strftime(spelling) for day in DAYS])[1] == list(map(str, DAYS))


def test_a_day_and_month_that_could_swap_are_not_guessed():
    assert not read(SWAPPABLE, skipped_rules=["normalised values"])[0].columns.dates
    with pytest.raises(InputError, match=r"row 6: '06/01/2024' .* could be 2024-01-06 or 2024-06-01"):
        read(SWAPPABLE)
    assert [read(SWAPPABLE, date_order=order)[1][5] for order in ("dmy", "mdy")] == ["2024-01-06", "2024-06-01"]


def test_new_rows_are_read_in_the_order_of_training():
    like = read([f"{day:%d/%m/%Y}" for day in DAYS])[0].columns
    assert [example_of(tabular, [cell, 1], like).cells["when"] for cell in ("03/04/2024", "2024-04-03")] == [
        "2024-04-03"
    ] * 2
    assert example_of(tabular, ["03/04/2024", 1], like, TableOptions(date_order="mdy")).cells["when"] == "2024-03-04"
    for cell, fault in {"13/13/2024": "not a date", "14:30": "not a date", "soon": "not a date"}.items():
        with pytest.raises(InputError, match=fault):
            example_of(tabular, [cell, 1], like)


@pytest.mark.parametrize(("stray", "fault"), [("soon", "is not a date"), ("01/31/2024", "does not fit the order dmy")])
def test_a_stray_cell_is_named(stray, fault):
    cells = [*(f"{day:%d/%m/%Y}" for day in DAYS), stray]
    with pytest.raises(InputError, match=f"row 41: '{stray}' in the column 'when' {fault}"):
        read(cells)
    assert "when" in read(cells, categorical_columns="when")[0].columns.categorical


@pytest.mark.parametrize("trained", ["%Y-%m-%d", "%d/%m/%Y"])
def test_a_later_file_settles_its_order_by_its_last_row(write, trained):
    like = read([day.strftime(trained) for day in DAYS])[0].columns
    rows = [{"when": cell, "x": 1} for cell in ["3/4/2024"] * 2500 + ["8/24/2024"]]
    expected = ["2024-03-04"] * 2500 + ["2024-08-24"]
    for found in (tabular.stream(write(rows), TableOptions(), like), tabular.examples(rows, like)):
        assert [each.cells["when"] for each in found] == expected


def test_each_training_file_has_its_own_order(write):
    files = [
        write("when,label\n" + "".join(f"{day.strftime(form)},{'ab'[at % 2]}\n" for at, day in enumerate(DAYS)), name)
        for name, form in (("dmy.csv", "%d/%m/%Y"), ("mdy.csv", "%m/%d/%Y"))
    ]
    assert [each.cells["when"] for each in tabular.read(files, TableOptions()).examples] == list(map(str, DAYS * 2))


def test_a_time_is_ordered_by_its_instant_and_keeps_its_own_hour():
    cells = ["2024-03-05T23:30:00-08:00", "2024-03-06T15:30:00+08:00", "2024-03-06 07:30:00"]
    days, _, _, weekdays, hours = zip(*map(date_parts, read(cells)[1]), strict=True)
    assert set(days) == {datetime.fromisoformat(cells[0]).timestamp() / 86400}
    assert (weekdays, hours) == ((1, 2, 2), (23.5, 15.5, 7.5))
    assert read(cells, skipped_rules=["normalised values"])[1][0] == "2024-03-05 23:30:00"


def test_digits_are_a_unix_time_only_by_name_or_by_flag():
    seconds = [1709649000 + 1000 * at for at in range(30)]
    assert read(seconds, "created_at")[1][0] == read(seconds, "n", date_columns="n")[1][0] == "2024-03-05 14:30:00"
    for name, options in [("population", {}), ("created_at", {"numeric_columns": "created_at"})]:
        assert name in read(seconds, name, **options)[0].columns.numeric


def test_dates_that_a_frame_or_a_workbook_stores_as_such(tmp_path):
    frame = pd.DataFrame({"when": pd.to_datetime([None, *DAYS[1:]]), "label": ["a", "b"] * 20})
    frame.to_excel(tmp_path / "days.xlsx", index=False)
    frame.to_parquet(tmp_path / "days.parquet")
    for source in (frame, tmp_path / "days.xlsx", tmp_path / "days.parquet"):
        first, second, *_ = (each.cells["when"] for each in tabular.read(source, TableOptions()).examples)
        assert (first, second[:10]) == (None, "2024-01-04")


def test_flags_and_a_skipped_rule_keep_dates_as_categories():
    for options in ({"categorical_columns": "when"}, {"skipped_rules": ["feature kinds"]}):
        assert read(list(map(str, DAYS)) * 2, **options)[0].columns.categorical == ("when",)
    with pytest.raises(InputError, match="--categorical-columns and --date-columns both name 'when'"):
        read(DAYS, categorical_columns="when", date_columns="when")
