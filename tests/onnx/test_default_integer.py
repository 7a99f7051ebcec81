"""On Windows, NumPy 1 makes whole numbers int32 unless it is told otherwise. No graph may depend on that."""

import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

from tests.support import succeed
from trainers import Trainer

pytestmark = pytest.mark.slow


def narrowed(make, *values, **options):
    array = make(*values, **options)
    typed = "dtype" in options or any(isinstance(each, type | np.dtype | np.ndarray | torch.Tensor) for each in values)
    fits = array.dtype == np.int64 and np.array_equal(array, array.astype(np.int32))
    return array.astype(np.int32) if fits and not typed else array


def as_on_windows(monkeypatch):
    """For the modules that have been imported."""
    makers = {name: partial(narrowed, getattr(np, name)) for name in ("array", "asarray", "arange", "full", "cumsum")}
    numpy = SimpleNamespace(**{**vars(np), **makers, "int_": np.int32})
    for name, module in list(sys.modules.items()):
        if name.startswith("trainers.") and getattr(module, "np", None) is np:
            monkeypatch.setattr(module, "np", numpy)


@pytest.mark.parametrize(
    "recipe", [["ner"], ["ner", "--head", "span"], ["text", "--pool", "cls"], ["text", "--pool", "mean"]], ids=" ".join
)
def test_a_recipe_writes_the_same_graphs(tiny_bert, tmp_path, monkeypatch, recipe):
    def graphs(run):
        flags = ["--max-steps", 1, "--export", "fp16", "int8", "--max-metric-drop", 1]
        succeed(*recipe, "--model", tiny_bert, *flags, "--output-dir", run)
        return {path.name: path.read_bytes() for path in run.glob("export/*.onnx")}

    expected = graphs(tmp_path / "linux")
    as_on_windows(monkeypatch)
    assert (graphs(tmp_path / "windows") == expected, len(expected)) == (True, 3)


@pytest.mark.parametrize(
    ("ids", "kind"), [([1, 2], onnx.TensorProto.INT64), (np.array([1, 2], np.int32), onnx.TensorProto.INT32)]
)
def test_a_users_lists_become_int64_and_their_arrays_keep_their_type(tmp_path, monkeypatch, ids, kind):
    as_on_windows(monkeypatch)
    model = torch.nn.Sequential(torch.nn.Embedding(3, 1), torch.nn.Flatten())
    Trainer(model, {"max_steps": 1, "output_dir": tmp_path}).fit([(ids, 0), (ids, 1)])
    assert onnx.load(tmp_path / "export/model.onnx").graph.input[0].type.tensor_type.elem_type == kind
