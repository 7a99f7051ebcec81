"""What a backend's present weights give, in fp32."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainers.backends.protocol import Backend
from trainers.engine.loop import Diverged
from trainers.models.architecture import Architecture
from trainers.models.heads.head import HEAD_PREFIXES
from trainers.tasks.scoring import Outcome
from trainers.utils.arrays import Array, Arrays


class Evaluation(NamedTuple):
    scores: dict[str, Any]  # the split's entry in metrics.json
    outcomes: Sequence[Outcome]  # one for each example, or none where the model's answers are not known
    describe: Callable[[int], tuple[int, str]]  # an example's line and its input, by its index


def framework_outputs(architecture: Architecture, backend: Backend) -> Callable[[Arrays], Arrays]:
    weights = backend.weights(HEAD_PREFIXES)
    return lambda batch: architecture.head.decode(finite_logits(backend, batch), batch, weights)


def finite_logits(backend: Backend, batch: Arrays) -> Array:
    logits = backend.logits(batch)
    if not np.isfinite(logits).all():
        raise Diverged("The model's outputs are not finite. Try a lower --lr.")
    return logits
