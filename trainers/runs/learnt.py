"""A run's record of what its model has learnt from. It lies outside the export, which may be published."""

import json
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from trainers.data.examples import Dataset
from trainers.data.overlap import Hashes, Learnt, new_examples
from trainers.runs.examples import Examples, load_examples
from trainers.runs.layout import RunLayout
from trainers.runs.manifest import DamagedError, holds_manifest, read_json, read_manifest, write_arrays
from trainers.runs.migrations import FORMAT_VERSION
from trainers.storage import files
from trainers.tasks.registry import load_task
from trainers.tasks.task import Task

_ARRAYS, _FACTS = ("hashes", "dev"), "learnt"
_UNKNOWN = Learnt(is_complete=False)


def save_learnt(path: Path, learnt: Learnt) -> None:
    records = [learnt, *learnt.earlier]
    arrays = {f"{at}.{name}": getattr(each, name) for at, each in enumerate(records) for name in _ARRAYS}
    facts = [
        {name: value for name, value in vars(each).items() if name not in (*_ARRAYS, "earlier")} for each in records
    ]
    # Under one key, since safetensors writes several in no fixed order.
    metadata = {_FACTS: json.dumps({"format_version": FORMAT_VERSION, "records": facts})}
    with files.replacing_file(path) as partial:
        write_arrays(partial, arrays, metadata)


def load_learnt(path: str | Path, followed: frozenset[Path] = frozenset()) -> Learnt:
    """Return what a model has learnt from. `path` is a run, or its `best/` or `export/`.

    `followed` has the later runs that led here, so that a cycle ends.
    """
    folder = RunLayout(Path(path).expanduser().resolve())
    if folder.path.name in (folder.best.name, folder.export.name) and not (
        folder.identity.exists() or folder.learnt.exists()
    ):
        folder = RunLayout(folder.path.parent)
    if folder.learnt.exists():
        try:
            with safe_open(folder.learnt, "numpy") as file:
                own, *earlier = (
                    Learnt(**{name: file.get_tensor(f"{at}.{name}") for name in _ARRAYS}, **facts)
                    for at, facts in enumerate(json.loads(file.metadata()[_FACTS])["records"])
                )
                return replace(own, earlier=earlier)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise DamagedError(f"{folder.learnt} is damaged. Restore it, or remove it and give --dev.") from error
    if folder.path in followed or not (folder.examples.exists() and holds_manifest(folder.best)):
        return _UNKNOWN
    return _from_kept_examples(folder, followed | {folder.path})


def held_out_part(kept: Examples, task: Task, learnt: Learnt) -> Examples:
    """Return the examples without the scored ones that the model has learnt from."""
    if not kept.scored:
        return kept
    dataset = Dataset(kept.name, "", kept.examples, task.columns)
    return replace(kept, examples=list(compress(kept.examples, new_examples(dataset, learnt.includes(dataset)))))


def _from_kept_examples(folder: RunLayout, followed: frozenset[Path]) -> Learnt:
    """Rebuild a missing record from the run's dev set, and from those training examples that it kept."""
    task, config = load_task(read_manifest(folder.best), folder.best), read_json(folder.config)
    kept = load_examples(folder.examples, task)
    train = kept.references or ([] if kept.scored else kept.examples)
    earlier = [load_learnt(run, followed) for name in ("init_from", "teacher") if (run := config.get(name))]
    has_all = folder.metrics.exists() and len(train) == read_json(folder.metrics)["train"]["examples"]
    learnt, dev = (
        Hashes.of_training_file(Dataset("", "", examples, task.columns))
        for examples in (train, kept.examples if kept.scored else [])
    )
    return Learnt(
        np.concatenate([learnt.distinct(), *(model.hashes for model in earlier)]),
        dev.distinct(),
        is_complete=has_all and all(model.is_complete for model in earlier),
        examples=len(train),
        inputs_recur=learnt.inputs_recur,
    )
