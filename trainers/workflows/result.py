"""What a run returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from easydict import EasyDict

from trainers.config.run import RunConfig


@dataclass(frozen=True)
class Result:
    config: EasyDict
    metrics: EasyDict  # empty after a dry run, and on workers other than the first
    output_dir: Path

    @classmethod
    def of(cls, config: RunConfig, metrics: Mapping[str, Any]) -> "Result":
        return cls(EasyDict(config.to_json()), _easy(metrics), Path(config.output_dir or ""))


def _easy(metrics: Mapping[str, Any]) -> EasyDict:
    """Scores by label or column stay plain dicts, since one named "items" would hide a method of an EasyDict."""
    easy = EasyDict()
    for name, value in metrics.items():
        if isinstance(value, Mapping) and name not in ("per_class", "per_type", "importance", "likely_leaks"):
            value = _easy(value)
        # EasyDict's own setters would convert them after all.
        dict.__setitem__(easy, name, value)
        object.__setattr__(easy, name, value)
    return easy
