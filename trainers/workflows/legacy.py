"""A run that continues one of the first release reads its files, and its encoder, as that release did."""

from dataclasses import replace
from typing import Any, TypeVar, cast

from trainers.config.data import DataConfig
from trainers.runs.folder import best_of
from trainers.runs.manifest import MANIFEST, read_versioned
from trainers.utils.console import say
from trainers.workflows.earlier_runs import resumed_settings

C = TypeVar("C", bound=DataConfig)


def with_earlier_reading(config: C) -> C:
    """Sets `legacy_reading` if the run to resume has it, or else the table to start from, whose features must stay."""
    saved = resumed_settings(config)
    if saved.get("legacy_encoder"):
        config = cast(C, replace(cast(Any, config), legacy_encoder=True))
    if not saved and config.init_from and (path := best_of(config.init_from) / MANIFEST).is_file():
        manifest = read_versioned(path)
        saved = manifest["preprocessing"]["columns"] if manifest.get("task") == "tabular" else {}
    if not saved.get("legacy_reading"):
        return config
    say("As in the earlier run, the files are read as the first release read them (--legacy-reading).")
    return cast(C, replace(cast(Any, config), legacy_reading=True))
