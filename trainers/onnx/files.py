"""Reading and writing ONNX files, whatever their size."""

from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common as passes

_MOST_BYTES_IN_ONE_FILE = 2**31 - 2**26  # protobuf stops at 2 GiB


def load(path: Path) -> ir.Model:
    """Return the model with every weight in memory, and every constant turned into a weight."""
    model = ir.external_data.load_to_model(ir.load(path))
    passes.InlinePass()(model)
    passes.RemoveInitializersFromInputsPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    return model


def save(model: ir.Model, path: Path) -> None:
    size = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)
    external_data = data_file(path).name if size > _MOST_BYTES_IN_ONE_FILE else None
    ir.save(model, path, format="protobuf", external_data=external_data)  # onnx would choose a format by the suffix


def data_file(path: Path) -> Path:
    """Return the file for the weights that do not fit into `path`."""
    return path.with_name(f"{path.name}.data")


def external_files(path: Path) -> set[Path]:
    """Return the files that a model keeps its weights in, whoever wrote it."""
    tensors = (value.const_value for value in ir.load(path).graph.initializers.values())
    return {Path(tensor.path) for tensor in tensors if isinstance(tensor, ir.ExternalTensor)}


def size_on_disk(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, data_file(path)) if file.exists())


def without_notes(model: ir.Model) -> ir.Model:
    """Remove the metadata in which torch's exporter notes each node's source, with the paths of its machine."""
    return passes.ClearMetadataAndDocStringPass()(model).model


def tidy(model: ir.Model) -> None:
    """Sort the nodes after a rewrite, and drop those that are no longer used."""
    model.graph.sort()
    passes.RemoveUnusedNodesPass()(model)
