import pytest

from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.utils.errors import InputError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "sentences", "entities"),
    [
        ("wnut17/wnut17train.conll", 3394, 1975),
        ("wnut17/emerging.dev.conll", 1009, 836),
        ("wnut17/emerging.test.annotated", 1287, 1079),
        ("broad_twitter/btc.train", 6338, 8779),
        ("resume_zh/dev.char.bmes", 463, 1497),
        ("resume_zh/test.char.bmes", 477, 1630),
        ("doccano_ner/admin.jsonl", 454, 444),
    ],
)
def test_ner_counts(real_data, name, sentences, entities):
    examples = ner.read(real_data / name, NerOptions()).examples
    assert (len(examples), sum(len(found.spans) for found in examples)) == (sentences, entities)


@pytest.mark.parametrize(
    ("name", "repair", "count"),
    [("resume_zh/train.char.bmes", "without B-", 2), ("doccano_ner/admin.jsonl", "white space", 98)],
)
def test_ner_repairs(real_data, name, repair, count):
    notes = ner.read(real_data / name, NerOptions()).notes
    assert [len(note.lines) for note in notes if repair in note.message] == [count]


def test_several_tags_on_a_token_are_refused(real_data):
    with pytest.raises(InputError, match=r"emerging\.test\.conll, line 212: a token takes one tag"):
        ner.read(real_data / "wnut17/emerging.test.conll", NerOptions())


def test_banking77(real_data):
    train = text.read(real_data / "banking77/train.csv", TextOptions())
    test = text.read(real_data / "banking77/test.csv", TextOptions(), train.columns)
    assert (len(train.examples), len(test.examples)) == (10_003, 3080)
    assert len({found.label for found in train.examples}) == 77


@pytest.mark.parametrize(
    ("name", "label", "shape"),
    [
        ("iris/iris.data", "column 5", (150, 4, 0, 0)),
        ("penguins/penguins.csv", "species", (344, 5, 2, 19)),
        ("wine_quality/winequality-red.csv", "quality", (1599, 11, 0, 0)),
    ],
)
def test_tables(real_data, name, label, shape):
    dataset = tabular.read(real_data / name, TableOptions())
    missing = sum(cell is None for found in dataset.examples for cell in found.cells.values())
    assert dataset.columns.label == label
    assert (len(dataset.examples), len(dataset.columns.numeric), len(dataset.columns.categorical), missing) == shape


@pytest.mark.parametrize(
    ("name", "flag", "labels"), [("nlupp/train.jsonl", False, 48), ("goemotions/train.csv", True, 28)]
)
def test_multi_label(real_data, name, flag, labels):
    dataset = text.read(real_data / name, TextOptions(multi_label=flag))
    assert dataset.columns.multi_label
    assert len({label for found in dataset.examples for label in found.labels}) == labels
