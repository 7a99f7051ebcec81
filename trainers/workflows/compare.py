"""Compares runs or exports, and tells whether each may replace the first."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trainers.inference.exported import ExportedModel
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import MANIFEST, holds_manifest, read_json, read_manifest
from trainers.runs.migrations import migrate_config
from trainers.tasks.registry import CUSTOM_MODEL
from trainers.utils.errors import InputError
from trainers.workflows.compare_answers import compare_on_data, losses
from trainers.workflows.contract import contract_changes

_PLACES = ("output_dir", "train_url", "resume", "overwrite")  # settings that say nothing of the model


def compare(runs: Sequence[str], data: Any, options: Mapping[str, Any], max_drop: float) -> dict[str, Any]:
    """Return each run's scores, sizes and differing settings, and how its contract differs from the first's.

    On `data`, each is also tested against the first, and gets `may_replace` with the `reasons` against that.
    """
    folders = [RunFolder(Path(run).expanduser()) for run in runs]
    exports = list(map(_export_of, folders))
    entries: list[dict[str, Any]] = [
        {"run": run, "scores": _scores(folder), "bytes": _sizes(manifest), "settings": settings}
        for run, folder, (manifest, _), settings in zip(runs, folders, exports, _differing(folders), strict=True)
    ]
    for entry, export in zip(entries[1:], exports[1:], strict=True):
        has_tasks = all(manifest.get("task", CUSTOM_MODEL) != CUSTOM_MODEL for manifest, _ in (exports[0], export))
        entry["changes"] = [each._asdict() for each in contract_changes(exports[0], export)] if has_tasks else []
    if data is None:
        return {"runs": entries}

    models = [ExportedModel.open(folder.path) for folder in folders]
    alike = [at for at, model in enumerate(models) if model.task.metric == models[0].task.metric]
    for at, tested in zip(alike, compare_on_data([models[at] for at in alike], data, options), strict=True):
        entries[at]["data"] = tested
    for entry in entries[1:]:
        reasons = [each["message"] for each in entry["changes"] if each["breaks"]]
        reasons += losses(entry["data"], max_drop) if "data" in entry else []
        entry |= {"may_replace": not reasons, "reasons": reasons}
    return {"runs": entries}


def _export_of(folder: RunFolder) -> tuple[dict[str, Any], Path]:
    """Return the manifest and the folder of a run's export, or of an export alone. A run may have none."""
    if folder.metrics.is_file():
        return read_manifest(folder.export) if holds_manifest(folder.export) else {}, folder.export
    for path in (folder.path, folder.export):
        if holds_manifest(path) and "variants" in read_json(path / MANIFEST):
            return read_manifest(path), path
    raise InputError(f"{folder.path} is not a finished run or an export: it has no metrics.json and no model.onnx.")


def _scores(folder: RunFolder) -> dict[str, dict[str, float]]:
    metrics = read_json(folder.metrics) if folder.metrics.is_file() else {}
    metrics |= {"test without overlap": new} if (new := metrics.get("test", {}).get("without_overlap")) else {}
    return {
        split: {name: value for name, value in metrics[split].items() if isinstance(value, int | float)}
        for split in ("dev", "cv", "test", "test without overlap")
        if split in metrics
    }


def _sizes(manifest: Mapping[str, Any]) -> dict[str, int]:
    return {name: each["bytes"] for name, each in manifest.get("variants", {}).items()}


def _differing(folders: Sequence[RunFolder]) -> list[dict[str, Any]]:
    """Return each run's values of the settings that differ between the runs. An export alone has no settings."""
    settings = [migrate_config(read_json(each.config)) if each.metrics.is_file() else {} for each in folders]
    known = list(filter(None, settings))
    names = dict.fromkeys(name for each in known for name in each if name not in _PLACES)
    differing = [name for name in names if any(each.get(name) != known[0].get(name) for each in known)]
    return [{name: each.get(name) for name in differing if each} for each in settings]
