"""Writing the export folder. A model appears in it only once it has passed its check."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx

from trainers.console import say
from trainers.errors import RunError
from trainers.export.check import Reference, compare
from trainers.export.files import size_on_disk
from trainers.export.folder import VARIANTS
from trainers.export.models import write_onnx
from trainers.export.session import Session
from trainers.export.variants import Variants
from trainers.runs import files
from trainers.runs.examples import Examples
from trainers.runs.manifest import MANIFEST, is_sound, read_json, seal
from trainers.runs.saved_model import SavedModel
from trainers.tasks.saving import save_task


def export(
    path: Path,
    model: SavedModel,
    reference: Callable[[], Reference],
    formats: Sequence[str],
    examples: Examples,
    max_drop: float,
    *,
    redo: bool,
) -> None:
    """Add the formats to the export. What is there stays, but `redo` puts a variant through the gate again."""
    if not is_sound(path):
        _write_fp32(path, model, reference())
    present = read_json(path / MANIFEST)["variants"]
    wanted = [name for name in VARIANTS if name in formats and (redo or name not in present)]
    if not wanted:
        return
    variants, failures = Variants(path / VARIANTS["fp32"], model, examples, max_drop), []
    for name in wanted:
        try:
            with _revising(path, name) as (file, manifest):
                manifest["variants"][name] = {**variants.write(name, file), **_facts(file)}
        except RunError as failure:
            failures.append(str(failure))
    if failures:
        raise RunError(f"{' '.join(failures)} The rest of {path} is kept.")


def _write_fp32(path: Path, model: SavedModel, reference: Reference) -> None:
    with _revising(path, "fp32") as (file, manifest):
        write_onnx(model.architecture, model.weights, file)
        onnx.checker.check_model(file, full_check=True)
        session = Session(file)
        try:
            check = compare(session, model, reference)
        except RunError as error:
            raise RunError(
                f"The ONNX export failed its check and was not written: {error}. "
                f"The weights are kept in {path.with_name('best')}."
            ) from error
        manifest |= {**save_task(model.task, file.parent), "inputs": session.inputs, "outputs": session.outputs}
        manifest["check"], manifest["variants"]["fp32"] = check, _facts(file)
    say(f"The ONNX export passed its check. Its largest difference is {check['largest_difference']:.1e}.")


@contextmanager
def _revising(path: Path, variant: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields where a variant's file goes, and the manifest, in a copy of the export that then replaces it."""
    earlier = {} if variant == "fp32" else read_json(path / MANIFEST)
    with files.replacing_folder(path) as folder:
        for name in earlier.pop("files", ()):
            if not name.startswith(VARIANTS[variant]):
                shutil.copyfile(path / name, folder / name)
        manifest: dict[str, Any] = {"variants": {}, **earlier}
        try:
            yield folder / VARIANTS[variant], manifest
        except (OSError, RunError):
            raise
        except Exception as error:  # onnx and onnxruntime share no base class for theirs
            raise RunError(f"The {variant} export failed and was not written: {str(error).strip()}.") from error
        seal(folder, manifest)


def _facts(file: Path) -> dict[str, Any]:
    return {"file": file.name, "bytes": size_on_disk(file)}
