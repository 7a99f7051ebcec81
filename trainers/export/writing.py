"""Writing the export folder. A model appears in it only once it has passed its check."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx

from trainers.console import say, warn
from trainers.errors import RunError
from trainers.export.check import Reference, compare
from trainers.export.files import size_on_disk
from trainers.export.folder import VARIANTS, unseal_for
from trainers.export.models import write_onnx
from trainers.export.session import Session
from trainers.export.variants import Variants
from trainers.runs import files
from trainers.runs.examples import Examples
from trainers.runs.manifest import MANIFEST, DamagedError, read_json, seal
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
    manifest = _sound_part(path) or _write_fp32(path, model, reference())
    wanted = [name for name in ("fp16", "int8") if name in formats and (redo or name not in manifest["variants"])]
    if not wanted:
        return
    variants, failures = Variants(path / VARIANTS["fp32"], model, examples, max_drop), []
    for name in wanted:
        try:
            with _revising(path, manifest, name) as folder:
                entry = {**variants.write(name, folder), **_facts(folder / VARIANTS[name])}
                seal(folder, {**manifest, "variants": {**manifest["variants"], name: entry}})
            manifest["variants"][name] = entry
        except RunError as failure:
            earlier = manifest["variants"].get(name)
            failures.append(str(failure) + (f" The {name} that passed on {earlier['data']} stays." if earlier else ""))
    if failures:
        raise RunError(f"{' '.join(failures)} The rest of {path} is kept.")


def _sound_part(path: Path) -> dict[str, Any] | None:
    """The manifest, less any variant that is damaged or gone. None if the fp32 model has to be written."""
    if not path.exists():
        return None
    try:
        manifest = unseal_for(path, "fp32")
    except DamagedError as error:
        warn(f"{error} The whole export is written anew, with the formats that were asked for.")
        return None
    for name in [name for name in manifest["variants"] if name != "fp32"]:
        try:
            unseal_for(path, name)
        except DamagedError as error:
            warn(f"{error} That variant is left out unless it is asked for.")
            del manifest["variants"][name]
    return manifest


def _write_fp32(path: Path, model: SavedModel, reference: Reference) -> dict[str, Any]:
    with _revising(path, None, "fp32") as folder:
        file = folder / VARIANTS["fp32"]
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
        graph = {"inputs": session.inputs, "outputs": session.outputs, "check": check}
        seal(folder, {**save_task(model.task, folder), **graph, "variants": {"fp32": _facts(file)}})
    say(f"The ONNX export passed its check. Its largest difference is {check['largest_difference']:.1e}.")
    return read_json(path / MANIFEST)


@contextmanager
def _revising(path: Path, manifest: dict[str, Any] | None, variant: str) -> Iterator[Path]:
    """Yields a copy of what the manifest keeps, without `variant`. It replaces the export if the block ends well."""
    with files.replacing_folder(path) as folder:
        if manifest:
            dropped = tuple(
                file for name, file in VARIANTS.items() if name == variant or name not in manifest["variants"]
            )
            for name in read_json(path / MANIFEST)["files"]:
                if not name.startswith(dropped):
                    shutil.copyfile(path / name, folder / name)
        try:
            yield folder
        except (OSError, RunError):
            raise
        except Exception as error:  # onnx and onnxruntime share no base class for theirs
            raise RunError(f"The {variant} export failed and was not written: {str(error).strip()}.") from error


def _facts(file: Path) -> dict[str, Any]:
    return {"file": file.name, "bytes": size_on_disk(file)}
