import csv
import dataclasses
import io
import json
import random
import re

import numpy as np
import pandas as pd
import pytest

from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import limits, tabular, text
from trainers.data.examples import Columns, Origin, TableExample, TextExample
from trainers.utils.errors import InputError

TEXTS = ["it came late", "late, and broken", "all is well", "broken again"]
SETS = [("late",), ("broken", "late"), (), ("broken",)]
MULTI = {"multi_label": True}
HOT = {"label_columns": ("a", "b", "c")}


def records(values, key="labels"):
    return [{"text": f"this is text {number}", key: value} for number, value in enumerate(values)]


def as_csv(rows, delimiter=","):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    return file.getvalue()


def column(*values, key="labels"):
    return as_csv([["text", key], *(record.values() for record in records(values))])


def hot(*rows):
    return "text,a,b,c\n" + "".join(f"this is text {number},{row}\n" for number, row in enumerate(rows))


def read(source, like=None, **options):
    return text.read(source, TextOptions(**options), like)


def labels(dataset):
    return [found.label for found in dataset.examples]


def notes(dataset):
    return "\n".join(map(str, dataset.notes))


def saved(dataset):
    return Columns(**json.loads(json.dumps(dataclasses.asdict(dataset.columns))))


def forms(inputs, sets, write):
    """The same data in each form, with the flags that it needs as a training file."""
    names = sorted({label for each in sets for label in each})

    def frame(written):
        return pd.DataFrame(inputs | {"labels": [written(list(each)) for each in sets]})

    yield write(frame(list).to_dict("records")), {}
    yield write(frame(list).to_parquet()), {}
    for kind in (lambda each: each[::-1] + each, tuple, set, np.array):
        yield frame(kind), {}
    for written in (list, np.array, set, tuple, json.dumps, lambda each: list(np.array(each))):
        yield write(frame(written).to_csv(index=False)), {}
    for separator in ("|", ", ", ";", "，", " ｜ "):
        yield write(frame(lambda each, by=separator: by.join(each) or "[]").to_csv(index=False)), MULTI
    yield write(frame(lambda each: "::".join(each) or "[]").to_csv(index=False)), {"label_separator": "::"}
    for no, yes in ((0, 1), (False, True), (0.0, 1.0), ("No", "YES")):
        table = pd.DataFrame(inputs | {name: [yes if name in each else no for each in sets] for name in names})
        yield write(table.to_csv(index=False)), {"label_columns": names}
        yield table, {"label_columns": names}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("reader", "options"), [(text, TextOptions), (tabular, TableOptions)])
def test_the_same_data_reads_alike_in_every_form(write, reader, options, seed):
    rng = random.Random(seed)
    names = rng.sample(["late", "very late", "007", "1.50", "NA", "退货", "it's", '5" disk', "🎉", "a/b", "c\\d"], 5)
    sets = [tuple(sorted(rng.sample(names, size))) for size in [5, 0, *rng.choices(range(4), k=28)]]
    texts = [f"text {number}, which is long; or is it?" for number in range(30)]
    table = {"size": [number + 0.5 for number in range(30)], "colour": rng.choices(["red", "blue"], k=30)}
    inputs = {"text": texts} if reader is text else table
    expected = (
        [(each, None) for each in texts]
        if reader is text
        else list(zip(map(str, table["size"]), table["colour"], strict=True))
    )

    first = None
    for source, flags in forms(inputs, sets, write):
        dataset = reader.read(source, options(**flags))
        first = first or saved(dataset)
        assert dataset.columns.multi_label
        again = reader.read(source, options(), saved(dataset))
        other = reader.read(source, options(**{} if flags == MULTI else flags), first)
        for found in (dataset, again, other):
            assert labels(found) == sets
            assert [each.inputs for each in found.examples] == expected
        assert [each.inputs for each in reader.stream(source, options(), saved(dataset))] == expected


def test_an_example_normalises_its_labels():
    for found in (TextExample("a", label=["y", "x", "y"]), TableExample({}, {"y", "x"})):
        assert (found.label, found.target, found.labels) == (("x", "y"), ("x", "y"), ["x", "y"])
    assert (TextExample("a", label=[]).label, TextExample("a", label=[]).labels) == ((), [])
    assert (TextExample("a", label="xy").target, TextExample("a", label="xy").labels) == ("xy", ["xy"])


@pytest.mark.parametrize(
    ("content", "options", "expected", "note"),
    [
        (records([["a"], ["b"]]), {}, ["a", "b"], "^$"),
        (records([["a", "a"], ["b"]]), {}, ["a", "b"], "^$"),
        (records([["a"], ["b"]]), MULTI, [("a",), ("b",)], "No row has several"),
        (records([["a"], [], ["b"]]), {}, ["a", "b"], "--multi-label keeps"),
        (records([["a"], [], ["b"]]), MULTI, [("a",), (), ("b",)], ""),
        ([*records([["a", "b"], None, []]), {"text": "c"}], {}, [("a", "b"), ()], r"left out.*: 2 \(lines 2, 4\)"),
        (records([[10, 2], [0], [0, 1]]), {}, [("10", "2"), ("0",), ("0", "1")], "^$"),
        (records([["a, b", "c"], ["a, b"], "a, b"]), {}, [("a, b", "c"), ("a, b",), ("a, b",)], "^$"),
        (records([["a", "b"], ["A"]]), {}, [("a", "b"), ("A",)], "^$"),
        (column("a|b", "", "[]", " b | a |"), MULTI, [("a", "b"), (), ("a", "b")], r"write \[\].*line 3"),
        (column("a|b", "a", "b"), {"single_label": True}, ["a|b", "a", "b"], "^$"),
        (column("['a', 'b']", "['a']", "[]"), {}, [("a", "b"), ("a",), ()], "^$"),
        (
            column("['a', 'b']", "['a']"),
            {"skipped_rules": ["cleaned labels", "joined labels"]},
            ["['a', 'b']", "['a']"],
            "^$",
        ),
        (column("['a', 'b']", "c"), {}, [("a", "b"), ("c",)], "^$"),
        (column("[0, 5]", "[6, 9]"), {}, ["[0, 5]", "[6, 9]"], "^$"),
        (column("[1, 2]", "[ 3 10]", "[2]"), MULTI, [("1", "2"), ("10", "3"), ("2",)], "^$"),
        (column("[ui]|[bug]", "[bug]", "(1)"), MULTI, [("[bug]", "[ui]"), ("[bug]",), ("(1)",)], "^$"),
        (column("a, b|c", "c"), {"label_separator": "|"}, [("a, b", "c"), ("c",)], "^$"),
        (column("a  b", "b"), {"label_separator": " "}, [("a", "b"), ("b",)], "^$"),
        (column("a/b", "b"), MULTI, [("a/b",), ("b",)], "--label-separator"),
        (hot("1,0,0", "0,1,0", ",,", "0,0,1"), HOT, ["a", "b", "c"], "left out: 1"),
        (hot("1.000e+00,0.000e+00,0", '0,"1,0",0'), HOT, ["a", "b"], ""),
        ('"__label__a one","x"\n"__label__b two","y"\n', {"header": "no"}, ["x", "y"], "Texts that hold __label__"),
        (hot("1,0,0", "0,1,0"), HOT | MULTI, [("a",), ("b",)], "without a 1.*'c'"),
        (hot("1,0,0", "0,1,0", "0,0,0"), {"label_columns": "2,3,4"}, [("a",), ("b",), ()], ""),
        (hot("1,0,0", "0,1,0", "0,0,1"), {"label_column": "c"}, ["0", "0", "1"], ""),
    ],
)
def test_readings(write, content, options, expected, note):
    dataset = read(write(content), **options)
    assert labels(dataset) == expected
    assert dataset.columns.multi_label == isinstance(expected[0], tuple)
    assert re.search(note, notes(dataset))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (column("a|b", "a,b"), MULTI, r"line 3: any of '\|', ','.*--label-separator"),
        (column("a", "[a, b]"), MULTI, "line 3: ',' would split"),
        (column("a", "other (a, b)"), MULTI, "line 3: ',' would split"),
        (column("['a']", "['a', 'b'"), MULTI, "line 3: labels must be a list"),
        (column("['a']", '["\\ud83d"]'), MULTI, "line 3: labels must be a list"),
        (column("", ""), MULTI, "'labels' is empty"),
        (column("[]", "[]"), MULTI, "at least two"),
        (column("a|a", "a", "[]"), MULTI, "a single class, 'a'"),
        (column(*(f"one more long sentence {n}, and its second half {n}" for n in range(9))), MULTI, "free text"),
        (records([["a", "b"], [[0, 4, "LOC"]]]), {}, "line 2: labels must be a list"),
        (records([["a", "b"], {"a": 1}]), {}, "line 2: labels must be a list"),
        (records([[1, 0, 1], [0, 1, 0]]), {}, "lists of 0 and 1"),
        (records([[1, 0], [0, 1]]), {}, "lists of 0 and 1"),
        (
            [{"text": "a b", "p": ["a", each], "q": [other, "d"]} for each, other in ("bc", "be", "fe")],
            {},
            "'q', 'p' could",
        ),
        (hot("1,0,0", "0,2,0"), HOT, "line 3: the label column 'b' must hold 0 or 1, not '2'"),
        (hot("1,0,0", "0,1,"), HOT, "line 3: the label column 'c' must hold 0 or 1, not an empty cell"),
        (hot("1,0,0", "1,0,0"), HOT, "at least two"),
        (hot("1,0,0", "0,1,0", "0,0,1"), {}, "could be the label.*--label-columns"),
        (hot("1,0,0"), {"label_columns": ("a", "2")}, "two different columns"),
        (hot("1,0,0"), {"label_columns": ("a", "d")}, "--label-columns 'd' is not a column"),
        (hot("1,0,0"), HOT | {"text_column": "a"}, "must name different columns"),
        ("", HOT | {"label_column": "a"}, "not both"),
        ("", HOT | {"label_separator": "|"}, "does not apply"),
        ("", {"label_separator": ""}, "must not be empty"),
        ("", {"format": "fasttext", "text_column": "a"}, "has no columns"),
        ("__label__a one\n__label__a__label__b two\n__label__b three\n", {}, "line 2: write each label as"),
    ],
)
def test_refusals(write, content, options, message):
    with pytest.raises(InputError, match=message):
        read(write(content), **options)


def test_the_limit_counts_labels_and_not_their_combinations(write, monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    assert len(read(write(column("a", "b", "a|b")), **MULTI).examples) == 3
    for content, options in ((column("a", "b|c"), MULTI), (hot("1,0,0", "0,1,1"), HOT)):
        with pytest.raises(InputError, match="over the limit of 2"):
            read(write(content), **options)


@pytest.mark.parametrize(
    ("others", "key", "options", "label"),
    [
        ({"id": [1, 2, 3, 4]}, "things", {}, "things"),
        ({"seen": [["x", "y"]] * 4}, "intents", {}, "intents"),
        ({"spans": [[[0, 1], [2, 3]]] * 4}, "things", {}, "things"),
        ({"label": list("xyxy")}, "tags", {}, "label"),
        ({"label": list("xyxy")}, "tags", MULTI, "tags"),
        ({"source": list("xyxy")}, "things", MULTI, "things"),
    ],
)
def test_the_label_column_is_found(others, key, options, label):
    assert read(pd.DataFrame({"text": TEXTS, key: SETS} | others), **options).columns.label == label


def test_classes_beside_lists_are_refused():
    frame = pd.DataFrame({"text": TEXTS, "kind": list("xyxy"), "tags": SETS})
    with pytest.raises(InputError, match="'tags', 'kind' could be the label"):
        read(frame)
    assert labels(read(frame, skipped_rules=["certain label column"])) == list("xyxy")


def test_joined_labels_without_a_header(write):
    content = as_csv([[each, "|".join(found) or "[]", "web"] for each, found in zip(TEXTS, SETS, strict=True)], "\t")
    assert labels(read(write(content), header="no", **MULTI)) == SETS


def test_hugging_face_class_ids_become_names(tmp_path):
    datasets = pytest.importorskip("datasets")
    kinds = datasets.Sequence(datasets.ClassLabel(names=["late", "broken"]))
    features = datasets.Features(text=datasets.Value("string"), labels=kinds)
    source = datasets.Dataset.from_dict({"text": TEXTS, "labels": [[0], [0, 1], [], [1]]}, features)
    source.to_parquet(tmp_path / "data")
    assert labels(read(source)) == labels(read(tmp_path / "data")) == SETS


@pytest.mark.parametrize(
    ("train", "options"),
    [(records([["a", "b"], ["c"]], "tags"), {}), (column("a;b", "c"), MULTI), (hot("1,1,0", "0,0,1"), HOT)],
)
@pytest.mark.parametrize(
    "dev",
    [
        records([["b", "a"], "c"]),
        column("a|b", "c", key="label"),
        column("['a', 'b']", "c"),
        "__label__a __label__b one\n__label__c two\n",
    ],
)
def test_a_dev_file_may_have_another_form(write, train, options, dev):
    like = saved(read(write(train), **options))
    assert labels(read(write(dev), like)) == labels(read(write(dev), like, **options)) == [("a", "b"), ("c",)]


def test_punctuation_inside_training_labels_splits_nothing(write):
    like = saved(read(records([["a, b", "c"], ["c"]])))
    assert labels(read(write(column("a, b", "c")), like)) == [("a, b",), ("c",)]
    assert labels(read(write(column("a, b|c")), like)) == [("a, b", "c")]


def test_a_single_label_model_refuses_several(write):
    like = saved(read(write(hot("1,0,0", "0,1,0", "0,0,1")), **HOT))
    assert labels(read(write(hot("0,1,0", "0,0,0")), like)) == ["b"]
    for content in (hot("1,1,0"), records([["a", "b"]]), "__label__a __label__b one\n"):
        with pytest.raises(
            InputError, match=r"line \d: the training data has one label an example, but this has 'a', 'b'"
        ):
            read(write(content), like)
    with pytest.raises(InputError, match="do not apply"):
        read(write(column("a|b")), like, **MULTI)
    with pytest.raises(InputError, match="'c' are missing"):
        read(write("text,a,b\none,1,0\n"), like)


def test_label_columns_are_placed_without_a_header_and_are_no_features(write):
    train = tabular.read(write("a,size,b,c,mass\n1,1.5,1,0,7\n0,2.5,0,1,8\n"), TableOptions(**HOT))
    like = saved(train)
    assert (like.numeric, like.categorical, like.label) == (["size", "mass"], [], None)
    assert tabular.read(write("0,3.5,1,1,9\n"), TableOptions(), like).examples == [
        TableExample({"size": "3.5", "mass": "9"}, ("b", "c"), Origin(1))
    ]
    for row in ("0,3.5,1,1,9\n", "3.5,9\n"):
        assert [found.inputs for found in tabular.stream(write(row), TableOptions(), like)] == [("3.5", "9")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--label-columns"),
        (HOT | {"drop_columns": "a"}, "each column once"),
        ({"format": "fasttext"}, "text recipe"),
    ],
)
def test_table_refusals(write, options, message):
    with pytest.raises(InputError, match=message):
        tabular.read(write("size,a,b,c\n1.5,1,0,0\n2.5,0,1,0\n3.5,0,0,1\n"), TableOptions(**options))


@pytest.mark.parametrize("layout", ["{labels} {text}", "{labels}\t{text}", "{text} {labels}", " {text}\t{labels} \r"])
def test_fasttext(write, layout):
    prefixed = [" ".join(f"__label__{label}" for label in each) for each in SETS]
    path = write("".join(layout.format(labels=a, text=b) + "\n" for a, b in zip(prefixed, TEXTS, strict=True)))
    dataset = read(path)
    assert [(found.text, found.label) for found in dataset.examples] == [
        (each, found) for each, found in zip(TEXTS, SETS, strict=True) if found
    ]
    assert notes(dataset) == "Rows without a label, left out: 1 (line 3)"
    assert read(path, saved(dataset)).examples == dataset.examples
    assert [found.text for found in text.stream(path, TextOptions(), saved(dataset))] == TEXTS


def test_fasttext_with_one_label_a_line(write):
    dataset = read(write("__label__1 one, two\n\n__label__2 three, four\n"))
    assert (labels(dataset), dataset.columns.multi_label) == (["1", "2"], False)
    assert labels(read(write("__label__2\tfive\n"), saved(dataset))) == ["2"]
    path = write("one\n\n__label__1 two\nthree\n")
    assert [found.text for found in text.stream(path, TextOptions(), saved(dataset))] == ["one", "", "two", "three"]
    assert list(text.stream(path, TextOptions(format="lines"), saved(dataset)))[2].text == "__label__1 two"
    with pytest.raises(InputError, match="text recipe"):
        NerOptions(format="fasttext")


@pytest.mark.parametrize("delimiter", ["\t", ",", ", "])
def test_prefixed_classes_lose_the_prefix_unless_the_model_has_it(write, delimiter):
    path = write("".join(f"__label__{'ab'[n % 2]}{delimiter}this is text {n}\n" for n in range(4)))
    dataset = read(path)
    assert labels(dataset) == labels(read(path, saved(dataset))) == ["a", "b"] * 2
    prefixed = read(path, skipped_rules=["fasttext labels"])
    assert labels(prefixed) == labels(read(path, saved(prefixed))) == ["__label__a", "__label__b"] * 2
