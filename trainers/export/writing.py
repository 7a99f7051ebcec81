"""The export folder. It appears only once its graph has passed the check."""

from pathlib import Path
from typing import Any

import onnx

from trainers.errors import RunError
from trainers.export.check import Reference, compare
from trainers.export.models import write_onnx
from trainers.export.session import Session
from trainers.runs import files
from trainers.runs.manifest import seal
from trainers.runs.saved_model import SavedModel
from trainers.tasks.saving import save_task


def write_export(path: Path, model: SavedModel, reference: Reference) -> dict[str, Any]:
    """Returns the results of the check."""
    with files.replacing_folder(path) as folder:
        file = folder / "model.onnx"
        try:
            write_onnx(model.architecture, model.weights, file)
            onnx.checker.check_model(file, full_check=True)
            session = Session(file)
            check = compare(session, model, reference)
        except OSError:
            raise
        except Exception as error:  # onnx and onnxruntime share no base class for theirs
            raise RunError(
                f"The ONNX export failed its check and was not written: {str(error).strip()}. "
                f"The weights are kept in {path.with_name('best')}."
            ) from error
        graph = {"inputs": session.inputs, "outputs": session.outputs}
        seal(folder, {**save_task(model.task, folder), **graph, "check": check})
    return check
