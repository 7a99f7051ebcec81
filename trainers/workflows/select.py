"""Chooses the inputs of a pool to label next: those that teach most, and a random sample to score on."""

import math
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from trainers.config.run import SamplingConfig
from trainers.data.overlap import input_hashes
from trainers.data.provenance import model_labelled
from trainers.inference.exported import ExportedModel
from trainers.models.familiarity import Familiarity, Neighbours
from trainers.runs.examples import Examples, load_examples
from trainers.runs.folder import RunFolder
from trainers.runs.saved_model import SavedModel
from trainers.tasks.abstention import confidences_and_hits, examples_needed
from trainers.tasks.featurizers.featurizer import Featurizer
from trainers.tasks.scoring import predict_outcomes
from trainers.tasks.targets.target import Answer
from trainers.utils import seeds
from trainers.utils.arrays import Array, unit_length
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError

_FAR = 0.02  # a familiarity below which an input is taken to be out of scope
# One input in so many, by its hash, is kept for the random draws. Or a later draw would lack the hard inputs that
# earlier rounds have taken.
_RESERVED = 3
_CANDIDATES, _CHOSEN_AT_ONCE = 4000, 1000  # they bound the memory
_ALIKE = 0.4  # the cosine from which one input's label says something of another


class Selected(NamedTuple):
    example: Any
    answer: Answer
    is_random: bool


def select(model: ExportedModel, pool: Iterable[Any], config: SamplingConfig) -> list[Selected]:
    """Return the inputs with the model's answers: the most useful first, and the random ones last."""
    kept = _kept_examples(model)
    with_labels = [each for each in (*kept.references, *kept.examples) if each.target is not None]
    labelled = list(compress(with_labels, ~model_labelled(with_labels)))  # a model's label is worth a person's check
    examples, duplicates = _distinct(model.task.featurizer, pool, labelled)
    if not examples:
        raise InputError("--input has nothing that the model was not trained on. Give unlabelled inputs.")
    if config.target_precision:
        say(_labels_needed(model, kept, config.target_precision))
    count = min(config.count, len(examples))
    is_reserved = input_hashes(examples, model.task.columns) % _RESERVED == 0
    shuffled = seeds.generator(config.seed, "select").permutation(len(examples))
    drawn = shuffled[np.argsort(~is_reserved[shuffled], kind="stable")][: round(config.random_share * count)]
    if labelled and not is_reserved[drawn].all():
        warn("The pool has few inputs left for random draws. After earlier rounds, these may be a little too easy.")

    chosen, far = _chosen(model, kept, examples, drawn, is_reserved, count - len(drawn))
    total = len(chosen) + len(drawn)
    say(
        f"Chose {total:,} of {len(examples) + duplicates:,} inputs, {len(drawn):,} of them at random. Passed over "
        f"{duplicates:,} that are empty, appear twice or are labelled already"
        + (f", and {far:,} that are far from the training data." if len(drawn) < count else ".")
    )
    if total < config.count:
        warn(f"Only {total:,} are left to choose from, fewer than --count {config.count}.")
    answered = model.answered([examples[at] for at in (*chosen, *drawn)])
    return [Selected(*each, is_random=at >= len(chosen)) for at, each in enumerate(answered)]


def _chosen(
    model: ExportedModel, kept: Examples, examples: Sequence[Any], drawn: Array, is_reserved: Array, count: int
) -> tuple[list[int], int]:
    """Return the places of the most useful inputs, and how many were too far to choose. Reserved ones come last."""
    if not count:
        return [], 0
    uncertainty, vectors = _uncertainty_and_vectors(model, examples)
    is_near = _fit_familiarity(model, kept, vectors).of_vectors(vectors) >= _FAR
    directions, chosen = unit_length(vectors - vectors.mean(axis=0)), list[int]()
    for part in (~is_reserved, is_reserved):
        places = np.setdiff1d(np.flatnonzero(part & is_near), drawn)
        chosen += _most_useful(places, uncertainty, directions, count - len(chosen))
    return chosen, len(np.setdiff1d(np.flatnonzero(~is_near), drawn))


def _labels_needed(model: ExportedModel, kept: Examples, target: float) -> str:
    """Say how many more labels of a random sample it takes to show the target precision."""
    examples, confidences, right = _held_out_answers(model, kept)
    precision = f"a precision of {target:g}"
    if not len(right):
        least = examples_needed(target, np.ones(1), np.ones(1, bool))
        return (
            f"The run has no held-out labels. To show {precision} takes at least {least:,} that are drawn at random, "
            "and that only if all answers are right. With the first of them, select can tell more."
        )
    if (needed := examples_needed(target, confidences, right)) is None:
        return (
            f"On the {examples:,} held-out labels, no threshold gives {precision}. More labels alone cannot show it: "
            "the model must learn more first."
        )
    if (more := math.ceil(needed * examples / len(right)) - examples) <= 0:
        return f"The {examples:,} held-out labels should be enough to show {precision}."
    return (
        f"To show {precision}, hold out about {more:,} more labels that are drawn at random, beside these "
        f"{examples:,}. That is an estimate, so take some more. "
        "--random-share 1 draws only such labels."
    )


def _held_out_answers(model: ExportedModel, kept: Examples) -> tuple[int, Array, Array]:
    """Return how many held-out examples people labelled, each answer's confidence, and whether it is right."""
    if kept.model_labelled or not (kept.out_of_fold or kept.scored):
        return 0, np.zeros(0), np.zeros(0, bool)
    if saved := kept.out_of_fold:
        return len(saved["right"]), np.array(saved["confidence"]), np.array(saved["right"], bool)
    outcomes = predict_outcomes(model.task, model.task.sample(kept.examples), model.outputs)
    return len(outcomes), *confidences_and_hits(outcomes, model.task.targets)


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


def _most_useful(places: Array, uncertainty: Array, directions: Array, count: int) -> list[int]:
    """Choose up to `count` of the places, in batches, each from the least sure of those that are left."""
    left, chosen = places[np.argsort(-uncertainty[places], kind="stable")], list[int]()
    while size := min(count - len(chosen), len(left), _CHOSEN_AT_ONCE):
        candidates = left[:_CANDIDATES]
        batch = _covering(uncertainty[candidates], directions[candidates], size)
        chosen += candidates[batch].tolist()
        left = np.delete(left, batch)
    return chosen


def _covering(uncertainty: Array, directions: Array, count: int) -> list[int]:
    """Choose unsure inputs that are like many other unsure ones, and unlike each other, by greedy facility location."""
    likeness = (directions @ directions.T - _ALIKE).clip(min=0)
    covered, gains = np.zeros(len(directions)), uncertainty @ likeness
    chosen: list[int] = []
    for _ in range(count):
        worth = uncertainty * gains
        worth[chosen] = -np.inf
        chosen.append(int(worth.argmax()))
        closer = np.flatnonzero(likeness[chosen[-1]] > covered)
        before, after = covered[closer, None], likeness[chosen[-1], closer, None]
        gains -= uncertainty[closer] @ (likeness[closer].clip(before, after) - before)
        covered[closer] = after[:, 0]
    return chosen
