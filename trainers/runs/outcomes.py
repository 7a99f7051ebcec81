"""What the model found in each held-out example, kept so that `export` can score other costs and rules later."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from trainers.data.column import Column
from trainers.data.examples import NerExample, Origin
from trainers.runs.manifest import DamagedError
from trainers.storage import files
from trainers.tasks.registry import reader_of
from trainers.tasks.scoring import Outcome
from trainers.tasks.task import Task
from trainers.utils.arrays import Array, Arrays

_SUREST, _OF_EACH_LABEL = 200, 4


class SplitOutcomes(NamedTuple):
    outcomes: Sequence[Outcome]
    examples: Sequence[Any]  # as loaded, None for those of a classifier that a report is not likely to quote
    clusters: Array
    overlap: Array


def save_outcomes(path: Path, splits: Mapping[str, SplitOutcomes], labels: Sequence[str]) -> None:
    """`labels` are those of the outcomes' scores."""
    arrays = {f"{name}.{key}": each for name, split in splits.items() for key, each in _arrays(split, labels).items()}
    files.replace_file(path, save(arrays))


def load_outcomes(path: Path, task: Task) -> dict[str, SplitOutcomes]:
    """The outcomes lack their confidence, and their classes have the score 0."""
    try:
        arrays = load_file(path)
    except SafetensorError as error:
        raise DamagedError(f"{path} is damaged: {error}. Delete it to export without new scores.") from None
    names = dict.fromkeys(key.partition(".")[0] for key in arrays)
    return {name: _split(arrays, name, task) for name in names}


def _arrays(split: SplitOutcomes, labels: Sequence[str]) -> Arrays:
    # A label's own score is in `scores`. Without it, most examples have the same items as many others.
    items = Column.of(
        (
            tuple(sorted(each.gold, key=repr)),
            tuple((item, score * (len(item) > 1)) for item, score in each.found.items()),
        )
        for each in split.outcomes
    )
    scores = np.array([() if each.scores is None else each.scores for each in split.outcomes])
    if isinstance(split.examples[0], NerExample):  # rules need every text
        quoted = dict(enumerate(split.examples))
    else:
        is_gold = np.array([[(label,) in gold for label in labels] for gold, _ in items.values])[items.codes]
        quoted = {at: split.examples[at] for at in _likeliest_mistakes(scores, is_gold)}
    examples = [(at, each.origin.file, each.to_json()) for at, each in quoted.items()]
    text = json.dumps({"items": items.values, "examples": examples})
    arrays = {"scores": scores, "codes": items.codes, "json": np.frombuffer(text.encode(), np.uint8)}
    return {**arrays, "clusters": np.ascontiguousarray(split.clusters), "overlap": np.ascontiguousarray(split.overlap)}


def _likeliest_mistakes(scores: Array, is_gold: Array) -> list[int]:
    """Return the surest mistakes, and for each label the examples that are first to become false alarms or misses."""
    chosen = set(np.argsort(-np.where(is_gold, 0, scores).max(axis=1), kind="stable")[:_SUREST].tolist())
    for own, has_label in zip(scores.T, is_gold.T, strict=True):
        order = np.argsort(-own, kind="stable")
        chosen.update(order[~has_label[order]][:_OF_EACH_LABEL].tolist())
        chosen.update(order[has_label[order]][-_OF_EACH_LABEL:].tolist())
    return sorted(chosen)


def _split(arrays: Arrays, name: str, task: Task) -> SplitOutcomes:
    saved, example_class = json.loads(arrays[f"{name}.json"].tobytes()), reader_of(task).example_class
    kinds = [
        Outcome({tuple(item): score for item, score in found}, set(map(tuple, gold))) for gold, found in saved["items"]
    ]
    rows = zip(arrays[f"{name}.codes"].tolist(), arrays[f"{name}.scores"], strict=True)
    outcomes = [kinds[code]._replace(scores=scores if len(scores) else None) for code, scores in rows]
    examples: list[Any] = [None] * len(outcomes)
    for at, file, each in saved["examples"]:
        examples[at] = replace(example_class.from_json(each), origin=Origin(each["line"], file))
    return SplitOutcomes(outcomes, examples, arrays[f"{name}.clusters"], arrays[f"{name}.overlap"])
