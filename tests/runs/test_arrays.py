import numpy as np
from safetensors.numpy import load_file

from trainers.runs.manifest import write_arrays


def test_arrays_read_back_alike_however_they_lay_in_memory(tmp_path):
    matrix = np.arange(12.0).reshape(3, 4)
    arrays = {"transposed": matrix.T, "sliced": matrix[:, ::2], "columns": matrix[:, [2, 0]], "scalar": np.array(3)}
    write_arrays(tmp_path / "arrays", arrays)
    assert {name: each.tolist() for name, each in load_file(tmp_path / "arrays").items()} == {
        name: each.tolist() for name, each in arrays.items()
    }
