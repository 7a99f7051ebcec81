"""What is held out shares no input and no group with anything that was learnt from."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recipes import ner, tabular, text
from trainers.data.dev_set import with_dev
from trainers.data.examples import Columns, Dataset, Origin, TextExample
from trainers.data.groups import groups_of
from trainers.data.overlap import Hashes, Learnt, input_hashes
from trainers.data.splits import Splits, count_labels
from trainers.runs.learnt import save_learnt
from trainers.utils.errors import InputError
from trainers.workflows.settings import hold_out

# A text's number, how it is spelt, its label, and its customer if it has one.
ROWS = st.lists(
    st.tuples(st.integers(0, 60), st.booleans(), st.integers(0, 3), st.none() | st.integers(0, 30)),
    min_size=1,
    max_size=70,
)
CHOICES = st.sampled_from([{}, {"dev_fraction": 0.3}, {"folds": 3}, {"folds": 2, "dev_fraction": 0.2}])


def dataset_of(rows):
    examples = [
        TextExample(
            f"TEXT  {number}" if shouted else f"text {number}",
            label=str(label),
            origin=Origin(line, kept={"customer": "" if customer is None else f"c{customer}"}),
        )
        for line, (number, shouted, label, customer) in enumerate(rows, 1)
    ]
    return Dataset("file", "csv", examples)


def marks(examples):
    """The texts' numbers and the customers."""
    return {mark for each in examples for mark in (each.text.split()[1], each.origin.kept["customer"]) if mark}


@pytest.mark.slow
@given(st.lists(st.tuples(ROWS, st.none() | ROWS, CHOICES), min_size=1, max_size=3), st.booleans(), st.integers(0, 5))
def test_down_a_chain_of_runs_nothing_that_is_held_out_was_learnt_from(runs, use_folds, seed):
    rows, learnt, earlier = [], set(), []
    for more, dev_rows, choice in runs:
        rows = [*rows, *more]
        config = text.Config(train="file", group_column="customer", seed=seed, **choice)
        files = {"train": dataset_of(rows)} | ({"dev": dataset_of(dev_rows)} if dev_rows else {})
        try:
            splits = with_dev(Splits(files, use_folds="if needed" if use_folds else "never"), config, earlier)
        except InputError as error:
            assert "--folds" in str(error)
            continue
        train = splits.train.examples
        for fold in range(splits.folds):
            rest, held_out = ([train[at] for at in places] for places in splits.fold(fold))
            assert held_out and not marks(held_out) & (marks(rest) | learnt)
        learnt |= marks(train)
        if splits.dev_is_learnt:
            assert all(marks([each]) & learnt for each in splits.by_name["dev"].examples)
        elif "dev" in splits.by_name:
            assert splits.by_name["dev"].examples and not marks(splits.by_name["dev"].examples) & learnt
        # Only a copy of what is learnt may be missing from both sides.
        kept = {each.origin.line for each in splits.training_file.examples}
        assert all(marks([each]) & learnt for each in files["train"].examples if each.origin.line not in kept)
        assert count_labels(splits.train).keys() == count_labels(files["train"]).keys()
        earlier = [splits.learnt]


def split(recipe, earlier=(), **settings):
    config = recipe.Config.of(settings | ({"learner": "network"} if recipe is tabular else {}))  # trees draw no dev set
    return with_dev(recipe.read(config), config, earlier)


def sides(splits):
    return splits.train.examples, splits.by_name["dev"].examples


def table(count, **columns):
    random = np.random.default_rng(0)
    rows = [{"x": round(random.random(), 9), "label": "ab"[random.integers(2)]} for _ in range(count)]
    return [{name: value(at) for name, value in columns.items()} | row for at, row in enumerate(rows)]


def test_equal_rows_stay_on_one_side_however_their_numbers_are_written():
    rows = [{**row, "x": f"{row['x']}{zeros}"} for zeros in ("", "0", "00") for row in table(400)]
    train, dev = ({float(each.cells["x"]) for each in side} for side in sides(split(tabular, train=rows)))
    assert (len(train), len(dev)) == (360, 40) and not train & dev


def test_rows_of_a_few_small_categories_must_recur_and_are_split_one_by_one():
    random = np.random.default_rng(0)
    rows = [{name: random.choice(list("pqr")) for name in ("u", "v", "w", "label")} for _ in range(1500)]
    first = split(tabular, train=rows[:1200], test=rows[1200:])
    assert len(first.by_name["dev"].examples) == 120
    assert not first.overlap("dev").any() and not first.overlap("test").any()

    # The very rows that an earlier model learnt from still stay out, in whatever order they now come.
    grown = split(tabular, [first.learnt], train=rows[::-1])
    before, now = (Counter((each.inputs, each.label) for each in run.train.examples) for run in (first, grown))
    assert before <= now and len(grown.by_name["dev"].examples) == 150


@pytest.mark.parametrize(
    ("name", "values", "is_group"),
    [
        ("customer_id", 200, True),
        ("PatientID", 12, True),
        ("用户编号", 200, True),
        ("device_id", 200, True),
        ("customer", 200, True),
        ("store_id", 12, False),
        ("store_id", 30, False),
        ("body_mass_index", 200, False),
        ("paid", 200, False),
    ],
)
def test_an_id_that_repeats_is_a_group_and_no_feature_but_a_category_stays_one(name, values, is_group):
    rows = table(1200, **{name: lambda at: 100 + at % values})
    splits = split(tabular, train=rows, dev_fraction=0.1)
    train, dev = ({rows[each.origin.line - 1][name] for each in side} for side in sides(splits))
    assert (not train & dev, name not in splits.train.examples[0].cells) == (is_group, is_group)


def test_the_group_column_overrides_the_guess():
    rows = table(1200, customer_id=lambda at: f"c{at // 6}", region=lambda at: f"r{at % 10}")
    assert split(tabular, train=rows).hashes["train"].groups.keys() == {"customer_id"}
    assert split(tabular, train=rows, group_column="region").hashes["train"].groups.keys() == {"region"}
    without = split(tabular, train=rows, group_column="none")
    assert not without.hashes["train"].groups and "customer_id" in without.train.columns.categorical
    for flags in ({"drop_columns": "customer_id"}, {"categorical_columns": "customer_id"}):
        assert split(tabular, train=rows, **flags).hashes["train"].groups.keys() == {"customer_id"}


def test_of_two_ids_that_would_join_all_rows_the_persons_makes_the_groups():
    rows = table(1200, product_id=lambda at: f"p{at * 7 % 101}", user_id=lambda at: f"u{at // 6}")
    splits = split(tabular, train=rows)
    assert splits.hashes["train"].groups.keys() == {"user_id"} and len(splits.by_name["dev"].examples) == 120


def test_the_label_under_an_ids_name_and_each_files_own_numbering_are_no_groups(tmp_path):
    for part in "ab":
        lines = [f"{at},{part} text of number {at},{at % 40},intent{at % 40 if at else 1}\n" for at in range(200)]
        (tmp_path / f"{part}.csv").write_text("id,text,intent_id,label\n" + "".join(lines))
    assert not split(text, train=tmp_path).hashes["train"].groups


def sentence(document, at):
    return [(f"Name{document}", "B-PER"), (f"said{at}", "O")]


def conll(start):
    lines = (
        [start] + ["".join(f"{word} {tag}\n" for word, tag in sentence(document, at)) for at in range(5)]
        for document in range(20)
    )
    return "\n".join(line for document in lines for line in document)


def records(key):
    rows = (
        {"tokens": words, "tags": tags, key: document}
        for at in range(5)  # so a document's sentences do not follow each other
        for document in range(20)
        for words, tags in [zip(*sentence(document, at), strict=True)]
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


DOCUMENTS = {
    "a.conll": conll("-DOCSTART- O\n"),
    "with_a_shared_sentence.conll": conll("-DOCSTART- O\n\nThanks O\n"),
    "a.jsonl": records("doc_id"),
    "b.jsonl": records("documentId"),
    "a.csv": "doc_id,sentence_id,word,tag\n"
    + "".join(f"{d},{at},{word},{tag}\n" for d in range(20) for at in range(5) for word, tag in sentence(d, at)),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_stays_on_one_side(name, tmp_path):
    (tmp_path / name).write_text(DOCUMENTS[name])
    train, dev = (
        {each.text.split()[0] for each in side} for side in sides(split(ner, train=tmp_path / name, few_shot="no"))
    )
    assert len(dev) == 2 and not train & dev
    train, dev = sides(split(ner, train=tmp_path / name, group_column="none", few_shot="no"))
    assert {each.text.split()[0] for each in dev} & {each.text.split()[0] for each in train}


def test_one_document_mark_at_the_top_of_a_file_does_not_stop_the_split(tmp_path):
    (tmp_path / "a.conll").write_text("-DOCSTART- O\n\n" + conll(""))
    assert len(split(ner, train=tmp_path / "a.conll", few_shot="no").by_name["dev"].examples) == 10


def test_a_file_that_has_grown_keeps_its_dev_set_and_adds_a_tenth_of_what_is_new():
    rows = table(1200)
    first = split(tabular, train=rows[:1000])
    before, now = (
        set(map(str, run.by_name["dev"].examples)) for run in (first, split(tabular, [first.learnt], train=rows))
    )
    assert before < now and (len(before), len(now)) == (100, 120)


def test_after_a_model_with_a_part_of_a_record_only_its_dev_set_is_held_out_of_the_same_data():
    rows, columns = table(3000), Columns(numeric=["x"])
    first = split(tabular, train=rows[:1500])
    train, dev = sides(first)
    partly = Learnt(input_hashes(train[::10], columns), first.learnt.dev, is_complete=False)
    assert sides(split(tabular, [partly], train=rows))[1] == dev
    assert len(sides(split(tabular, [partly], train=rows[1500:]))[1]) == 150
    unknown = split(tabular, [Learnt(is_complete=False)], train=rows)
    assert (list(unknown.by_name), unknown.folds) == (["train"], 0)


def test_folds_stand_in_where_they_are_cheap_and_dev_would_be_small_or_lack_a_class():
    rare = [{**row, "label": "fraud" if at < 3 else "ok"} for at, row in enumerate(table(3000))]
    for rows in (rare, table(500)):
        splits = split(tabular, train=rows)
        assert (splits.folds, list(splits.by_name)) == (3, ["train"])
    assert count_labels(split(tabular, train=rare, dev_fraction=0.1).by_name["dev"])["fraud"] == 1


@pytest.mark.parametrize(("count", "picks"), [(980, False), (1000, True)])
def test_a_small_dev_set_does_not_pick_the_weights(count, picks):
    rows = [{"text": f"a text of number {at}", "label": "ab"[at % 2]} for at in range(count)]
    assert split(text, train=rows).dev_picks_weights == picks


def test_a_copy_of_what_an_earlier_dev_set_had_may_have_been_learnt():
    rows = table(1500)
    dev = Hashes.of_training_file(tabular.read(tabular.Config(train=rows[:200])).train)
    splits = split(tabular, [Learnt(dev=dev.distinct(), is_complete=False)], train=rows + rows[:100])
    held_out = [splits.train.examples[at] for at in splits.in_folds()] or splits.by_name["dev"].examples
    assert {each.origin.line for each in held_out} == set(range(101, 201))


def test_a_new_file_of_a_few_small_categories_is_not_taken_for_the_learnt_one():
    random = np.random.default_rng(0)
    rows = [{name: random.choice(list("pqr")) for name in ("u", "v", "label")} for _ in range(2400)]
    splits = split(tabular, [split(tabular, train=rows[:1200]).learnt], train=rows[1200:])
    assert len(splits.by_name["dev"].examples) == 120 and not splits.overlap("dev").any()


def test_a_given_file_is_resampled_by_the_groups_that_train_is_split_by():
    rows = table(1600, product_id=lambda at: f"p{at * 7 % 101}", user_id=lambda at: f"u{at // 4}")
    splits = split(tabular, train=rows[:1200], dev=rows[1200:])
    assert len(set(splits.clusters("dev"))) == 100 and splits.dev_picks_weights


def test_an_earlier_models_groups_stay_groups(tmp_path):
    rows = table(1500, shop=lambda at: f"s{at % 100 if at < 1400 else at}")
    first = split(tabular, train=rows[:1000], group_column="shop")
    save_learnt(tmp_path / "learnt.safetensors", first.learnt)
    config = tabular.Config(train=rows, init_from=str(tmp_path), dev_fraction=0.1)
    dev = hold_out(tabular.read(config), config).by_name["dev"].examples
    assert dev and not {rows[each.origin.line - 1]["shop"] for each in dev} & set(groups_of(first.train.examples))


@pytest.mark.parametrize(("rows_of_a_user", "held_out"), [(1, 300), (7, 294), (100, 2000)])
def test_folds_hold_out_a_limited_sample_of_whole_groups_and_all_learn_from_the_rest(rows_of_a_user, held_out):
    config = tabular.Config(train=table(2100, user_id=lambda at: f"u{at // rows_of_a_user}"))
    splits = with_dev(replace(tabular.read(config), use_folds="always", folds_as_dev=5, most_in_folds=300), config)
    assert (splits.folds, len(splits.in_folds())) == (5, held_out)
    assert (splits.fold_of.reshape(-1, rows_of_a_user) == splits.fold_of[::rows_of_a_user, None]).all()
    assert all(len(rest) + len(held) == 2100 and len(held) for rest, held in map(splits.fold, range(5)))
