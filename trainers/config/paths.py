"""Where a run's folder and files lie."""

import secrets
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from trainers.config.data import DataConfig
from trainers.config.run import RunConfig
from trainers.utils.addresses import Address, absolute, is_remote, paths_of

C = TypeVar("C", bound=RunConfig)


def with_output_dir(config: C, recipe: str) -> C:
    """The same settings with absolute paths, a local `output_dir`, and an address or None as `train_url`."""
    places = [absolute(place) for place in (config.output_dir, config.train_url, fresh_folder(recipe)) if place]
    paths: dict[str, Any] = {
        "output_dir": next(place for place in places if not is_remote(place)),
        "train_url": next(filter(is_remote, places), None),
        "data_url": absolute(config.data_url) if config.data_url else None,
    }
    if isinstance(config, DataConfig):
        for name in {"init_from", "teacher"}.intersection(config.names()):
            paths[name] = absolute(run) if (run := getattr(config, name)) else None
        for name, source in config.sources().items():
            paths[name] = [path if "://" in path else config.data_file(path) for path in paths_of(source)] or source
    return replace(config, **paths)


def in_subfolder(config: C, name: str) -> C:
    train_url = config.train_url and str(Address.parse(config.train_url) / name)
    return replace(config, output_dir=str(Path(config.output_dir or "", name)), train_url=train_url)


def fresh_folder(name: str) -> str:
    return f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
