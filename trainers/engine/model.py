"""A model that is open on a backend, and what its present weights give, in fp32."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trainers.backends.placement import Placement, open_for_inference, reference_framework
from trainers.backends.protocol import InferenceBackend
from trainers.engine.loop import Diverged
from trainers.models.architecture import Architecture
from trainers.models.familiarity import MOST_REFERENCES, Neighbours, group_means
from trainers.models.heads.head import HEAD_PREFIXES
from trainers.runs.examples import reference_examples
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.featurizer import Encoded, rows_of
from trainers.tasks.prediction import Forward, mean_outputs
from trainers.tasks.summary import as_centres
from trainers.tasks.task import Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.sequences import evenly

_MOST_REVEALED_CELLS = 2_000_000  # with thousands of features, more references would be slow and large


@dataclass(frozen=True)
class Model:
    """Make a new one whenever the backend's weights have changed."""

    task: Task
    architecture: Architecture
    backend: InferenceBackend

    @classmethod
    def open(cls, saved: SavedModel, framework: str = "torch", device: str = "cpu") -> "Model":
        """Open a saved model on the preferred framework, or on the other one if only that can run it."""
        placement = Placement(reference_framework(saved.architecture, framework), device)
        backend = open_for_inference(placement, saved.architecture)
        backend.load_weights(saved.weights)
        return cls(saved.task, saved.architecture, backend)

    @cached_property
    def head_weights(self) -> Arrays:
        return self.backend.weights(HEAD_PREFIXES)

    def outputs(self, batch: Arrays) -> Arrays:
        """Return what the exported graph gives for the batch."""
        return self.architecture.decode(finite_logits(self.backend, batch), batch, self.head_weights)

    def outputs_before_calibration(self, batch: Arrays) -> Arrays:
        outputs: dict[str, Array] = {}
        for head, logits in zip(self.architecture.heads, finite_logits(self.backend, batch), strict=True):
            outputs |= head.outputs_before_calibration(logits, batch, self.head_weights)
        return outputs

    def mean_vectors(self, encoded: Sequence[Encoded]) -> Array:
        """Return each example's vector, as a mean over its windows. The first head must pool."""
        return mean_outputs(self.task, encoded, self.backend.vectors)

    def neighbours(self, references: Sequence[Any]) -> Neighbours:
        """Return the vectors that tell what is familiar: the head's prototypes, or else those of the examples."""
        if (prototypes := self.architecture.head.prototypes(self.head_weights)) is not None:
            return Neighbours(prototypes, by_angle=True)
        windows = [Encoded([row]) for row in evenly(rows_of(self.task.encode(references)), MOST_REFERENCES)]
        vectors = self.mean_vectors(windows).astype(np.float32)
        if self.architecture.encoder.reveals_input:  # the references go into the export
            vectors = group_means(np.asarray(evenly(list(vectors), _MOST_REVEALED_CELLS // vectors.shape[1] + 1)))
        return Neighbours(vectors, by_angle=self.task.featurizer.compares_by_angle)

    def distances_from(self, train: Sequence[Any]) -> Forward:
        """Return a function that gives how far a batch's rows lie from the training examples, if the head pools.

        `distance` is for abstaining, and `centre_distance` for the summary of a model of texts.
        """
        if not self.architecture.head.pools:
            return lambda batch: {}
        neighbours = self.neighbours(reference_examples(train))
        measures = {"distance": neighbours}
        if neighbours.by_angle:
            measures["centre_distance"] = as_centres(neighbours, self.architecture.head, self.head_weights)

        def distances(batch: Arrays) -> Arrays:
            vectors = self.backend.vectors(batch)
            return {name: each.distances(vectors)[:, None] for name, each in measures.items()}

        return distances


def finite_logits(backend: InferenceBackend, batch: Arrays) -> list[Array]:
    logits = backend.logits(batch)
    if not all(np.isfinite(each).all() for each in logits):
        raise Diverged("The model's outputs are not finite. Try a lower --lr.")
    return logits
