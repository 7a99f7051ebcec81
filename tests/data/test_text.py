import gzip
import io
import json
import re

import openpyxl
import pandas as pd
import pytest

from trainers.config.reading import TextOptions
from trainers.data import text
from trainers.data.examples import Columns
from trainers.utils.errors import InputError

ROWS = [('The café said "no", twice', "007"), ("NA", "None"), ("two\nlines; one text", "NA"), ("fine by me", "007")]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
CSV = FRAME.to_csv(index=False, lineterminator="\n")


def pairs(dataset):
    return [(found.text, found.label) for found in dataset.examples]


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


FORMS = {
    "csv": CSV,
    "tsv": FRAME.to_csv(index=False, sep="\t"),
    "semicolons": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "with an index": FRAME.to_csv(),
    "no header": FRAME.to_csv(index=False, header=False),
    "crlf": FRAME.to_csv(index=False, lineterminator="\r\n"),
    "titles and empty rows": "Survey\nExported,today\n\n" + CSV.replace("NA,None\n", "NA,None\n,\n\n") + ",\n",
    "loose header": CSV.replace("text,label", " Text , LABEL "),
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32")},
    "gzip": gzip.compress(CSV.encode("utf-16")),
    "jsonl": FRAME.to_json(orient="records", lines=True),
    **{f"json {form}": FRAME.to_json(orient=form) for form in ("records", "columns", "index", "split", "values")},
    "json wrapped": json.dumps({"version": 1, "data": FRAME.to_dict("records")}, indent=2),
    "json lists": json.dumps(FRAME.to_dict("list")),
    "parquet": FRAME.to_parquet(),
    "xlsx": workbook(notes=[["Read me"]], table=[["Survey"], [], *([None, *row] for row in [FRAME.columns, *ROWS])]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples(write, form):
    assert pairs(text.read(write(FORMS[form]), TextOptions())) == ROWS


def test_python_objects():
    assert pairs(text.read(FRAME, TextOptions())) == pairs(text.read(FRAME.to_dict("records"), TextOptions())) == ROWS


def test_examples_know_the_line_where_they_start(write):
    assert [found.origin.line for found in text.read(write(CSV), TextOptions()).examples] == [2, 3, 4, 6]


def test_typed_labels_are_spelt_as_whole_numbers(write):
    rows = [["good", 3], ["bad", 1], ["odd", None]]
    frame = pd.DataFrame(rows, columns=["text", "label"])
    records = [{"text": words, "label": label} for words, label in rows]
    files = [write(records), write(frame.to_parquet(), "p"), write(workbook(a=[["text", "label"], *rows]), "x")]
    for source in (frame, *files):
        dataset = text.read(source, TextOptions())
        assert pairs(dataset) == [("good", "3"), ("bad", "1")]
        assert [note.message for note in dataset.notes] == ["Rows without a label, left out"]


CHINESE = [('"这家店很好', "1"), ('他说"不行"就走了', "0"), ('服务也太差了吧"', "0"), ('"下次还来"', "1")]


@pytest.mark.parametrize("template", ["{0}\t{1}\n", "{1}\t{0}\n"])
@pytest.mark.parametrize("has_header", [False, True])
def test_unquoted_chinese_tsv(write, template, has_header):
    rows = [("评论", "标签")] * has_header + CHINESE
    assert pairs(text.read(write("".join(template.format(*row) for row in rows)), TextOptions())) == CHINESE


@pytest.mark.parametrize(
    "header", ["", "sentence1\tsentence2\tlabel\n", "Premise\tHypothesis\tkind\n", "句子1\t句子2\t标签\n"]
)
def test_pairs(write, header):
    dataset = text.read(write(header + "今天冷吗\t今天天气冷不冷\t1\n怎么还款\t怎么借到更多的钱\t0\n"), TextOptions())
    assert [(found.text, found.pair, found.label) for found in dataset.examples][1] == (
        "怎么还款",
        "怎么借到更多的钱",
        "0",
    )


def test_columns_without_usual_names(write):
    path = write("key,kind,said,when\n" + "".join(f"k{n},{'ab'[n % 2]},words number {n},day {n}\n" for n in range(30)))
    assert text.read(path, TextOptions()).columns == Columns(("key", "kind", "said", "when"), "kind", "said")
    assert text.read(path, TextOptions(text_column="4", pair_column="SAID")).examples[0].pair == "words number 0"


def test_a_label_that_is_also_a_usual_name_makes_no_header(write):
    content = "where is it\tquestion\nit is here\tanswer\nwho is it\tquestion\n"
    assert len(text.read(write(content), TextOptions()).examples) == 3


@pytest.mark.parametrize(
    "content", ["LABEL ,extra,Text\nb,1,hello\n", "hello,b\n", [{"sentence": "hello", "label": "b"}]]
)
def test_other_files_follow_the_training_columns(write, content):
    like = text.read(FRAME, TextOptions()).columns
    assert pairs(text.read(write(content), TextOptions(), like)) == [("hello", "b")]


def test_doubts_name_the_flag_that_resolves_them(write):
    path = write("fine,up\npoor,down\n")
    with pytest.raises(InputError, match=r"line 1: .*--header"):
        text.read(path, TextOptions())
    assert len(text.read(path, TextOptions(header="no")).examples) == 2
    path = write(workbook(first=[["text", "label"], *ROWS[:2]], second=[["text", "label"], *ROWS]))
    with pytest.raises(InputError, match="--sheet"):
        text.read(path, TextOptions())
    assert pairs(text.read(path, TextOptions(sheet="second"))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data: it is empty"),
        ("text,label\n", "no row below"),
        ("text,label\ngood,a\nfine,a\n", "line 2: the label column 'label' holds a single class"),
        (
            "text,label\n" + "".join(f"a,this is sentence {n}\n" for n in range(5)),
            "line 2: the label column 'label' holds free text",
        ),
        (
            "text,label\n" + "".join(f"a,{n}.25\n" for n in range(20)),
            "line 2: the label column 'label' holds measurements",
        ),
        ("text,label\ngood,a\nwell, well,b\n", "line 3: the row has 3 cell(s) where line 1 has 2"),
        ("text,label\ngood,a\nwell\n", "line 3: the row has 1 cell(s)"),
        ('text,label\ngood,a\n"open,b\nmore,a\n', "line 3: the row is not valid CSV"),
        ([{"text": "a", "label": ["x"]}, {"text": "b", "label": {"x": "y"}}], "line 2: labels must be a list"),
        ('{"text": "a", "label": 1}\n{"text": "b"\n{"text": "c"}\n', "line 2: this is not valid JSON"),
        ('{"text": "a", "label": 1}\n{"text": "\\ud83d"}\n', "line 2: '\\ud83d' is half of a character"),
        (b"\xd0\xcf\x11\xe0 and so on", "Excel workbook"),
        (gzip.compress(CSV.encode())[:-9], "cannot be read to its end"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        text.read(write(content), TextOptions())


def test_wrong_paths_and_flags(tmp_path):
    with pytest.raises(InputError, match="absent: there is no such file"):
        text.read(tmp_path / "absent", TextOptions())
    with pytest.raises(InputError, match="holds no data"):
        text.read(tmp_path, TextOptions())
    with pytest.raises(InputError, match=r"--label-column 'lable' .* Did you mean label"):
        text.read(FRAME, TextOptions(label_column="lable"))
    with pytest.raises(InputError, match="--encoding"):
        TextOptions(encoding="hex")


def test_a_first_example_of_a_rare_class_is_not_taken_for_a_header(write):
    with pytest.raises(InputError, match="--header"):
        text.read(write("how do i pay\trare\n" + "where is it\ta\nit is lost\tb\n" * 5), TextOptions())


def test_a_file_with_a_header_after_training_without_one(write):
    like = text.read(write(FORMS["no header"]), TextOptions()).columns
    assert pairs(text.read(write("label,text\nb,hello\n"), TextOptions(), like)) == [("hello", "b")]


def test_a_first_row_that_often_recurs_is_an_example(write):
    assert len(text.read(write("fine\tup\npoor\tdown\n" * 5), TextOptions()).examples) == 10
