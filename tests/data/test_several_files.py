"""Several files, and folders, as one set."""

import gzip

import pytest

from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.data.examples import Columns
from trainers.utils.errors import InputError


@pytest.fixture
def folder(tmp_path):
    def folder(files, name="data"):
        for path, content in files.items():
            file = tmp_path / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return folder


def texts(dataset):
    return [(each.text, each.label, str(each.origin)) for each in dataset.examples]


def entities(dataset):
    return [[(each.text[start:end], label) for start, end, label in each.spans] for each in dataset.examples]


def notes(dataset):
    return list(map(str, dataset.notes))


def test_files_of_any_format_and_column_order_are_one_set_though_each_has_one_class(folder):
    data = folder(
        {
            "a.csv": "id,text,label\n1,so good,up\n2,very good,up\n3,unsure,\n",
            "b.jsonl": '{"Label": "down", "Text": "so bad"}\n',
            "c.gz": gzip.compress(b"label;text\ndown;very bad\n"),
            "d.txt": "__label__up good again\n",
        }
    )
    dataset = text.read([data / "d.txt", str(data / "a.csv"), data / "b.jsonl", data / "c.gz"], TextOptions())
    assert texts(dataset) == [
        ("good again", "up", "d.txt:1"),
        ("so good", "up", "a.csv:2"),
        ("very good", "up", "a.csv:3"),
        ("so bad", "down", "b.jsonl:1"),
        ("very bad", "down", "c.gz:2"),
    ]
    assert "Rows without a label, left out: 1 (a.csv:4)" in notes(dataset)
    assert dataset.format.startswith("4 files, fastText")


def test_a_folder_is_read_in_natural_order_and_what_is_left_out_is_told(folder):
    data = folder(
        {
            "part-10.csv": "3,c,yes\n",
            "part-2.csv": "size,kind,label\n1,a,yes\n2,b,no\n",
            "part-3.csv": "",
            "README.md": "Our data.",
            "_SUCCESS": "",
            ".DS_Store": b"\0\1",
            "~$part-2.xlsx": b"\0",
        }
    )
    (data / "loop").symlink_to(data)
    dataset = tabular.read([data, data / "part-2.csv"], TableOptions())
    assert [(each.cells["size"], each.label) for each in dataset.examples] == [("1", "yes"), ("2", "no"), ("3", "yes")]
    assert notes(dataset) == [
        "Files about the data, left out: 1 (README.md)",
        "Files that were given twice, read once: 1 (part-2.csv)",
        "Empty files, left out: 1 (part-3.csv)",
    ]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("size,label\n3,no\n", "b.csv: there is no column 'kind'"),
        ("size,kind,verdict\n3,a,no\n", "b.csv: there is no column 'label'"),
        ("size,kind,extra,label\n3,a,1,no\n", "a.csv: there is no column 'extra'"),
        ("3,no\n4,no\n", "b.csv: there are 2 column(s) and no header"),
        ("size,kind,label\n3,a,no\n1e99,a,no\n", "b.csv, line 3: '1e99'"),
        ("size,kind,label\n3,a,no\n4,a\n", "b.csv, line 3: the row has 2 cell(s)"),
    ],
)
def test_a_file_that_does_not_fit_is_named(folder, second, message):
    data = folder({"a.csv": "size,kind,label\n1,a,yes\n2,b,no\n", "b.csv": second})
    with pytest.raises(InputError) as refusal:
        tabular.read(data, TableOptions())
    assert str(refusal.value).startswith(f"{data}/{message}")


@pytest.mark.parametrize("names", [("train.csv", "test.csv"), ("train/a/1.txt", "dev/a/1.txt"), ("x.train", "x.val")])
def test_a_folder_of_several_splits_is_refused(folder, names):
    with pytest.raises(InputError, match="different splits"):
        text.read(folder(dict.fromkeys(names, "text,label\ngood,a\nbad,b\n")), TextOptions())


def test_a_folder_without_data_is_refused(folder):
    with pytest.raises(InputError, match="holds no data"):
        text.read(folder({".hidden": "x"}), TextOptions())


def test_a_folder_for_each_class(folder):
    chinese = "这家餐厅的菜非常难吃，服务态度也很差，我们再也不会来了。"
    data = folder(
        {
            "差评/1.txt": chinese.encode("gb18030"),
            "praise/7": "Good, and cheap.\r\n\r\nAgain, please.\r\n",
            "praise/old/8.txt": '{"not": "json"}',
            "urls.txt": "somewhere",
        }
    )
    dataset = text.read(data, TextOptions())
    assert texts(dataset) == [
        ("Good, and cheap.\r\n\r\nAgain, please.", "praise", "praise/7"),
        ('{"not": "json"}', "praise", "praise/old/8.txt"),
        (chinese, "差评", "差评/1.txt"),
    ]
    assert "Files that are not a text in a class's folder, left out: 1 (urls.txt)" in notes(dataset)
    like = Columns(("review", "mood"), "mood", "review")
    assert text.read(data, TextOptions(), like, "dev").examples == dataset.examples


def test_subfolders_of_tables_are_no_classes(folder):
    data = folder({"2024/a.csv": "text,label\ngood,up\n", "2025/a.csv": "text,label\nbad,down\n"})
    assert texts(text.read(data, TextOptions())) == [("good", "up", "2024/a.csv:2"), ("bad", "down", "2025/a.csv:2")]


def test_entities_of_several_files_name_their_file(folder):
    data = folder({"a.conll": "Ada B-PER\nwins O\n", "b.conll": "in O\nit O\n\nOslo I-LOC\nand O\nLima B-LOC\n"})
    dataset = ner.read(data, NerOptions())
    assert entities(dataset) == [[("Ada", "PER")], [], [("Oslo", "LOC"), ("Lima", "LOC")]]
    assert [str(each.origin) for each in dataset.examples] == ["a.conll:1", "b.conll:1", "b.conll:4"]
    assert notes(dataset) == ["Entities that start without B-, read as starting there: 1 (b.conll:4)"]


BRAT = {
    "annotation.conf": "[entities]\nPerson\n",
    "d1.txt": "Ada Lee met 何青山 in New\nYork.\n",
    "d1.ann": (
        "T1\tPerson 0 7\tAda Lee\r\nT2\tPerson 12 15\t何青山\r\nT3\tCity 19 22;23 27\tNew York\r\n"
        "R1\tMet Arg1:T1 Arg2:T2\r\n#1\tAnnotatorNotes T1\tsure\r\n"
    ),
    "d2.txt": "North and South Korea",
    "d2.ann": "T1\tLand 0 5;16 21\tNorth Korea\n",
    "d3.txt": "Nothing here.",
    "d3.ann": "",
    "d4.txt": "Never opened.",
}


def test_brat_pairs_are_documents(folder):
    data = folder(BRAT)
    dataset = ner.read(data, NerOptions())
    assert entities(dataset) == [
        [("Ada Lee", "Person"), ("何青山", "Person"), ("New\nYork", "City")],
        [("North", "Land"), ("Korea", "Land")],
        [],
    ]
    assert notes(dataset) == [
        "Texts without an .ann file, left out: 1 (d4.txt)",
        "Annotators' notes, not read: 1 (d1.ann:5)",
        "Discontinuous entities, read as one for each part: 1 (d2.ann:1)",
        "Texts with relations, which only recipes.relations reads: 1 (d1.ann)",
    ]
    for given in (sorted(data.iterdir()), sorted(data.glob("*.ann")), sorted(data.glob("*.txt"))):
        assert ner.read(given, NerOptions()).examples == dataset.examples
    assert ner.read(data / "d1.ann", NerOptions()).examples == dataset.examples[:1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"d2.ann": "T1\tLand 0 5\tSouth\n"}, "d2.ann: the span 0-5 ('Land') covers 'North', but quotes 'South'"),
        ({"d2.ann": "\nT1 Land 0 5 North\n"}, "d2.ann, line 2: 'T1 Land 0 5 North' is not an annotation"),
        ({"d5.ann": ""}, "d5.txt: there is no such file"),
    ],
)
def test_a_faulty_brat_pair_is_named(folder, files, message):
    data = folder(BRAT | files)
    with pytest.raises(InputError) as refusal:
        ner.read(data, NerOptions())
    assert str(refusal.value).startswith(f"{data}/{message}")


def test_to_predict_on_a_text_file_is_one_input_in_a_folder_and_lines_outside_it(folder):
    data = folder({"a.txt": "one\ntwo\n", "a.ann": "", "b.csv": "id,text\n1,three\n", "c.txt": "four"})
    for reader, options in ((text, TextOptions()), (ner, NerOptions())):
        found = list(
            reader.stream([data, folder({"d.txt": "five\nsix\n"}, "more") / "d.txt"], options, Columns(text="text"))
        )
        assert [each.text for each in found] == ["one\ntwo\n", "three", "four", "five", "six"]
        assert [str(each.origin) for each in found[:2]] == ["data/a.txt", "data/b.csv:2"]


def test_each_file_has_its_own_decimal_mark(folder):
    files = {"a.csv": "x,label\n1.5,a\n1.025,b\n", "b.csv": "x;label\n1,5;a\n1.025;b\n"}
    found = tabular.read(folder(files), TableOptions()).examples
    assert [float(each.cells["x"]) for each in found] == [1.5, 1.025, 1.5, 1025]
    with pytest.raises(InputError, match=r"b.csv, line 2: '1,025' in the column 'x' could be"):
        tabular.read(folder({"b.csv": "x;label\n1,025;b\n"}), TableOptions())


def test_folders_that_are_not_the_classes_are_named(folder):
    deep = folder({f"{language}/{mood}/1.txt": "fine" for language in ("de", "en") for mood in ("bad", "good")})
    assert "'bad', 'good', are no classes" in str(text.read(deep, TextOptions()).notes[0])
    tables = folder({f"{mood}/a.csv": "text,label\nfine,de\nso so,en\n" for mood in ("bad", "good")}, "tables")
    assert "subfolders are not read" in str(text.read(tables, TextOptions()).notes[0])


def test_brat_offsets_that_count_a_byte_order_mark(folder):
    found = ner.read(folder({"a.txt": "\ufeffAda won", "a.ann": "T1\tPER 1 4\tAda\n"}), NerOptions())
    assert found.examples[0].spans == ((0, 3, "PER"),)


def test_brat_annotations_have_the_encoding_of_their_text(folder):
    files = {"a.txt": "患者头痛三天，伴有恶心和呕吐，没有发热。" * 3, "a.ann": "T1\tS 2 4\t头痛\n"}
    found = ner.read(folder({name: content.encode("gbk") for name, content in files.items()}), NerOptions())
    assert found.examples[0].spans == ((2, 4, "S"),)
