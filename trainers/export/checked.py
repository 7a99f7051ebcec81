"""An export's fp32 graph, of a built-in model or the user's own. It appears only once it has passed its check."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainers.inference.exports import VARIANTS
from trainers.inference.session import Session
from trainers.onnx.files import size_on_disk
from trainers.runs import saved_folder
from trainers.runs.manifest import write_checksums
from trainers.utils.console import say
from trainers.utils.errors import RunError


def write_checked(
    path: Path,
    write: Callable[[Path], None],
    check: Callable[[Session], dict[str, Any]],
    describe: Callable[[Path], dict[str, Any]],
    staying: Mapping[str, str] | None = None,
) -> None:
    """Replace the export at `path`. `describe` gives the manifest's entries, and may write more files.

    `staying` has the checksums of the earlier export's files that stay.
    """
    with revising(path, "fp32") as folder:
        file = folder / VARIANTS["fp32"]
        write(file)
        session = Session(file)
        try:
            checked = check(session)
        except RunError as error:
            raise RunError(
                f"The ONNX export failed its check and was not written: {error}. "
                f"The weights are kept in {path.with_name('best')}."
            ) from error
        graph = {"inputs": session.inputs, "outputs": session.outputs, "check": checked}
        write_checksums(folder, {**describe(folder), **graph, "variants": {"fp32": file_entry(file)}}, known=staying)
    say(f"The ONNX export passed its check. Its largest difference is {checked['largest_difference']:.1e}.")


@contextmanager
def revising(path: Path, name: str) -> Iterator[Path]:
    """Yields an empty folder, which replaces the export if the block ends well."""
    with saved_folder.replacing(path) as folder:
        try:
            yield folder
        except (OSError, RunError):
            raise
        except Exception as error:  # onnx and onnxruntime share no base class for theirs
            raise RunError(f"The {name} export failed and was not written: {str(error).strip()}.") from error


def file_entry(file: Path) -> dict[str, Any]:
    return {"file": file.name, "bytes": size_on_disk(file)}
