import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recipes import ner, tabular, text
from trainers.data import ner as ner_reader
from trainers.data import tabular as table_reader
from trainers.data import text as text_reader
from trainers.data.dev_set import with_dev
from trainers.data.examples import Origin, TextExample
from trainers.data.folds import assign_folds, held_out
from trainers.data.groups import groups_of
from trainers.data.loading import load_splits
from trainers.utils.errors import InputError


def examples_of(labels, groups=None):
    origins = [Origin(1, kept={"group": str(group)}) for group in groups] if groups else [Origin()] * len(labels)
    return [TextExample("", label=str(label), origin=each) for label, each in zip(labels, origins, strict=True)]


@given(st.lists(st.integers(0, 4), min_size=5, max_size=80), st.integers(2, 5), st.integers(0, 3))
def test_each_label_and_the_whole_are_dealt_out_evenly(labels, folds, seed):
    assigned = assign_folds(examples_of(labels), np.arange(len(labels)), folds, seed)
    assert len(set(assigned)) == folds
    for label in set(labels):
        assert np.ptp(np.bincount(assigned[np.equal(labels, label)], minlength=folds)) <= 1


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=2, max_size=80), st.integers(0, 3))
def test_no_group_is_split_and_no_part_is_empty(pairs, seed):
    labels, groups = zip(*pairs, strict=True)
    examples, count = examples_of(labels, groups), len(set(groups))
    folds, dev = assign_folds(examples, np.array(groups), 3, seed), held_out(examples, np.array(groups), 0.1, seed)
    assert len(set(zip(groups, folds, strict=True))) == count
    assert len(set(zip(groups, dev, strict=True))) == count
    assert len(set(folds)) == min(3, count)
    assert count == 1 or 0 < dev.sum() < len(groups)


def test_many_groups_give_the_fraction_of_each_label():
    random = np.random.default_rng(0)
    groups = random.integers(300, size=3000)
    labels = (groups % 5 == 0).astype(int)
    dev = held_out(examples_of(labels, groups.tolist()), groups, 0.1, 0)
    for label, count in Counter(labels[dev]).items():
        assert count == pytest.approx(0.1 * (labels == label).sum(), rel=0.15)


RECORDS = {
    "text": (text, text_reader, lambda at: {"text": f"a text of number {at}", "kind": "ab"[at % 2]}),
    "table": (tabular, table_reader, lambda at: {"size": at * 1.5, "kind": "ab"[at % 2]}),
    "spans": (ner, ner_reader, lambda at: {"text": f"Oslo wins {at}", "spans": [[0, 4, "LOC"]]}),
    "tags": (ner, ner_reader, lambda at: {"tokens": ["Oslo", str(at)], "tags": ["B-LOC", "O"]}),
}


@pytest.mark.parametrize("kind", RECORDS)
def test_the_group_column_is_read_for_each_example_and_is_no_input_or_label(kind, tmp_path):
    recipe, reader, record = RECORDS[kind]
    for part in range(2):  # arrays on one line, so that no line's number can stand for a record
        records = [{**record(at), "customer": f"c{at // 4}"} for at in range(40 * part, 40 * part + 40)]
        (tmp_path / f"{part}.json").write_text(json.dumps(records))
    config = recipe.Config(train=tmp_path, group_column="Customer")
    splits = with_dev(load_splits(config, reader.read, None), config)
    train, dev = (Counter(groups_of(splits.by_name[name].examples)) for name in ("train", "dev"))
    assert (len(train), len(dev), set((train + dev).values())) == (18, 2, {4})
    assert "customer" not in (splits.train.columns.label, *splits.train.columns.categorical)


def test_a_group_column_that_is_not_there_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,label,client\nhello there,a,1\ngood bye,b,2\n")
    with pytest.raises(InputError, match=r"--group-column 'clint' is not a column.*Did you mean client"):
        text.read(text.Config(train=tmp_path / "a.csv", group_column="clint"))
    config = text.Config(train=tmp_path / "a.csv", group_column="client", folds=3)
    with pytest.raises(InputError, match="--folds 3 needs at least as many groups"):
        with_dev(text.read(config), config)
    with pytest.raises(InputError, match="--group-column needs named columns or keys"):
        load_splits(ner.Config(train=ner.SAMPLE, group_column="1"), ner_reader.read, None)
