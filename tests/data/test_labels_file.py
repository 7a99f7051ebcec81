import pytest

from trainers.data.labels_file import read_labels_file
from trainers.utils.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
        return read_labels_file(str(tmp_path / "labels.txt"))

    return read


def test_a_description_follows_a_tab_or_the_first_colon(read):
    labels = read("repair\n\n billing : a bill: wrong or late \n退款：要求退钱\nLOC:city\ta town\nNUM:date\t\n \t\n")
    assert list(labels.items()) == [
        ("repair", ""),
        ("billing", "a bill: wrong or late"),
        ("退款", "要求退钱"),
        ("LOC:city", "a town"),
        ("NUM:date", ""),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_marks_and_line_endings_are_no_part_of_a_class(read, encoding, ending):
    assert read(f"café: drinks{ending}tea{ending}", encoding) == {"café": "drinks", "tea": ""}


def test_the_encoding_can_be_given(tmp_path):
    (tmp_path / "labels.txt").write_bytes("退款\n".encode("gb18030"))
    assert read_labels_file(str(tmp_path / "labels.txt"), "gb18030") == {"退款": ""}


def test_one_class_is_enough(read):
    assert read("[PERSON]") == {"[PERSON]": ""}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "labels.txt: the file has no classes"),
        ("\n \n", "labels.txt: the file has no classes"),
        ("repair\n\n: a bill\n", "labels.txt, line 3: the class has no name"),
        ("repair\n\ta bill\n", "line 2: the class has no name"),
        ("repair\nbilling\nrepair: again\n", "line 3: the class 'repair' is already on line 1"),
        ("card_arrival\nCard arrival\n", "line 2: the class 'Card arrival' is already on line 1"),
        ('["repair", "billing"]', "this is not a list of classes"),
        ('{\n  "repair": "broken"\n}', "this is not a list of classes"),
    ],
)
def test_a_faulty_file_gets_one_message(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="there is no such file"):
        read_labels_file(str(tmp_path / "absent.txt"))
    (tmp_path / "labels.txt").write_text("repair\n")
    with pytest.raises(InputError, match="this is not a list of classes"):
        read_labels_file(str(tmp_path))


@pytest.mark.parametrize(
    "content", ["label,description\nrefund,money back\n", "refund,money back\n", "label\nrefund\n"]
)
def test_a_table_is_refused(content, tmp_path):
    (tmp_path / "labels.csv").write_text(content)
    with pytest.raises(InputError, match="looks like a table"):
        read_labels_file(str(tmp_path / "labels.csv"))
