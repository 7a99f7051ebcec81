"""The probability from which each of several labels applies, chosen on held-out examples."""

import numpy as np

from trainers.utils.arrays import Array, log_odds, sigmoid

_THRESHOLDS = np.linspace(-5, 3, 81)  # the candidates, as log-odds
_PRIOR_EXAMPLES = 10  # with so many positives in dev, a label's own best threshold and the common one count alike


def choose_thresholds(probabilities: Array, gold: Array) -> Array:
    """Return each label's threshold. The rarer a label is, the nearer it stays to the best common threshold.

    Both arguments are `[examples, labels]`.
    """
    logits, positives = log_odds(probabilities), gold.sum(axis=0)
    f1 = np.array([_f1_by_label(logits >= candidate, gold) for candidate in _THRESHOLDS])
    common = _best_threshold(f1.mean(axis=1), nearest=0)
    own = np.array([_best_threshold(each, nearest=common) for each in f1.T])
    return sigmoid(common + (own - common) * positives / (positives + _PRIOR_EXAMPLES))


def _f1_by_label(found: Array, gold: Array) -> Array:
    return 2 * (found & gold).sum(axis=0) / np.maximum(found.sum(axis=0) + gold.sum(axis=0), 1)


def _best_threshold(scores: Array, nearest: float) -> float:
    tied = _THRESHOLDS[scores == scores.max()]
    return float(tied[np.abs(tied - nearest).argmin()])
