"""What a model of the user's own predicts, and its scores."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainers.backends.custom import IGNORED, LABELS
from trainers.backends.protocol import Backend
from trainers.data.examples import Origin
from trainers.engine.custom.collator import Collator
from trainers.engine.evaluation import Evaluation
from trainers.engine.model import finite_logits
from trainers.models.heads.crf import CRFParameters
from trainers.tasks.intervals import bootstrap_intervals
from trainers.tasks.scoring import Outcome
from trainers.utils.arrays import Array, Arrays, softmax
from trainers.utils.errors import InputError
from trainers.utils.libraries import hushed_libraries

_RESAMPLES = 200  # fewer than a recipe's, since the user's function may be slow

Score = Callable[[list[Array], list[Array]], Mapping[str, float]]


def accuracy(labels: list[Array], outputs: list[Array]) -> dict[str, float]:
    """Return the accuracy over all labels, whether an example has one, or one for each token."""
    chosen = [each.argmax(axis=-1) if each.dtype.kind == "f" and each.shape[-1:] > (1,) else each for each in outputs]
    if chosen[0].dtype.kind == "f" or chosen[0].shape != labels[0].shape:
        raise InputError(
            f"Accuracy needs a logit for each class, but an example has outputs of the shape {outputs[0].shape} "
            f"and labels of the shape {labels[0].shape}. Give a `score` of your own."
        )
    right = np.concatenate([np.ravel(gold == found) for gold, found in zip(labels, chosen, strict=True)])
    return {"accuracy": float(right.mean())}


@dataclass(frozen=True)
class Evaluator:
    collator: Collator
    score: Score
    crf_mask: str | None
    batch_size: int

    def outputs(self, backend: Backend, batch: Arrays) -> Arrays:
        """Return the model's outputs by name. The exported graph must give the same."""
        (logits,) = finite_logits(backend, batch)
        if self.crf_mask is None:
            return {"logits": logits}
        tags, marginals = CRFParameters.of(backend.weights("crf.")).decode(logits, batch[self.crf_mask])
        return {"logits": logits, "tags": tags, "marginals": marginals}

    def scores(self, backend: Backend, examples: Sequence[Any]) -> dict[str, float]:
        return self._scores(*self._predict(backend, examples))

    def evaluate(self, backend: Backend, examples: Sequence[Any]) -> Evaluation:
        labels, outputs = self._predict(backend, examples)
        scores = self._scores(labels, outputs)
        entry = {"examples": len(examples), **scores, "intervals": self._intervals(labels, outputs, scores)}
        outcomes = _outcomes(labels, outputs) if len(labels) == len(examples) else []
        return Evaluation(entry, outcomes, lambda index: (Origin(index), ""))

    def _predict(self, backend: Backend, examples: Sequence[Any]) -> tuple[list[Array], list[Array]]:
        """Return the labels and the outputs of each example that has a label to score."""
        labels, outputs = [], []
        for start in range(0, len(examples), self.batch_size):
            batch = self.collator.batch([examples[index] for index in range(len(examples))[start:][: self.batch_size]])
            predicted = self.outputs(backend, batch)["tags" if self.crf_mask else "logits"]
            counted = batch[LABELS] != IGNORED
            counted = counted & batch[self.crf_mask].astype(bool) if self.crf_mask else counted
            by_token = counted.ndim == 2 and predicted.shape[:2] == counted.shape
            for gold, found, kept in zip(batch[LABELS], predicted, counted, strict=True):
                if kept.any():
                    labels.append(gold[kept] if by_token else gold)
                    outputs.append(found[kept] if by_token else found)
        if not labels:
            raise InputError(f"There is nothing to score in {len(examples)} examples: every label is {IGNORED}.")
        return labels, outputs

    def _scores(self, labels: list[Array], outputs: list[Array]) -> dict[str, float]:
        scores = self.score(labels, outputs)
        if not isinstance(scores, Mapping) or not scores:
            raise InputError(f'`score` must return scores by name, such as {{"f1": 0.9}}, not {scores!r}.')
        return {name: float(value) for name, value in scores.items()}

    def _intervals(
        self, labels: list[Array], outputs: list[Array], whole: Mapping[str, float]
    ) -> dict[str, list[float]]:
        def scores_of(drawn: Array) -> dict[str, float]:
            try:
                scores = self._scores([labels[index] for index in drawn], [outputs[index] for index in drawn])
            except Exception:  # the user's own, as for a resample that lacks a class
                return {}
            return {name: value for name, value in scores.items() if math.isfinite(value)}

        with hushed_libraries(), redirect_stdout(None):
            rotated = scores_of(np.roll(np.arange(len(labels)), 1))
            # A score that looks up more of each example by its position cannot be resampled.
            sound = [name for name, value in whole.items() if np.isclose(rotated.get(name, np.nan), value)]
            intervals = bootstrap_intervals(scores_of, len(labels), resamples=_RESAMPLES) if sound else {}
            scores_of(np.arange(len(labels)))  # last, so that what `score` saves is of the real examples
        return {name: intervals[name] for name in sound if name in intervals}


def _outcomes(labels: list[Array], outputs: list[Array]) -> list[Outcome]:
    """Return each example's outcome, or an empty list unless the model gives an example one of several classes."""
    if labels[0].ndim or labels[0].dtype.kind != "i" or outputs[0].ndim != 1 or len(outputs[0]) < 2:
        return []
    return [
        Outcome({(str(logits.argmax()),): float(softmax(logits).max())}, {(str(label),)})
        for label, logits in zip(labels, outputs, strict=True)
    ]
