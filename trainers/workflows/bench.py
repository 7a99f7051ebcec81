"""Times a run's model, in the framework and as each exported variant."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trainers.engine.model import Model
from trainers.inference.exports import VARIANTS, open_export
from trainers.inference.session import open_session
from trainers.onnx.files import size_on_disk
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import holds_manifest, read_json
from trainers.runs.saved_model import SavedModel
from trainers.tasks.registry import load_task
from trainers.utils.arrays import Arrays

_WARM_UPS, _FEWEST_CALLS, _SECONDS = 3, 20, 1.0


def bench(run: Path, batch_size: int, length: int | None) -> dict[str, Any]:
    """Time each from token ids or features to decoded outputs. An export without its run has no framework."""
    export, manifest = open_export(run, "fp32")
    batch = load_task(manifest, export).featurizer.random_batch(batch_size, length, np.random.default_rng(0))
    results = list(_frameworks(RunFolder(run), batch)) if holds_manifest(RunFolder(run).best) else []
    for variant in manifest["variants"]:
        if size := size_on_disk(export / VARIANTS[variant]):
            session = open_session(export, variant)
            results.append({"name": variant, "device": session.device, **_timed(session, batch), "bytes": size})
    tokens = batch["input_ids"].shape[1] if "input_ids" in batch else None
    return {"batch_size": batch_size, "length": tokens, "results": results}


def _frameworks(folder: RunFolder, batch: Arrays) -> Iterator[dict[str, Any]]:
    best = folder.best
    saved = SavedModel.load(best)
    trained_on = read_json(folder.config).get("backend", "torch") if folder.config.exists() else "torch"
    for device in ("auto", "cpu"):
        model = Model.open(saved, trained_on, device)
        backend, timing = model.backend, _timed(model.outputs, batch)
        yield {
            "name": backend.name,
            "device": backend.device,
            **timing,
            "bytes": (best / "model.safetensors").stat().st_size,
        }
        if backend.device == "cpu":
            return


def _timed(model: Callable[[Arrays], object], batch: Arrays) -> dict[str, float]:
    for _ in range(_WARM_UPS):
        model(batch)
    ticks = [time.perf_counter()]
    while len(ticks) <= _FEWEST_CALLS or ticks[-1] - ticks[0] < _SECONDS:
        model(batch)
        ticks.append(time.perf_counter())
    seconds, rows = np.diff(ticks), len(next(iter(batch.values())))
    median, slow = np.percentile(1000 * seconds, [50, 95]).tolist()
    return {"median_ms": median, "p95_ms": slow, "examples_per_second": rows / float(seconds.mean())}
