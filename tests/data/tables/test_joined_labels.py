"""Labels that are joined in one cell are told by their structure."""

import re
import shlex

import pytest

from trainers.config.reading import TextOptions
from trainers.data import text
from trainers.utils.errors import InputError

SETS = [("billing",), ("broken",), ("late",), ("billing", "late"), ("broken", "late"), ("billing", "broken", "late")]


def read(cells, like=None, **options):
    rows = [{"text": f"some words {n}", "label": cell} for n, cell in enumerate(list(cells) * 2)]
    return text.read(rows, TextOptions(**options), like)


def labels(cells, like=None, **options):
    return [each.label for each in read(cells, like, **options).examples][: len(cells)]


@pytest.mark.parametrize(
    "separator", ["#", "|", " | ", "||", ",", ", ", ";", "+", "/", " & ", "、", "，", "~", "^", "\\"]
)
def test_certain_joins_are_split_in_this_file_and_in_later_ones(separator):
    cells = [separator.join(each) for each in SETS]
    assert labels(cells) == SETS
    assert labels(cells[3:4], read(cells).columns) == SETS[3:4]
    assert labels(cells, single_label=True) == labels(cells, skipped_rules=["joined labels"]) == cells


@pytest.mark.parametrize("form", ["[{}]", "{{{}}}", "【{}】", "<{}>"])
@pytest.mark.parametrize("separator", [", ", ",", " ", "|"])
def test_lists_without_quotes(form, separator):
    cells = [form.format(separator.join(each)) for each in [*SETS, ()]]
    assert labels(cells) == [*SETS, ()]
    assert labels(cells[:1], read(cells).columns) == SETS[:1]


def test_the_tags_of_stack_overflow():
    assert labels(["<java>", "<c#><java>", "unlabeled"])[:2] == [("java",), ("c#", "java")]


def test_the_lists_that_r_writes():
    assert labels(["billing", 'c("billing", "late")', "character(0)"]) == [("billing",), ("billing", "late"), ()]


@pytest.mark.parametrize(
    "classes",
    [
        ["card", "loan", "card_loan"],
        ["card", "loan", "home", "card_loan", "home_loan", "card loan fee"],
        ["positive", "negative", "very positive", "very negative"],
        ["alarm/set", "alarm/query", "timer/set", "timer/query"],
        ["Animal", "Animal > Cat", "Animal > Dog", "Plant > Tree"],
        ["World", "Sci/Tech", "Food & Drink"],
        ["1", "1.5", "2", "2.5", "5"],
        ["1-2", "2-3", "3-4"],
        ["[0, 5]", "[5, 10]"],
        ["[spam]", "[ham]"],
        ["C", "C++", "C#"],
    ],
)
def test_classes_that_need_no_flag(classes):
    assert labels(classes) == classes


@pytest.mark.parametrize(
    ("sets", "separator"),
    [
        *((SETS, separator) for separator in (" ", "_", "-", " and ", "和")),
        ([("late",), ("lost",), ("sign-up",), ("late", "lost"), ("late", "sign-up")], " - "),
        ([("late",), ("lost",), ("fraud", "late")], "|"),
        ([("0",), ("1",), ("2",), ("3",), ("0", "1"), ("2", "3")], ","),
        ([("insult",), ("rude",), ("toxic",), ("insult", "toxic"), ("rude", "toxic")], " "),
        ([("broken",), ("late",), ("broken", "dirty", "late")], ";"),
        (SETS[:1] + SETS[2:4], "|"),
        ([("a", "b"), ("b", "c"), ("a", "c")], "#"),
        ([("billing",), ("late",), ("billing", "urgent"), ("late", "urgent")], ";"),
    ],
)
def test_a_doubt_names_a_flag_for_each_reading(sets, separator):
    cells = [separator.join(each) for each in sets]
    with pytest.raises(InputError, match="--single-label") as refusal:
        read(cells)
    [advised] = shlex.split(re.search("--label-separator (.*) to split", str(refusal.value))[1])
    assert labels(cells, label_separator=advised) == labels(cells, multi_label=True) == sets
    assert labels(cells, single_label=True) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["0,1,0", "1,0,1"],
        ["0 1", "1 0", "1 1"],
        ["[0. 1. 0.]", "[1. 0. 0.]"],
        ["1|0|0", "0|0|1", "unlabeled"],
        [[0.2, 0.8], [0.9, 0.1]],
    ],
)
@pytest.mark.parametrize("multi_label", [False, True])
def test_rows_of_0_and_1_are_refused(cells, multi_label):
    with pytest.raises(InputError, match="lists of 0 and 1") as refusal:
        read(cells, multi_label=multi_label)
    assert "--" not in str(refusal.value)


def test_genotypes_are_classes_by_the_flag_that_is_advised():
    with pytest.raises(InputError, match="--single-label"):
        read(cells := ["0/0", "0/1", "1/1"])
    assert labels(cells, single_label=True) == cells


def test_two_separators_name_neither():
    with pytest.raises(InputError, match="Join them all alike") as refusal:
        read(["a", "b", "c", "a;b", "b,c", "a;c"])
    assert "--label-separator" not in str(refusal.value)


def test_rows_that_all_have_the_same_labels_are_refused():
    with pytest.raises(InputError, match="every row has the same labels"):
        read(["a|b", "b|a"], multi_label=True)
