"""The training examples that lie nearest to an input. They are read from the run, since no export holds any."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainers.inference.exported import ExportedModel
from trainers.models.familiarity import MOST_REFERENCES, Neighbours
from trainers.runs.examples import load_examples
from trainers.runs.layout import RunLayout
from trainers.runs.manifest import read_json
from trainers.tasks.targets.target import Answer
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.sequences import batched

_SHOWN = 3
_CHUNK = 64  # inputs; their answers wait for each other


def with_nearest(
    model: ExportedModel, folder: Path, answered: Iterable[tuple[Any, Answer]]
) -> Iterator[tuple[Any, Answer]]:
    """Add "nearest" to each answer, if `folder` is a run that has kept labelled training examples."""
    run = RunLayout(folder)
    kept = load_examples(run.examples, model.task).references if run.examples.exists() else ()
    if not (references := [each for each in kept if each.target is not None]):
        yield from answered
        return
    if len(kept) == MOST_REFERENCES:
        say(f"note: The nearest examples are found among the {len(kept):,} training examples that a run keeps.")
    train = read_json(run.config).get("train")
    neighbours = Neighbours(_vectors(model, references), model.task.featurizer.compares_by_angle)
    vectors = neighbours.scaled(neighbours.references)
    for chunk in batched(answered, _CHUNK):
        own_vectors = neighbours.scaled(_vectors(model, [example for example, _ in chunk]))
        for (example, answer), vector in zip(chunk, own_vectors, strict=True):
            distances = np.linalg.norm(vectors - vector, axis=1)
            places = distances.argsort(kind="stable")[:_SHOWN]
            yield example, {**answer, "nearest": [_described(references[at], train, distances[at]) for at in places]}


def _vectors(model: ExportedModel, examples: Sequence[Any]) -> Array:
    return np.stack([vector for *_, vector in model.with_vectors(examples)])


def _described(example: Any, train: object, distance: float) -> dict[str, Any]:
    """Describe a training example. Its origin names a file only if `train`, the run's --train, has several."""
    place = {"file": example.origin.file or train, "line": example.origin.line or None}
    return {**place, "text": str(example), "label": example.label, "distance": round(float(distance), 4)}
