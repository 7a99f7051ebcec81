"""Examples kept with a run, so that it can be exported and checked later without its data files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from trainers.data.by_column import in_order, labels_of
from trainers.data.examples import Origin
from trainers.data.provenance import LABELLED_BY_MODEL
from trainers.data.splits import Splits
from trainers.models.familiarity import MOST_REFERENCES
from trainers.runs.manifest import read_versioned
from trainers.runs.migrations import FORMAT_VERSION
from trainers.runs.saved_model import SavedModel
from trainers.storage import files
from trainers.tasks.registry import reader_of
from trainers.tasks.task import Task
from trainers.utils import seeds
from trainers.utils.sequences import sampled, take

_MOST_INPUTS = 1000
_DEV, _TRAIN = "the dev set", "saved training inputs"


@dataclass(frozen=True)
class Examples:
    name: str
    examples: Sequence[Any]
    scored: bool  # False for training examples, whose labels the model has seen
    references: Sequence[Any] = ()  # training examples, which tell what is familiar
    # Where folds stood in for dev: each answer's `confidence`, whether it is `right`, and its `distance`.
    out_of_fold: Mapping[str, Sequence[float]] | None = None
    model_labelled: bool = False  # whether a model made some of the held-out labels


def examples_of(splits: Splits[Any], out_of_fold: Mapping[str, Sequence[float]] | None) -> Examples:
    """Return the dev set, or without one, examples from all over train. The test set must choose nothing."""
    inputs = splits.typical_inputs.examples
    references, by_model = list(in_order(reference_examples(inputs))), splits.scores_model_labels
    if splits.has_held_out_dev:
        return Examples(_DEV, splits.by_name["dev"].examples, True, references, None, by_model)
    return Examples(_TRAIN, sampled(inputs, _MOST_INPUTS), False, references, out_of_fold, by_model)


def reference_examples(examples: Sequence[Any]) -> Sequence[Any]:
    """Return a sample of the examples in which each label takes its turn, so that a rare one is familiar too."""
    order = seeds.generator(0, "references").permutation(len(examples))
    kinds = labels_of(examples).map(frozenset).codes[order]
    by_kind, turns = kinds.argsort(kind="stable"), np.empty(len(examples), np.int64)
    turns[by_kind] = np.arange(len(kinds)) - kinds[by_kind].searchsorted(kinds[by_kind])
    return take(examples, np.sort(order[turns.argsort(kind="stable")[:MOST_REFERENCES]]))


def save_examples(path: Path, kept: Examples) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "split": "dev" if kept.scored else "train",
        "examples": list(map(_to_json, in_order(kept.examples))),
        "references": list(map(_to_json, kept.references)),
        "out_of_fold": kept.out_of_fold,
        "model_labelled": kept.model_labelled,
    }
    files.replace_file(path, files.json_lines([content]))


def load_examples(path: Path, task: Task) -> Examples:
    content = read_versioned(path)
    kept, references = ([_from_json(each, task) for each in content[key]] for key in ("examples", "references"))
    scored = content["split"] == "dev"
    return Examples(
        _DEV if scored else _TRAIN, kept, scored, references, content["out_of_fold"], content["model_labelled"]
    )


def _to_json(example: Any) -> dict[str, Any]:
    origin = {"file": example.origin.file, LABELLED_BY_MODEL: example.origin.kept.get(LABELLED_BY_MODEL)}
    return {**example.to_json(), **{key: value for key, value in origin.items() if value}}


def _from_json(saved: dict[str, Any], task: Task) -> Any:
    file, model = saved.pop("file", ""), saved.pop(LABELLED_BY_MODEL, None)
    example = reader_of(task).example_class.from_json(saved)
    return replace(example, origin=Origin(example.origin.line, file, {LABELLED_BY_MODEL: model} if model else {}))


def made_up_examples(model: SavedModel, count: int = 200) -> Examples:
    """Generate random inputs, for a run that kept no examples."""
    random = seeds.generator(0, "made-up examples")
    examples = [model.task.featurizer.made_up_example(model.architecture.encoder, random) for _ in range(count)]
    return Examples("generated inputs", examples, scored=False)
