"""Which column is the label, and the refusal where several could be."""

import pytest

from trainers.config.reading import TableOptions, TextOptions
from trainers.data import tabular, text
from trainers.utils.errors import InputError

CELLS = {
    "text": "some words of number {0}".format,
    "age": lambda n: 18 + 7 * n % 60,
    "height": lambda n: n / 7,
    "id": int,
    "user_id": lambda n: f"u{n % 30}",
    "day": lambda n: f"2024-03-{1 + n % 9:02}",
    "churned": lambda n: ("no", "yes")[n % 2],
    "late": lambda n: n // 2 % 2,
    "label_name": lambda n: f"name {n % 3}",
}


def rows(names):
    """Any other column holds classes. The first of those has three, the second four, and so on."""
    others = [name for name in names if name not in CELLS]
    return [
        {name: CELLS[name](n) if name in CELLS else "abcdef"[n % (3 + others.index(name))] for name in names}
        for n in range(120)
    ]


def read(names, **options):
    reader, settings = (text, TextOptions) if "text" in names else (tabular, TableOptions)
    return reader.read(rows(names.split()), settings(**options))


@pytest.mark.parametrize(
    ("names", "label"),
    [
        ("age kind height", "kind"),
        ("kind user_id day height", "kind"),
        ("label churned region", "label"),
        ("species height island", "species"),
        ("true_label height", "true_label"),
        ("class height odour", "class"),
        ("text intent zone", "intent"),
        ("text label category", "label"),
        ("text prediction kind", "kind"),
        ("text gpt4_label kind", "kind"),
    ],
)
def test_the_only_candidate_is_the_label(names, label):
    assert read(names).columns.label == label


@pytest.mark.parametrize(
    ("names", "candidates", "earlier"),
    [
        ("age churned region", ["region", "churned"], "region"),
        ("age late region", ["region", "late"], "region"),
        ("category height churned", ["category", "churned"], "category"),
        ("class height survived", ["class", "survived"], "class"),
        ("height region category", ["category", "region"], "category"),
        ("height class satisfied", ["class", "satisfied"], "class"),
        ("record_label height hit", ["record_label", "hit"], "record_label"),
        ("height churned suggested_action", ["suggested_action", "churned"], "suggested_action"),
        ("category_id text source", ["source", "category_id"], "source"),
        ("height label target", ["label", "target"], "label"),
        ("text annotator1 annotator2", ["annotator2", "annotator1"], "annotator2"),
        ("text topic sentiment", ["sentiment", "topic"], "sentiment"),
        ("ticketClass text zone", ["ticketClass", "zone"], "ticketClass"),
    ],
)
def test_several_candidates_are_named_and_each_can_be_chosen(names, candidates, earlier):
    with pytest.raises(InputError, match=f"columns {str(candidates)[1:-1]} could be the label.*--label-column"):
        read(names)
    assert [read(names, label_column=name).columns.label for name in candidates] == candidates
    assert read(names, skipped_rules=["certain label column"]).columns.label == earlier


def test_a_models_answers_are_labels_only_by_flag():
    with pytest.raises(InputError, match=r"only a model's answers in 'prediction'.*--label-column"):
        read("text prediction")
    assert read("text prediction", label_column="prediction").columns.label == "prediction"


@pytest.mark.parametrize("names", ["id text", "height age", "id height"])
def test_a_table_without_labels_is_refused(names):
    with pytest.raises(InputError, match=r"no labels|not classes"):
        read(names)


def test_a_copy_of_the_label_is_no_feature():
    assert list(read("height label_name label").examples[0].cells) == ["height"]


@pytest.mark.parametrize("commas", [0, 1, 2])
def test_plain_texts_are_said_to_have_no_labels(write, commas):
    lines = [f"My order {n} is late" + ", and I am cross" * (n % (commas + 1)) for n in range(20)]
    with pytest.raises(InputError, match="no labels") as refusal:
        text.read(write("\n".join(lines), "inbox.txt"), TextOptions())
    assert "--" not in str(refusal.value).split("inbox.txt")[1]
