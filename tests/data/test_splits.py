from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from trainers.data.dev_set import with_test
from trainers.data.examples import Dataset, NerExample, Origin, Relation, Span, TextExample
from trainers.data.splits import Splits, count_labels, with_labels_of


def dataset(sizes):
    labels = [str(label) for label, size in enumerate(sizes) for _ in range(size)]
    return Dataset(
        "file", "csv", [TextExample(str(line), label=label, origin=Origin(line)) for line, label in enumerate(labels)]
    )


def hold_out(whole, fraction, seed):
    return with_test(Splits({"train": whole}), fraction, seed).by_name.values()


@given(
    sizes=st.lists(st.integers(1, 60), min_size=2, max_size=8), fraction=st.floats(0.01, 0.9), seed=st.integers(0, 9)
)
def test_holding_out_loses_no_example_and_leaves_train_every_label(sizes, fraction, seed):
    whole = dataset(sizes)
    rest, held = hold_out(whole, fraction, seed)
    assert Counter([*rest.examples, *held.examples]) == Counter(whole.examples)
    assert count_labels(rest).keys() == count_labels(whole).keys()
    assert len(held.examples) == min(max(1, round(fraction * sum(sizes))), sum(sizes) - len(sizes))


def test_each_label_is_held_out_in_proportion_and_the_seed_picks_the_examples():
    whole = dataset([200, 50, 10, 1])
    first, again, other = (list(hold_out(whole, 0.1, seed))[1] for seed in (0, 0, 1))
    assert count_labels(first) == count_labels(other) == {"0": 20, "1": 5, "2": 1}
    assert first == again != other


def test_a_relation_is_spelt_like_an_earlier_model_together_with_its_ends():
    def example(person, company, relation):
        spans = Span(0, 3, person), Span(7, 12, company)
        return NerExample("Ada of Orion", spans, relations=(Relation(*spans, relation),))

    known = ["Person", "Company", "Works for"]
    splits = Splits({"train": Dataset("file", "jsonl", [example("person", "company", "works_for")])})
    assert with_labels_of(splits, known).train.examples == [example(*known)]
