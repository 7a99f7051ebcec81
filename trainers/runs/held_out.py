"""The outputs of each finished fold, or a teacher's answers, in one file of the run."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from trainers.runs.manifest import write_arrays
from trainers.runs.migrations import FORMAT_VERSION
from trainers.storage import files
from trainers.utils.arrays import Array, Arrays
from trainers.utils.console import warn


class HeldOutFile:
    """Arrays by the name of the fit that gave them. Without `then`, which follows each save, it only reads."""

    def __init__(self, path: Path, then: Callable[[], None] | None) -> None:
        self._path, self._then = path, then
        self._fits: dict[str, dict[str, Array]] = defaultdict(dict)
        try:
            for key, values in (load_file(path) if path.exists() else {}).items():
                fit, _, name = key.partition("/")
                self._fits[fit][name] = values
        except SafetensorError:
            warn(f"{path} is damaged, so what it held is computed again.")

    def __contains__(self, fit: str) -> bool:
        return fit in self._fits

    def __getitem__(self, fit: str) -> Arrays:
        return self._fits[fit]

    def __setitem__(self, fit: str, arrays: Arrays) -> None:
        self._fits[fit] = dict(arrays)
        if self._then:
            flat = {f"{each}/{name}": values for each, own in self._fits.items() for name, values in own.items()}
            with files.replacing_file(self._path) as partial:
                write_arrays(partial, flat, {"format_version": str(FORMAT_VERSION)})
            self._then()
