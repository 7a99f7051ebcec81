"""An ONNX file, ready to run."""

import os
from pathlib import Path
from typing import Any

from trainers.arrays import Arrays

# Read at import. Left on, onnxruntime reports its use to its maker over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class Session:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.inputs = _described(self._session.get_inputs())
        self.outputs = _described(self._session.get_outputs())

    def __call__(self, batch: Arrays) -> Arrays:
        results = self._session.run(None, {name: batch[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))


def _described(values: list[Any]) -> dict[str, dict[str, Any]]:
    return {value.name: {"type": value.type, "shape": value.shape} for value in values}
