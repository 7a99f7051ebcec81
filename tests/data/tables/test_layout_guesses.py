"""Files that could be read in a wrong way are read rightly, with a notice, or refused."""

import pandas as pd
import pytest

from tests.tables import example_of
from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.data.examples import Columns, NerExample, TextExample
from trainers.utils.errors import InputError

TEXT = Columns(("text", "label"), "label", "text")
TEXT_WITH_ID = Columns(("id", "text", "label"), "label", "text")
NUMBERS = Columns(("id", "a", "b", "label"), "label", numeric=("a", "b"))
TEXT_READERS = [(text, TextOptions, TEXT), (ner, NerOptions, Columns())]


def texts(examples):
    return [found.text for found in examples]


def messages(dataset):
    return "\n".join(map(str, dataset.notes))


def test_numbers_beside_words_are_not_the_text(write):
    path = write("1\tgood film\n2\tbad film\n")
    with pytest.raises(InputError, match=r"column 1, but that holds '2'.*--text-column"):
        list(text.stream(path, TextOptions(), TEXT))
    with pytest.raises(InputError, match="--text-column"):
        text.read(path, TextOptions(), TEXT)
    assert texts(text.stream(path, TextOptions(text_column="2"), TEXT)) == ["good film", "bad film"]
    assert texts(text.stream(path, TextOptions(), TEXT_WITH_ID)) == ["good film", "bad film"]


def test_two_layouts_that_fit_are_refused(write):
    path = write("0.11,0.22,1\n0.33,0.44,0\n")
    with pytest.raises(InputError, match=r"\('id', 'a', 'b'\) or \('a', 'b', 'label'\). Add a header"):
        list(tabular.stream(path, TableOptions(), NUMBERS))
    assert tabular.read(path, TableOptions(), NUMBERS).examples[0].cells == {"a": "0.11", "b": "0.22"}
    with pytest.raises(InputError, match=r"could be .*--text-column"):
        list(text.stream(write("good\tup\nbad\tdown\n"), TextOptions(), TEXT_WITH_ID))


def test_a_stream_says_how_it_reads(write, capsys):
    path = write("Survey\nid,text\n1,Très déçu de la qualité du café\n2,tea\n", "in.csv", "cp1252")
    examples = text.stream(path, TextOptions(), TEXT)
    next(examples)
    [line] = capsys.readouterr().err.splitlines()
    assert all(part in line for part in ("(CSV", "1252", "with a header", "reading 'text'"))
    list(examples)
    assert "Rows above the table, skipped: 1 (line 1)" in capsys.readouterr().err
    list(tabular.stream(write("1,2\n"), TableOptions(), NUMBERS))
    assert "no header, reading column 1 as 'a', column 2 as 'b'" in capsys.readouterr().err


@pytest.mark.parametrize(("reader", "options", "like"), TEXT_READERS)
@pytest.mark.parametrize(
    "content", ["id,ts,said\n1,5,it is good\n", "id,said\n1,it is good\n", "who,said\nann,it is good\n"]
)
def test_a_table_without_a_known_text_column_is_refused(write, reader, options, like, content):
    path = write(content + content.partition("\n")[2].replace("good", "bad by far"), "in.csv")
    with pytest.raises(InputError, match=r"--text-column.*--format lines"):
        list(reader.stream(path, options(), like))
    assert texts(reader.stream(path, options(text_column="said"), like)) == ["it is good", "it is bad by far"]


@pytest.mark.parametrize(("reader", "options", "like"), TEXT_READERS)
def test_a_lone_column_with_an_unknown_header(write, capsys, reader, options, like):
    path = write("utt\ngood film\n", "in.csv")
    assert texts(reader.stream(path, options(), like)) == ["utt", "good film"]
    assert "'utt', was read as a text; give --header yes" in capsys.readouterr().err
    assert texts(reader.stream(path, options(header="yes"), like)) == ["good film"]


def test_a_header_with_a_long_name(write):
    body = "".join(f"it was fine thanks {n},{('bad', 'good')[n % 2]}\n" for n in range(8))
    question = "What did you think of the service?"
    path = write(f"{question},Overall rating\n{body}")
    with pytest.raises(InputError, match="--header yes"):
        text.read(path, TextOptions())
    assert len(text.read(path, TextOptions(label_column="Overall rating")).examples) == 8
    assert text.read(write(f"{question},sentiment\n{body}"), TextOptions()).columns.text == question
    assert len(text.read(write(f"{question},bad\n{body}"), TextOptions()).examples) == 9
    path = write("年龄段,用户所在城市的等级名称,是否购买\n" + "少,一线,否\n老,二线,是\n" * 3)
    assert tabular.read(path, TableOptions()).columns.label == "是否购买"


@pytest.mark.parametrize(
    "content",
    [
        "sentence\tword\tpos\ttag\ns0\tAnn\tNNP\tB-PER\ns0\t,\tP\tO\n\ns1\tBob\tNNP\tB-PER\ns1\twins\tVB\tO\n",
        'Sentence #,Word,POS,Tag\nSentence: 0,Ann,NNP,B-PER\n,",",",",O\nSentence: 1,Bob,NNP,B-PER\n,wins,VB,O\n',
        "sentence_id\twords\tlabels\n0\tAnn\tB-PER\n0\t,\tO\n1\tBob\tB-PER\n1\twins\tO\n",
        "s0 Ann B-PER\ns0 , O\ns1 Bob B-PER\ns1 wins O\n",
        'Ann,B-PER\n",",O\n,\nBob,B-PER\nwins,O\n',
        "pos;token;tag\nNNP;Ann;B-PER\nP;,;O\n\nNNP;Bob;B-PER\nVB;wins;O\n",
    ],
)
def test_sentence_ids_and_commas_in_column_files(write, content):
    examples = ner.read(write(content), NerOptions()).examples
    assert [(one.text, one.spans) for one in examples] == [("Ann ,", ((0, 3, "PER"),)), ("Bob wins", ((0, 3, "PER"),))]
    assert texts(ner.stream(write(content), NerOptions(), Columns())) == ["Ann ,", "Bob wins"]


def test_the_token_column_can_be_given_and_is_remembered(write):
    path = write("NNP Ann B-PER\nVB wins O\n")
    dataset = ner.read(path, NerOptions(token_column="2"))
    assert texts(dataset.examples) == texts(ner.stream(path, NerOptions(), dataset.columns)) == ["Ann wins"]
    assert texts(ner.read([{"bits": ["Ann"], "tags": ["B-PER"]}], NerOptions(token_column="bits")).examples) == ["Ann"]
    with pytest.raises(InputError, match="--token-column must be from 1 to 3"):
        ner.read(path, NerOptions(token_column="4"))


@pytest.mark.parametrize(
    "lines",
    [["My blood type is O"], ["My blood type is O", "Her blood type is O"], ["Rent a U-Haul"], ["Type O"], ["Well, O"]],
)
def test_lines_that_end_like_a_tag_are_texts(write, lines):
    assert texts(ner.stream(write("\n".join(lines)), NerOptions(), Columns())) == lines


def test_a_whole_number_is_one_category_however_written(write):
    path = write("code,label\n1,a\n1.0,b\n1.10,a\n01,b\n")
    dataset = tabular.read(path, TableOptions(categorical_columns=("code",)))
    assert [found.cells["code"] for found in dataset.examples] == ["1", "1", "1.10", "01"]
    assert "'1.0'" not in messages(dataset)


@pytest.mark.parametrize(
    ("name", "cell", "fault"),
    [
        ("notes", lambda n: f"note{n}", "holds mostly distinct values"),
        ("customer_id", lambda n: f"C{n % 25}", "looks like ids"),
    ],
)
def test_poor_categories_are_noted(name, cell, fault):
    rows = [{name: cell(n), "x": n % 7, "label": "ab"[n % 2]} for n in range(60)]
    notes = messages(tabular.read(rows, TableOptions(drop_columns=())))
    assert f"'{name}' {fault}" in notes
    assert "--drop-columns" in notes


def test_commas_part_columns_unless_in_a_name():
    rows = [{"a": n, "b": n, "c": n, "a,c": n, "label": "xy"[n]} for n in range(2)]
    assert tabular.read(rows, TableOptions(drop_columns=("a,b",))).columns.numeric == ("c", "a,c")
    assert tabular.read(rows, TableOptions(categorical_columns=("a,c", "b, c"))).columns.numeric == ("a",)


def test_one_input_with_options_or_as_a_series():
    options = TableOptions(decimal="comma", delimiter=";")
    assert example_of(tabular, "1,234;2", NUMBERS, options).cells == {"a": "1.234", "b": "2"}
    row = pd.Series({"label": "x", "Text": "Oslo"})
    assert (text.example(row, TEXT), ner.example(row, Columns())) == (TextExample("Oslo"), NerExample("Oslo"))
    assert text.example({"said": "hi"}, TEXT, TextOptions(text_column="said")).text == "hi"
