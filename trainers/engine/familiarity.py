"""The vectors that a backend's present weights give, and how far they lie from the training examples'."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainers.backends.protocol import Backend
from trainers.models.architecture import Architecture
from trainers.models.familiarity import MOST_REFERENCES, Neighbours, group_means
from trainers.models.heads.head import HEAD_PREFIXES
from trainers.tasks.running import mean_outputs
from trainers.tasks.task import Encoded, Task, rows_of
from trainers.utils.arrays import Array
from trainers.utils.sampling import evenly


def mean_vectors(task: Task, encoded: Sequence[Encoded], backend: Backend) -> Array:
    """Each example's, over its windows."""
    return mean_outputs(task, encoded, backend.vectors)


def neighbours_of(task: Task, architecture: Architecture, references: Sequence[Any], backend: Backend) -> Neighbours:
    """The head's prototypes, or else the vector of each example, and of each window of a long text."""
    if (prototypes := architecture.head.prototypes(backend.weights(HEAD_PREFIXES))) is not None:
        return Neighbours(prototypes, by_angle=True)
    windows = [Encoded([row]) for row in evenly(rows_of(task.encode(references)), MOST_REFERENCES)]
    vectors = mean_vectors(task, windows, backend).astype(np.float32)
    if architecture.encoder.reveals_input:  # the references go into the export
        vectors = group_means(vectors)
    return Neighbours(vectors, by_angle=task.tokenizer is not None)
