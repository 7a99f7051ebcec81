"""Columns of a table that give the label away. Each is tried alone, with a rule that is fast enough for all of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from trainers.data.by_column import cells_of, numbers_of, targets_of
from trainers.data.column import Column
from trainers.data.examples import Columns, TableExample
from trainers.data.tables.rows import texts_of
from trainers.tasks.featurizers.table_features import terms_of
from trainers.utils.arrays import Array

Examples = Sequence[TableExample]

LEAK_ERRORS = 0.1  # of those of always giving the commonest label
_FEWEST_ERRORS = 10  # of that guess; with fewer, a column can do as well by chance
_NEIGHBOURS = 2  # on each side of a number that fewer rows have
_CHARACTERS = 500  # that are read of a text


def likely_leaks(
    names: Iterable[str], columns: Columns, folds: Sequence[tuple[Examples, Examples]], most_wrong: float = 1.0
) -> dict[str, float]:
    """Return the columns that alone get nearly all held-out labels right, each with that fraction.

    A fold is some training examples and some held-out ones. A leak is wrong in at most `most_wrong` of those.
    """
    labels = [_numbered_labels(*fold) for fold in folds]
    count = sum(len(gold) for _, gold in labels)
    guess_errors = sum(np.sum(gold != np.bincount(learnt).argmax()) for learnt, gold in labels)
    if guess_errors < _FEWEST_ERRORS or any(learnt.max() >= len(learnt) / 2 for learnt, _ in labels):
        return {}
    leaks = {}
    for name in names:
        errors = 0
        for (train, held_out), (learnt, gold) in zip(folds, labels, strict=True):
            errors += np.sum(_answers(name, columns, train, learnt, held_out) != gold)
            if errors > min(LEAK_ERRORS * guess_errors, most_wrong * count):
                break
        else:
            leaks[name] = round(float(1 - errors / count), 4)
    return leaks


def as_numbers(examples: Examples, name: str, columns: Columns) -> Array:
    """Return a column of numbers or of dates as numbers, with NaN for a missing cell."""
    if name not in columns.dates:
        return numbers_of(examples, name)
    cells = cells_of(examples, name)
    return np.asarray(texts_of(cells).seconds()[cells.codes])


def _numbered_labels(train: Examples, held_out: Examples) -> tuple[Array, Array]:
    learnt, gold = targets_of(train), targets_of(held_out)
    number_of = {target: at for at, target in enumerate(learnt.values)}
    return learnt.codes, np.array([number_of.get(target, -1) for target in gold.values])[gold.codes]


def _answers(name: str, columns: Columns, train: Examples, labels: Array, held_out: Examples) -> Array:
    if name in columns.texts:
        return _by_best_term(cells_of(train, name), labels, cells_of(held_out, name), _terms)
    if name in columns.categorical:
        return _by_best_term(cells_of(train, name), labels, cells_of(held_out, name), lambda cell: [cell or ""])
    return _by_neighbours(as_numbers(train, name, columns), labels, as_numbers(held_out, name, columns))


def _by_neighbours(known: Array, labels: Array, asked: Array) -> Array:
    """Answer with the commonest label of the rows that have the number, or else the nearest numbers."""
    order = known.argsort()
    start, end = (known[order].searchsorted(asked, side) for side in ("left", "right"))
    more = np.where(end - start < _NEIGHBOURS, _NEIGHBOURS, 0)
    counts = np.zeros((len(known) + 1, int(labels.max()) + 1), np.int32)
    counts[np.arange(1, len(counts)), labels[order]] = 1
    counts.cumsum(axis=0, out=counts)
    return np.asarray((counts[(end + more).clip(max=len(known))] - counts[(start - more).clip(min=0)]).argmax(axis=1))


def _by_best_term(
    known: Column[str | None], labels: Array, asked: Column[str | None], terms: Callable[[str | None], Collection[str]]
) -> Array:
    """Answer by a decision list: of a cell's terms, the one that is surest of its commonest label decides."""
    counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for (cell, label), rows in Counter(zip(known, labels.tolist(), strict=True)).items():
        for term in terms(cell):
            counts[term][label] += rows
    rules = {term: (max(own.values()) / (own.total() + 2), own.most_common(1)[0][0]) for term, own in counts.items()}
    guess = 0.0, int(np.bincount(labels).argmax())
    answers = [max((rules.get(term, guess) for term in terms(cell)), default=guess)[1] for cell in asked.values]
    return np.asarray(np.array(answers)[asked.codes])


def _terms(text: str | None) -> Collection[str]:
    return terms_of(text[:_CHARACTERS]) if text else [""]
