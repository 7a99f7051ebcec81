"""What an explanation accounts for: the log-odds of the answer's labels.

A probability near 1 hardly moves when one of two causes is taken away. Its log-odds do.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trainers.tasks.targets.target import Answer
from trainers.utils.arrays import Array, Arrays, log_odds, log_sum_exp

Explanation = list[dict[str, Any]]
RunRows = Callable[[Sequence[Arrays]], Sequence[Arrays]]  # returns the model's outputs for each row, in order
DECIMALS = 4  # of a weight; runtimes differ in the later ones
_LEAST = 1e-30  # runtimes differ in the probability that they round to 0


class LogOdds:
    """Asks the model about the labels of one answer. An answer without a label is explained by its likeliest one."""

    def __init__(self, answer: Answer, run: RunRows) -> None:
        scores = answer["scores"]
        self._run, self._is_one_class = run, "label" in answer
        self._labels = [answer["label"]] if self._is_one_class else answer["labels"] or [max(scores, key=scores.get)]
        self._indices = list(map(list(scores).index, self._labels))

    def logits(self, rows: Sequence[Arrays]) -> Array:
        """Return `[rows, all labels]`, on the scale on which the windows of a long text are averaged."""
        probabilities = np.array([output["probabilities"] for output in self._run(rows)], np.float64)
        return np.log(probabilities.clip(min=_LEAST)) if self._is_one_class else log_odds(probabilities)

    def of(self, logits: Array) -> Array:
        """Return `[rows, explained labels]`. The other classes are summed, since `1 - p` is 0 for a sure answer."""
        own = logits[:, self._indices]
        if not self._is_one_class:
            return own
        return own - log_sum_exp(np.delete(logits, self._indices, axis=1), axis=1)[:, None]

    def explanation(self, parts: Iterable[tuple[Mapping[str, Any], Array]]) -> Explanation:
        """Return an entry for each part of the input and each explained label, with the largest in size first."""
        entries = [
            {**part, **({} if self._is_one_class else {"label": label}), "weight": round(weight, DECIMALS) + 0.0}
            for part, weights in parts
            for label, weight in zip(self._labels, weights.tolist(), strict=True)
        ]
        return sorted(entries, key=lambda entry: -abs(entry["weight"]))
