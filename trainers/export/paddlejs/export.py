"""A table's model for Paddle.js, as part of a run's export."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from trainers.export.paddlejs.graph import Unsupported
from trainers.export.paddlejs.readers.onnx_file import read_onnx
from trainers.export.paddlejs.readers.program import translate
from trainers.export.paddlejs.writer import MODEL_FILE, TOLERANCE, Simulation, compare, write
from trainers.inference.exports import VARIANTS
from trainers.inference.session import Session
from trainers.storage.files import json_file
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_features import DATE_PARTS, HASHED_WIDTH
from trainers.tasks.registry import load_task
from trainers.utils.arrays import Arrays
from trainers.utils.console import say
from trainers.utils.errors import RunError
from trainers.utils.sequences import evenly

_MOST_ROWS = 200


def write_paddlejs(export: Path, manifest: dict[str, Any], rows: Sequence[Arrays], folder: Path) -> dict[str, Any]:
    """Convert the export's model.onnx into `folder`, and return its entry for the manifest."""
    source = export / VARIANTS["fp32"]
    task = cast(TableFeaturizer, load_task(manifest, export).featurizer)
    batch = task.collate(evenly(rows, _MOST_ROWS))
    try:
        files = write(translate(replace(read_onnx(source), outputs=["probabilities"]), None), fuse=True).files
        answers = np.stack(list(map(Simulation(files), batch["features"])))
        difference = compare(answers, Session(source)(batch)["probabilities"])
    except (Unsupported, RunError) as reason:
        raise RunError(
            f"The Paddle.js export was not written: {' '.join(str(reason).split())}. Export to web."
        ) from None
    table = {"labels": manifest["labels"], "normalised": task.columns.follows("normalised values")}
    files["table.json"] = json_file({**table, "features": list(_features(task))})
    for name, content in files.items():
        (folder / name).write_bytes(content)
    say(f"The Paddle.js export passed its check. Its largest difference is {difference:.1e}.")
    return {
        "file": f"paddlejs/{MODEL_FILE}",
        "check": {"passed": True, "tolerance": TOLERANCE, "largest_difference": difference, "rows": len(answers)},
    }


def _features(task: TableFeaturizer) -> Iterator[dict[str, Any]]:
    """Yield the features that a page must feed, in order."""
    columns = task.columns
    for name in columns.numeric:
        unit = {"unit": columns.units[name]} if name in columns.units else {}
        yield {"column": name, "median": task.medians.get(name), **unit}
    for name in columns.dates:
        yield from ({"column": name, "part": part, "median": task.medians[f"{name}: {part}"]} for part in DATE_PARTS)
    for name in columns.categorical:
        if name not in task.category_hashes:
            yield from ({"column": name, "bucket": bucket} for bucket in range(HASHED_WIDTH))
        readable = task.readable_by_hash(name) | {None: None}
        for each in task.category_hashes.get(name, ()):
            yield {"column": name, **({"category": readable[each]} if each in readable else {"category_hash": each})}
    for name in columns.texts:
        yield from ({"column": name, "term_hash": each} for each in task.term_hashes[name])
