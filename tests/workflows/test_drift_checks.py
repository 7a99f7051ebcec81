"""The test that every check for drift takes."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from trainers.tasks.column_summary import ColumnSummary
from trainers.workflows.drift_checks import Check, findings, rise, size_and_p_value


@pytest.mark.parametrize("counts", [[[300, 200], [270, 230]], [[100, 150, 250, 500], [70, 80, 120, 230]]])
def test_the_p_value_of_large_counts_is_near_pearsons(counts):
    expected = chi2_contingency(counts, correction=False).pvalue
    assert size_and_p_value(*np.array(counts))[1] == pytest.approx(expected, rel=0.35)


def test_a_small_baseline_raises_no_more_false_alarms_than_a_large_one():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        before = ColumnSummary.of_numbers(random.integers(10, 99, 20).astype(float))
        now = ColumnSummary.of_numbers(random.integers(10, 99, 2000).astype(float), like=before)
        alarms += bool(findings([Check("column", "", np.array([before.counts, now.counts]))]))
    assert alarms <= 10


@pytest.mark.parametrize(
    ("counts", "is_found"),
    [([[50_000, 50_000], [53_000, 47_000]], False), ([[5, 5], [8, 2]], False), ([[500, 500], [700, 300]], True)],
)
def test_a_change_must_be_both_large_and_beyond_chance(counts, is_found):
    assert bool(findings([Check("labels", "", np.array(counts))])) == is_found


@pytest.mark.parametrize(("unsure", "is_found"), [(0, False), (200, True)])
def test_only_a_rise_of_unsure_answers_counts(unsure, is_found):
    assert bool(findings([rise("confidence", "", 0.2, np.arange(500) < unsure, (1000, 500))])) == is_found


def test_a_value_that_most_rows_have_gets_a_bin_of_its_own():
    before = ColumnSummary.of_numbers(np.r_[np.zeros(90), np.full(10, 7.0), np.nan])
    assert (before.missing, before.counts) == (1, [0, 90, 0, 10])
    assert ColumnSummary.of_numbers(np.array([-1, 0, 0.5, 7, 8]), like=before).counts == [1, 1, 1, 2]


def test_another_unit_shows_in_a_column_that_is_nearly_always_zero():
    random = np.random.default_rng(0)
    numbers = random.normal(2000, 300, (2, 1000)) * (random.random((2, 1000)) < 0.04)
    before = ColumnSummary.of_numbers(numbers[0])
    same, scaled = (ColumnSummary.of_numbers(factor * numbers[1], like=before) for factor in (1, 2.54))
    found = [
        findings([Check("column", "", np.array([before.nonzero.counts, each.nonzero.counts]))])
        for each in (same, scaled)
    ]
    assert list(map(len, found)) == [0, 1]


def test_no_quantile_is_one_persons_value():
    salaries = np.random.default_rng(0).uniform(2e4, 9e4, 19).round(2)
    quantiles = ColumnSummary.of_numbers(np.repeat(salaries, 9)).quantiles
    assert len(quantiles) == 10 and all(each % 1000 == 0 for each in quantiles)
