"""An ONNX file, ready to run."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from trainers.inference.exports import VARIANTS
from trainers.utils.arrays import Arrays
from trainers.utils.machine import devices_present, launcher, threads_allowed

# Read at import. Left on, onnxruntime reports its use to its maker over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

VECTORS = "encoder.vectors"  # a value of a graph whose head does not read the vectors themselves
_CUDA = "CUDAExecutionProvider"


class Session:
    def __init__(self, path: Path, *, optimize: bool = True, use_gpu: bool = False, with_vectors: bool = False) -> None:
        """With `use_gpu` it runs on CUDA, where the runtime has that. `with_vectors` adds the output `vectors`."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # errors are raised, so they need not be logged too
        options.intra_op_num_threads = threads_allowed() or 0
        # A thread that spins while it waits takes its core from the encoding of the next inputs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        providers: list[Any] = ["CPUExecutionProvider"]
        if use_gpu and _CUDA in onnxruntime.get_available_providers():
            # TF32 would not keep to what the check showed.
            providers.insert(0, (_CUDA, {"use_tf32": 0, "device_id": _own_gpu()}))
        if with_vectors:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
        self._session = onnxruntime.InferenceSession(
            _graph_with_vectors(path) if with_vectors else path, options, providers=providers
        )
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        self.inputs = _described(self._session.get_inputs())
        self.outputs = _described(self._session.get_outputs())

    def __call__(self, batch: Arrays) -> Arrays:
        results = self._session.run(None, {name: batch[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))


def open_session(export: Path, variant: str) -> Session:
    """Open a variant, on CUDA if onnxruntime has that. int8 stays on the CPU, which alone has its operators."""
    return Session(export / VARIANTS[variant], use_gpu=variant != "int8")


def _own_gpu() -> int:
    """Return the index of this process's GPU. Under torchrun, workers share one only if there are too few."""
    return int(os.environ["LOCAL_RANK"]) % (devices_present("cuda") or 1) if launcher() == "torchrun" else 0


def vectors_among(inputs_of_nodes: Iterable[Sequence[str]]) -> str:
    """Return the name of the value that has a graph's vectors. Mostly, the first head's linear layer reads them."""
    return next(inputs[0] for inputs in inputs_of_nodes if VECTORS in inputs or "head.weight" in inputs)


def _graph_with_vectors(path: Path) -> bytes:
    """Return the graph with one more output, `vectors`."""
    import onnx

    model = onnx.load(path, format="protobuf", load_external_data=False)
    vectors = vectors_among(node.input for node in model.graph.node)
    model.graph.node.append(onnx.helper.make_node("Identity", [vectors], ["vectors"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("vectors", onnx.TensorProto.FLOAT, None))
    return bytes(model.SerializeToString())


def _described(values: list[Any]) -> dict[str, dict[str, Any]]:
    return {value.name: {"type": value.type, "shape": value.shape} for value in values}
