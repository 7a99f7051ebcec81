import csv
import io
import re
import zipfile
from datetime import datetime

import openpyxl
import pytest

from trainers.config.reading import FileOptions, TableOptions, TextOptions
from trainers.data import tabular, text
from trainers.data.formats import workbook
from trainers.data.formats.number_formats import NumberFormat
from trainers.data.report import Report
from trainers.utils.errors import InputError

AFTERNOON = 45356 + 14.5 / 24  # of 5 March 2024
ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'


def book(rows, formats=(), merged=(), edit=None):
    """`edit` changes the sheet's XML."""
    made, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        made.active.append(row)
    for column, code in zip(made.active.columns, formats, strict=False):
        for cell in column:
            cell.number_format = code
    for cells in merged:
        made.active.merged_cells.add(cells)  # unlike merge_cells, this keeps what the covered cells store
    made.save(file)
    return edited(file.getvalue(), "xl/worksheets/sheet1.xml", edit) if edit else file.getvalue()


def edited(content, name, edit):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        for each in dict.fromkeys([*old.namelist(), name]):
            part = old.read(each) if each in old.namelist() else b""
            new.writestr(each, edit(part.decode()) if each == name else part)
    return file.getvalue()


def with_cells(xml):
    """A workbook whose one row is given as XML."""
    return book([["a"]], edit=lambda sheet: re.sub("<row.*</row>", f"<row>{xml}</row>", sheet))


def rows_of(content, **options):
    return [row for _, row in workbook.read(io.BytesIO(content), FileOptions(**options), Report("book")) if row]


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        # As LibreOffice saves them in a CSV file.
        ("0%", 0.07, "7%"),
        ("0.0 %", -5, "-500.0 %"),
        ('0"%"', 45, "45%"),
        (r"0\%", 45, "45%"),
        ("#,##0.00", 1234.5, "1,234.50"),
        ("[$€-407]#,##0.00", -5, "-€5.00"),
        ('"$"#,##0_);[Red]("$"#,##0)', -5, "($5)"),
        ('0.0" m/s"', 1, "1.0 m/s"),
        ('General" units"', 1234.5, "1234.5 units"),
        ("00000", 501, "00501"),
        ('"ID-"0000', 1, "ID-0001"),
        ("[<=9999999]###-####;(###) ###-####", 5551234, "555-1234"),
        ('"Yes";"Yes";"No"', 0, "No"),
        ('[=1]"M";[=0]"F";General', 1, "M"),
        ("+0;-0;0", 1, "+1"),
        ("0;-0;;@", 0, ""),
        ("0.00E+00", -5, "-5.00E+00"),
        ("yyyy-mm-dd", AFTERNOON, "2024-03-05"),
        ('yyyy"年"m"月"d"日"', AFTERNOON, "2024年3月5日"),
        ("ddd d mmm yyyy", AFTERNOON, "Tue 5 Mar 2024"),
        ("mmm-yy", AFTERNOON, "Mar-24"),
        ("mmmm", AFTERNOON, "March"),
        ("[$-409]h:mm AM/PM;@", AFTERNOON, "2:30 PM"),
        ("hh:mm:ss.000", 0.4567, "10:57:38.880"),
        ("[h]:mm:ss", 36.5 / 24, "36:30:00"),
        ("[mm]:ss", 1, "1440:00"),
        # With the stored digits, where a spreadsheet rounds.
        ("0%", 0.4567, "45.67%"),
        ("0%", 0.1 + 0.2, "30%"),
        ("General", 0.1234567890123456, "0.1234567890123456"),
        ("General", 1e-05, "0.00001"),
        ("General", 12345678901234567, "12345678901234567"),
        ('#,##0,"K"', 5551234, "5,551.234K"),
        (r'0\.0,"万"', 123456, "12.3456万"),
        ("0.00E+00", 5551234, "5.551234E+06"),
        ("# ?/?", 1.5, "1.5"),
        ("# ?/16", 1.5, "1.5"),
        # Where the CSV file loses what the sheet's owner sees.
        (ACCOUNTING, 0, "$0.00"),
        ("0;[Red]0", -5, "-5"),
        ("dd/mm/yyyy", AFTERNOON, "2024-03-05"),
        ("m/d/yy h:mm", AFTERNOON, "2024-03-05 14:30"),
        ("d-mmm-yy", 20153, "1955-03-05"),
        ("yyyy-mm-dd", 1, "1900-01-01"),
        ("yyyy-mm-dd", 10**7, "10000000"),
    ],
)
def test_number_formats(code, value, shown):
    assert NumberFormat(code).number(repr(value)) == shown


def test_a_sheet_and_its_csv_give_the_same_examples(write):
    stored = [[n / 100, 1000 * n - 4999.5, 500 + n % 3, 45356 + 9 * n, n % 2 == 0, 7 + n % 2] for n in range(1, 25)]
    days = [datetime.fromordinal(datetime(2024, 3, 5).toordinal() + 9 * n) for n in range(1, 25)]
    shown = [
        [f"{n}%", f"${cost:,.2f}" if cost > 0 else f"$({-cost:,.2f})", f"00{code}", f"{day:%d/%m/%Y}", str(on).upper()]
        for n, ((_, cost, code, _, on, _), day) in enumerate(zip(stored, days, strict=True), 1)
    ]
    header, file = ["share", "cost", "zip", "day", "member", "label"], io.StringIO()
    csv.writer(file).writerows([header, *([*row, f"00{old[-1]}"] for row, old in zip(shown, stored, strict=True))])
    sheet = write(book([header, *stored], ["0%", ACCOUNTING, "00000", "dd/mm/yyyy", "General", "000"]), "sheet")
    saved = write(file.getvalue())
    from_sheet, from_csv = (tabular.read(path, TableOptions()) for path in (sheet, saved))
    assert from_sheet.examples == from_csv.examples
    first = from_sheet.examples[0]
    assert (first.cells["share"], first.cells["cost"], first.label) == ("1", "-3999.50", "008")
    predicted = [[*tabular.stream(path, TableOptions(), from_csv.columns)] for path in (sheet, saved)]
    assert predicted[0] == predicted[1]


@pytest.mark.parametrize(("code", "scale"), [("0.000%", 100), ("[$€-407]0.000", 1), ("#,##0", 0.001)])
def test_a_point_is_a_decimal_point_and_a_comma_is_none(write, code, scale):
    rows = [[round((1.234 + n) / scale, 5), "ab"[n % 2]] for n in range(20)]
    dataset = tabular.read(write(book([["x", "label"], *rows], [code])), TableOptions())
    assert dataset.examples[0].cells["x"] == ("1.234" if scale >= 1 else "1234")


def test_built_in_formats_and_dates_from_1904():
    content = book([[43894, 43894, 5]], ["0%", "0.00%", "0.00"])
    styles = {'numFmtId="9"': 'numFmtId="14"', 'numFmtId="10"': 'numFmtId="31"', 'numFmtId="2"': 'numFmtId="44"'}
    content = edited(content, "xl/styles.xml", lambda xml: re.sub("|".join(styles), lambda old: styles[old[0]], xml))
    content = edited(content, "xl/workbook.xml", lambda xml: xml.replace("<workbookPr", '<workbookPr date1904="1" ', 1))
    assert rows_of(content) == [["2024-03-05", "2024-03-05", "$5.00"]]


@pytest.mark.parametrize(
    ("xml", "shown"),
    [
        ("<t>one_x000D_\ntwo</t>", "one\r\ntwo"),
        ("<t>_x005F_x000D_ and ax005F_b</t>", "_x000D_ and ax005F_b"),
        ("<t>_xD83C__xDF89_</t>", "🎉"),
        ('<r><t xml:space="preserve">very </t></r><r><rPr><b/></rPr><t>good</t></r>', "very good"),
        ('<t>東京</t><rPh sb="0" eb="2"><t>トウキョウ</t></rPh>', "東京"),
    ],
)
def test_shared_and_inline_text(xml, shown):
    content = with_cells(f'<c t="s"><v>0</v></c><c t="inlineStr"><is>{xml}</is></c>')
    strings = f'<sst xmlns="{openpyxl.xml.constants.SHEET_MAIN_NS}"><si>{xml}</si></sst>'
    listed = f'<Override PartName="/xl/strings.xml" ContentType="{openpyxl.xml.constants.SHARED_STRINGS}"/>'
    content = edited(content, "xl/strings.xml", lambda _: strings)
    content = edited(content, "[Content_Types].xml", lambda old: old.replace("<Override", listed + "<Override", 1))
    assert rows_of(content) == [[shown, shown]]


def test_booleans_errors_and_saved_formulas():
    cells = (
        '<c t="b"><v>0</v></c><c t="e"><f>1/0</f><v>#DIV/0!</v></c><c t="str"><f>""</f><v/></c><c><f>1</f><v>1</v></c>'
    )
    assert rows_of(with_cells(cells)) == [["FALSE", "#DIV/0!", None, "1"]]


def test_hidden_rows_and_columns_are_read():
    def hide(xml):
        columns = '<cols><col min="1" max="1" hidden="1"/></cols><sheetData>'
        return xml.replace('<row r="2"', '<row hidden="1" r="2"').replace("<sheetData>", columns)

    assert rows_of(book([["a", "b"], ["c", "d"]], edit=hide)) == [["a", "b"], ["c", "d"]]


def formulas(*results):
    saved = iter(results)
    rows = [["Sales"], ["x", "total", "label"], *([n, f"=A{n + 3}*2", "ab"[n % 2]] for n in range(len(results)))]
    return book(rows, edit=lambda xml: re.sub(r"<v ?/>|<v></v>", lambda _: f"<v>{next(saved)}</v>", xml))


@pytest.mark.parametrize(
    ("results", "row"), [(["", "", ""], 3), ([0, 2, ""], 5), ([0, 0, 0], 3)], ids=["all", "one", "XlsxWriter"]
)
def test_formulas_without_saved_values_are_refused(write, results, row):
    with pytest.raises(InputError, match=rf"row {row}: the column 'total' \(B\) has formulas with no saved values"):
        tabular.read(write(formulas(*results)), TableOptions())


def test_a_computed_zero_is_a_value():
    assert [row[1] for row in rows_of(formulas(0, 2, 4))[2:]] == ["0", "2", "4"]
    computed = edited(formulas(0, 0), "xl/workbook.xml", lambda xml: xml.replace('fullCalcOnLoad="1"', ""))
    assert [row[1] for row in rows_of(computed)[2:]] == ["0", "0"]


def test_unsaved_formulas_of_another_sheet_do_not_matter():
    made, file = openpyxl.load_workbook(io.BytesIO(book([["a", "b"], ["c", "d"]]))), io.BytesIO()
    made.create_sheet("count", 0).append(["rows", "=ROWS(Sheet!A:A)"])
    made.save(file)
    assert rows_of(file.getvalue()) == [["a", "b"], ["c", "d"]]


def test_a_label_that_is_merged_down_is_in_each_row(write):
    rows = [["Reviews"], ["label", "text"], *([None if n % 20 else "ab"[n // 20], f"text {n}"] for n in range(40))]
    dataset = text.read(write(book(rows, merged=["A1:B1", "A3:A22", "A23:A42"])), TextOptions())
    assert [found.label for found in dataset.examples] == ["a"] * 20 + ["b"] * 20


@pytest.mark.parametrize(
    ("rows", "merged", "shown"),
    [
        ("T|.|a b|1 2", "A1:B2", "T|a b|1 2"),
        ("a b c|1 2 .|H", "B2:C2 A3:C3", "a b c|1 2 2|H"),
        ("a . b|1 . 2", "A1:B1 A2:B2", "a . b|1 . 2"),
        ("a b|1 2|. .|3 4", "A2:A3 B2:B3", "a b|1 2|3 4"),
        ("a b|1 2|9 3", "A2:A3", "a b|1 2|1 3"),
        ("a b|1 2|. 3|4 5 r s", "A2:A3", "a b|1 2|1 3|4 5 r s"),
        ("a b|. .|1 2", "A1:A2 B1:B2", "a b|1 2"),
        ("id G . y|. w h .|1 2 3 4", "A1:A2 B1:C1 D1:D2", "id w h y|1 2 3 4"),
        ("T|id G . y|. w h .|p q r s", "A1:D1 B2:C2", "T|id w h y|p q r s"),
        ("G . H|w h y|1 2 p", "A1:B1", "w h y|1 2 p"),
        ("G . H . y|q r q r .|1 2 3 4 p", "A1:B1 C1:D1 E1:E2", "G_q G_r H_q H_r y|1 2 3 4 p"),
        ("n . y|p q r|s t u", "A1:B1", "n . y|p q r|s t u"),
    ],
    ids=[
        "title",
        "across, and a heading",
        "wide columns",
        "tall rows",
        "a covered value",
        "remarks beside the table",
        "tall header",
        "header of two rows",
        "groups below a title",
        "groups over numbers",
        "names that repeat",
        "one name for two columns",
    ],
)
def test_merged_cells(rows, merged, shown):
    cells = [[None if x == "." else int(x) if x.isdigit() else x for x in row.split()] for row in rows.split("|")]
    found = rows_of(book(cells, merged=merged.split()))
    assert "|".join(" ".join((x or ".").replace(" ", "_") for x in row) for row in found) == shown


def test_a_run_without_the_rule_reads_what_is_stored():
    content = book([[0.45, "a_x000D_", "=1"], [0.5, None, True]], ["0%"], merged=["B1:B2"])
    assert rows_of(content, skipped_rules=("shown cells",)) == [[0.45, "a_x000D_"], [0.5, None, True]]


def test_an_error_among_percentages_is_a_missing_value(write):
    rows = [["x", "label"], ["#DIV/0!", "a"], *([n / 100, "ab"[n % 2]] for n in range(20))]
    dataset = tabular.read(write(book(rows, ["0%"])), TableOptions())
    assert [found.cells["x"] for found in dataset.examples[:3]] == [None, "0", "1"]
