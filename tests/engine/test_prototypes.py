import numpy as np
import pytest

from trainers.engine.prototypes import Labelled, fit_prototypes
from trainers.utils.arrays import unit_length

CLASSES, WIDTH = 12, 96
NO_LABELS = Labelled(np.zeros((0, WIDTH), np.float32), np.zeros((0, CLASSES), bool))


def around(centres, noise, random):
    return unit_length(centres + noise * random.normal(size=centres.shape) / WIDTH**0.5).astype(np.float32)


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def centres(random):
    """Pairs of classes lie close together, as real ones do."""
    return around(np.repeat(unit_length(random.normal(size=(CLASSES // 2, WIDTH))), 2, axis=0), 0.5, random)


def accuracy(prototypes, centres):
    labels = np.arange(2400) % CLASSES
    texts = around(centres[labels], 1, np.random.default_rng(9))
    return np.mean(prototypes.probabilities(texts).argmax(axis=1) == labels)


@pytest.mark.parametrize("out_of_scope", [0, 25])
def test_a_pool_mends_inexact_names_also_if_a_fifth_of_it_has_other_topics(out_of_scope, centres, random):
    names = Labelled(around(centres, 1.2, random), np.eye(CLASSES, dtype=bool))
    topics = np.concatenate([centres, unit_length(random.normal(size=centres.shape))])
    pool = around(np.repeat(topics, np.repeat([100, out_of_scope], CLASSES), axis=0), 1, random)
    alone, with_pool = (accuracy(fit_prototypes(names, NO_LABELS, each), centres) for each in (pool[:0], pool))
    assert with_pool > alone + 0.03


def test_labels_correct_two_names_that_are_swapped(centres, random):
    names = Labelled(around(centres[[1, 0, *range(2, CLASSES)]], 0.5, random), np.eye(CLASSES, dtype=bool))
    labels = np.arange(5 * CLASSES) % CLASSES
    labelled = Labelled(around(centres[labels], 1, random), labels[:, None] == np.arange(CLASSES))
    pool = around(np.repeat(centres, 100, axis=0), 1, random)
    assert accuracy(fit_prototypes(names, NO_LABELS, pool), centres) < 0.85
    assert accuracy(fit_prototypes(names, labelled, pool), centres) > 0.95
