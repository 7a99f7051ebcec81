"""Chooses the inputs of a pool that are most worth labelling."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from trainers.inference.exported import ExportedModel
from trainers.models.familiarity import Familiarity, Neighbours
from trainers.runs.examples import Examples, load_examples
from trainers.runs.folder import RunFolder
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.featurizer import Featurizer
from trainers.tasks.targets.target import Answer
from trainers.utils.arrays import Array, unit_length
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError

_FAR = 0.02  # a familiarity below which an input is taken to be out of scope
_CANDIDATES = 8  # for each input that is chosen


def select(model: ExportedModel, pool: Iterable[Any], count: int) -> list[tuple[Any, Answer]]:
    """Return `count` inputs with the model's answers, the most useful first."""
    kept = _kept_examples(model)
    examples, duplicates = _distinct(model.task.featurizer, pool, [*kept.references, *kept.examples])
    if not examples:
        raise InputError("--input has nothing that the model was not trained on. Give unlabelled inputs.")
    uncertainty, vectors = _uncertainty_and_vectors(model, examples)
    familiarity = _fit_familiarity(model, kept, vectors).of_vectors(vectors)
    near = np.flatnonzero(familiarity >= _FAR)
    # An input that is unsure only for being strange teaches little.
    worth = uncertainty[near] * np.sqrt(familiarity[near])
    chosen = [examples[at] for at in near[_diverse(worth, vectors[near], count)]]
    say(
        f"Chose {len(chosen):,} of {len(examples) + duplicates:,} inputs. Passed over {duplicates:,} that are empty, "
        f"appear twice or are labelled already, and {len(examples) - len(near):,} that are far from the training data."
    )
    if len(chosen) < count:
        warn(f"Only {len(chosen):,} are left to choose from, fewer than --count {count}.")
    return list(model.answered(chosen))


def _kept_examples(model: ExportedModel) -> Examples:
    path = RunFolder(model.folder.parent).examples
    if not path.exists():
        raise InputError(f"select compares the pool with the run's examples, and {path} is missing. Give a whole run.")
    return load_examples(path, model.task)


def _distinct(featurizer: Featurizer, pool: Iterable[Any], known: Sequence[Any]) -> tuple[list[Any], int]:
    """Return the examples that are not empty, known or repeated, and the number of the others."""
    key = featurizer.duplicate_key
    seen, examples, left_out = {"", *map(key, known)}, [], 0
    for example in pool:
        if (own := key(example)) in seen:
            left_out += 1
        else:
            seen.add(own)
            examples.append(example)
    return examples, left_out


def _uncertainty_and_vectors(model: ExportedModel, examples: Sequence[Any]) -> tuple[Array, Array]:
    uncertainty, vectors = zip(*(each[2:] for each in model.with_vectors(examples)), strict=True)
    return np.array(uncertainty), np.stack(vectors)


def _fit_familiarity(model: ExportedModel, kept: Examples, pool_vectors: Array) -> Familiarity:
    """Fit familiarity as an export that abstains does. If the run held nothing out, the pool stands in."""
    references, held_out = kept.references or kept.examples, []
    if kept.scored and kept.references:  # a dev set may repeat training inputs
        held_out = _distinct(model.task.featurizer, kept.examples, references)[0]
    saved = SavedModel.load(RunFolder(model.folder.parent).best)
    vectors = saved.architecture.head.prototypes(saved.weights)
    neighbours = Neighbours(
        _uncertainty_and_vectors(model, references)[1] if vectors is None else vectors,
        by_angle=model.task.featurizer.compares_by_angle,
    )
    if distances := (kept.out_of_fold or {}).get("distance"):
        return Familiarity.fit(neighbours, np.array(distances))
    return Familiarity.fit(
        neighbours, neighbours.distances(_uncertainty_and_vectors(model, held_out)[1] if held_out else pool_vectors)
    )


def _diverse(worth: Array, vectors: Array, count: int) -> Array:
    """Choose indices one by one, each with the highest worth times distance from those already chosen."""
    candidates = np.argsort(-worth, kind="stable")[: _CANDIDATES * count]
    if not len(candidates):
        return candidates
    directions, worth = unit_length(vectors[candidates] - vectors.mean(axis=0)), worth[candidates] + 1e-9
    novelty, chosen = np.ones(len(candidates)), []
    for _ in range(min(count, len(candidates))):
        chosen.append(int((worth * novelty).argmax()))
        novelty = np.minimum(novelty, (1 - directions @ directions[chosen[-1]]).clip(min=0))
        novelty[chosen[-1]] = -1
    return candidates[chosen]
