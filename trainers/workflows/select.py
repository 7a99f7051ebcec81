"""Which inputs of a pool are most worth labelling."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import regex

from trainers.inference.exported import ExportedModel
from trainers.models.familiarity import Familiarity, Neighbours
from trainers.runs.examples import Examples, load_examples
from trainers.runs.folder import RunFolder
from trainers.runs.saved_model import SavedModel
from trainers.tasks.targets.target import Answer
from trainers.utils.arrays import Array, unit_length
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError

_FAR = 0.02  # a familiarity below which an input is taken to be out of scope
_CANDIDATES = 8  # for each input that is chosen
_NOT_WORDS = regex.compile(r"[\W_]+")


def select(model: ExportedModel, pool: Iterable[Any], count: int) -> list[tuple[Any, Answer]]:
    """The most useful first."""
    kept = _kept_examples(model)
    examples, duplicates = _distinct(pool, [*kept.references, *kept.examples])
    if not examples:
        raise InputError("--input has nothing that the model was not trained on. Give unlabelled inputs.")
    uncertainty, vectors = _measured(model, examples)
    familiarity = _familiarity(model, kept, vectors).of_vectors(vectors)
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


def _distinct(pool: Iterable[Any], known: Sequence[Any]) -> tuple[list[Any], int]:
    """Texts that differ only in case, spacing or punctuation are one. Also counts those that are left out."""

    def key(example: Any) -> object:
        if hasattr(example, "cells"):
            return example.inputs
        return _NOT_WORDS.sub(" ", str(example)).strip().casefold() or str(example).strip()

    seen, examples, left_out = {"", *map(key, known)}, [], 0
    for example in pool:
        if (own := key(example)) in seen:
            left_out += 1
        else:
            seen.add(own)
            examples.append(example)
    return examples, left_out


def _measured(model: ExportedModel, examples: Sequence[Any]) -> tuple[Array, Array]:
    uncertainty, vectors = zip(*(each[2:] for each in model.with_vectors(examples)), strict=True)
    return np.array(uncertainty), np.stack(vectors)


def _familiarity(model: ExportedModel, kept: Examples, pool_vectors: Array) -> Familiarity:
    """As an export that abstains has it. Where the run held nothing out, the pool is all that it has not seen."""
    references, held_out = kept.references or kept.examples, []
    if kept.scored and kept.references:  # the dev set of an earlier release may repeat training inputs
        held_out = _distinct(kept.examples, references)[0]
    saved = SavedModel.load(RunFolder(model.folder.parent).best)
    vectors = saved.architecture.head.prototypes(saved.weights)
    neighbours = Neighbours(
        _measured(model, references)[1] if vectors is None else vectors,
        by_angle=model.task.featurizer.compares_by_angle,
    )
    if distances := (kept.out_of_fold or {}).get("distance"):
        return Familiarity.fit(neighbours, np.array(distances))
    return Familiarity.fit(
        neighbours, neighbours.distances(_measured(model, held_out)[1] if held_out else pool_vectors)
    )


def _diverse(worth: Array, vectors: Array, count: int) -> Array:
    """One by one, the input with the most worth times distance from those that are chosen."""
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
