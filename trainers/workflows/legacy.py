"""A run that continues an earlier one reads its files, and its encoder, as that one did."""

from dataclasses import replace
from typing import Any, TypeVar, cast

from trainers.config.data import DataConfig
from trainers.config.reading import LabelOptions
from trainers.data.tables import joined_labels
from trainers.data.values import normalise
from trainers.runs.folder import best_of
from trainers.runs.manifest import MANIFEST, read_versioned
from trainers.utils.console import say
from trainers.workflows.earlier_runs import resumed_settings

C = TypeVar("C", bound=DataConfig)
_RULES_FOR_FEATURES = ("shown cells", "escaped formulas", "normalised values")


def with_earlier_reading(config: C) -> C:
    """Takes the way of reading from the run to resume, and what the model of `--init-from` needs of it."""
    saved = resumed_settings(config)
    needed = _reading_of_model(config.init_from)
    if saved:
        needed = {**saved, "single_label": needed.get("single_label")}
    if needed.get("legacy_reading"):
        say("As in the earlier run, the files are read as the first release read them (--legacy-reading).")
    if isinstance(config, LabelOptions) and config.multi_label:
        needed["single_label"] = False
    names = ("legacy_encoder", "legacy_reading", "skipped_rules", "single_label")
    kept = {name: needed[name] for name in names if needed.get(name) and name in config.names()}
    return cast(C, replace(cast(Any, config), **kept))


def _reading_of_model(run: str | None) -> dict[str, Any]:
    """Its classes, and a table's features, must stay as they were, or the weights would lose their meaning."""
    if not run or not (path := best_of(run) / MANIFEST).is_file():
        return {}
    manifest = read_versioned(path)
    columns, labels = manifest.get("preprocessing", {}).get("columns", {}), manifest.get("labels", ())
    is_table = manifest.get("task") == "tabular"
    has_spellings_apart = len(set(map(normalise, labels))) < len(labels)
    needed = _RULES_FOR_FEATURES if is_table else ["normalised values"] * has_spellings_apart
    return {
        "legacy_reading": is_table and columns.get("legacy_reading"),
        "skipped_rules": [rule for rule in columns.get("skipped_rules", ()) if rule in needed],
        "single_label": not columns.get("multi_label") and bool(joined_labels.find(labels)),
    }
