"""The training of a custom model, and the fingerprint of its data."""

import hashlib
import inspect
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from optim.groups import group_by_prefix, holds
from optim.settings import OptimizerSettings
from trainers.backends.custom import LABELS, CustomBackend, CustomModel
from trainers.backends.placement import Placement, open_custom, place_custom
from trainers.backends.protocol import SAMPLE_WEIGHTS, Backend
from trainers.config.trainer import Config
from trainers.config.training import ComputeOptions
from trainers.engine.custom.evaluator import Evaluator
from trainers.engine.evaluation import Evaluation
from trainers.engine.loop import Callback
from trainers.engine.training import Monitor, TrainingPlan, TrainingResult, train
from trainers.models.heads.crf import CRF_WEIGHTS
from trainers.runs.checkpoints import Progress
from trainers.utils.errors import InputError


@dataclass(frozen=True)
class CustomExperiment:
    model: CustomModel
    config: Config
    splits: Mapping[str, Sequence[Any]]
    evaluator: Evaluator
    rates: Mapping[str, float]
    callbacks: Sequence[Callback]

    def check(self) -> None:
        for name, examples in self.splits.items():
            by_position = hasattr(examples, "__getitem__") and not hasattr(examples, "keys")
            if not by_position or isinstance(examples, str) or not hasattr(examples, "__len__"):
                raise InputError(f"`{name}` must be a list or a dataset of examples, not a loader, table or mapping.")
            if not len(examples):
                raise InputError(f"`{name}` has no examples.")
            self.model.check(self.evaluator.collator.batch([examples[0]]), self.evaluator.crf_mask)
        if self.config.patience and "dev" not in self.splits:
            raise InputError("`patience` watches the dev score. Give `dev`.")

    def placement(self) -> Placement:
        return place_custom(self.config.device_settings(), self.config.precision, self.model)

    def open_backend(self, options: ComputeOptions) -> tuple[CustomBackend, dict[str, str]]:
        """Return a backend around the model, and fingerprints of all that a resume must find unchanged."""
        backend = open_custom(self.placement(), self.model, options)
        shapes = backend.trainable_shapes()
        if not shapes:
            raise InputError("The model has no parameter that can be trained.")
        for prefix, rate in self.rates.items():
            is_rate = isinstance(rate, numbers.Real) and 0 <= float(rate) < math.inf
            if not is_rate or not any(holds(prefix, name) for name in shapes):
                parts = ", ".join(dict.fromkeys(name.partition(".")[0] for name in shapes))
                raise InputError(
                    f"`rates` must give numbers to parts of the model ({parts}), not {rate!r} to {prefix!r}."
                )
        if self.evaluator.crf_mask and backend.weights("crf.").keys() != set(CRF_WEIGHTS):
            raise InputError("`crf_mask` needs a part `crf` with transitions, start_transitions and end_transitions.")
        if self.evaluator.crf_mask and (self.model.loss or not self.model.takes_labels):  # no other loss gets the mask
            raise InputError("With `crf_mask` the model must take `labels` and return its CRF's loss. Give no `loss`.")
        self._trial_run(backend)
        described = {"model's shape": sorted(shapes.items()), "choice of rates": sorted(self.rates.items())}
        fingerprints = {name: hashlib.sha256(repr(each).encode()).hexdigest() for name, each in described.items()}
        return backend, fingerprints | {f"{name} data": fingerprint(each) for name, each in self.splits.items()}

    def fit(self, backend: Backend, monitor: Monitor) -> TrainingResult:
        plan = TrainingPlan(
            rows=self.splits["train"],
            collate=self.evaluator.collator.batch,
            groups=group_by_prefix(backend.trainable_shapes(), self.rates, self.config.lr, self.config.weight_decay),
            settings=self.config.training_settings(),
            callbacks=self.callbacks,
            score_dev=self._score_dev if "dev" in self.splits else None,
        )
        return train(plan, backend, monitor)

    def score(self, backend: Backend) -> dict[str, Evaluation]:
        return {name: self.evaluator.evaluate(backend, each) for name, each in self.splits.items() if name != "train"}

    def _score_dev(self, backend: Backend, progress: Progress) -> dict[str, float]:
        """Return the main process's scores, so that all workers keep the same weights and stop together."""
        scores = self.evaluator.scores(backend, self.splits["dev"])
        agreed = backend.workers.broadcast(np.array([*scores.values()]))
        return dict(zip(scores, agreed.tolist(), strict=True))

    def _trial_run(self, backend: CustomBackend) -> None:
        """Try the loss and the score once, so that they fail before training starts or a folder is overwritten."""

        def compute_loss(count: int) -> None:
            batch = self.evaluator.collator.batch([examples[index] for index in range(min(count, len(examples)))])
            backend.compute_gradients([{**batch, SAMPLE_WEIGHTS: np.ones(len(batch[LABELS]), np.float32)}], random)

        examples, size = self.splits["train"], self.config.batch_size
        weights, random = backend.weights(), np.random.default_rng(0)
        backend.prepare(OptimizerSettings("none"), group_by_prefix(backend.trainable_shapes(), {}, 0, 0))
        compute_loss(min(size, 2))
        try:
            if len(examples) % size == 1:
                compute_loss(1)
        except ValueError as error:
            raise InputError(
                f"The last batch has one example, which the model refuses: {error}. Change batch_size."
            ) from None
        finally:
            backend.load_weights(weights)  # batch norms have learnt from it
        for name in ("dev", "test"):
            if name in self.splits:
                self.evaluator.scores(backend, self.splits[name])  # all of it, since a score may need every class


def fingerprint(examples: Sequence[Any]) -> str:
    """Return a hash of a list's contents, or of a dataset's length, since a dataset may augment as it is read."""
    digest = hashlib.sha256(str(len(examples)).encode())
    for part in _parts(examples, {}) if isinstance(examples, list | tuple) else ():
        digest.update(part + b"\0")
    return digest.hexdigest()


def _parts(value: Any, known: dict[int, tuple[Any, bytes]], depth: int = 2) -> Iterator[bytes]:
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        yield from (part for each in value for part in _parts(each, known, depth))
    elif isinstance(value, str | bytes | int | float | Enum):
        yield ascii(value).encode()
    elif hasattr(type(value), "tolist"):
        yield ascii(value.tolist()).encode()
    elif depth:  # an example and its entities, but not all that they may lead to
        for held in (getattr(value, name, None) for name in _arguments(value.__class__)):
            if id(held) not in known:  # the examples may share a whole vocabulary
                known[id(held)] = held, hashlib.sha256(b"\0".join(_parts(held, known, depth - 1))).digest()
            yield known[id(held)][1]


@cache
def _arguments(kind: type) -> list[str]:
    """Return the names of the class's arguments. An object's other attributes may change as it is used."""
    try:
        return list(inspect.signature(kind).parameters)
    except ValueError:
        return []
