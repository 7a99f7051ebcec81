"""A run that continues an earlier one reads its files, and its encoder, as that one did."""

from dataclasses import replace
from typing import Any, TypeVar, cast

from trainers.config.data import DataConfig
from trainers.runs.folder import best_of
from trainers.runs.manifest import MANIFEST, read_versioned
from trainers.utils.console import say
from trainers.workflows.earlier_runs import resumed_settings

C = TypeVar("C", bound=DataConfig)
_RULES_FOR_FEATURES = ("shown cells", "escaped formulas", "normalised values")


def with_earlier_reading(config: C) -> C:
    """Takes the way of reading from the run to resume, or else from the table to start from."""
    saved = resumed_settings(config) or _reading_of_features(config.init_from)
    if saved.get("legacy_reading"):
        say("As in the earlier run, the files are read as the first release read them (--legacy-reading).")
    kept = {name: saved[name] for name in ("legacy_encoder", "legacy_reading", "skipped_rules") if saved.get(name)}
    return cast(C, replace(cast(Any, config), **kept))


def _reading_of_features(run: str | None) -> dict[str, Any]:
    """A table's features must stay as they were, or the weights would lose their meaning."""
    if not run or not (path := best_of(run) / MANIFEST).is_file():
        return {}
    if (manifest := read_versioned(path)).get("task") != "tabular":
        return {}
    columns = manifest["preprocessing"]["columns"]
    skipped = [rule for rule in columns["skipped_rules"] if rule in _RULES_FOR_FEATURES]
    return {"legacy_reading": columns.get("legacy_reading"), "skipped_rules": skipped}
