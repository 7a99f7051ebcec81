"""Weights as NumPy arrays by name: new ones from a seed, and fitting saved ones to a model."""

import math
from collections.abc import Sequence

import numpy as np

from trainers import seeds
from trainers.arrays import Array, Arrays, Shapes
from trainers.errors import InputError

_WRAPPER = "module."  # what DataParallel and DistributedDataParallel put before every name


def linear_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def initial_weights(shapes: Shapes, seed: int) -> dict[str, Array]:
    """He's scale before a ReLU, BERT's for other matrices, and zeros for biases and transitions."""
    weights = {}
    for name, shape in shapes.items():
        weights[name] = np.zeros(shape, np.float32)
        if name.endswith(".weight"):
            deviation = math.sqrt(2 / shape[1]) if name.startswith("hidden.") else 0.02
            weights[name][:] = seeds.generator(seed, name).normal(0, deviation, shape)
    return weights


def fit_weights(saved: Arrays, shapes: Shapes, *, strict: bool = True) -> dict[str, Array]:
    """The saved weights under the model's names. A loose fit leaves out what does not match."""
    by_bare_name = {name.removeprefix(_WRAPPER): name for name in shapes}
    named = {by_bare_name.get(name.removeprefix(_WRAPPER), name): value for name, value in saved.items()}
    fitting = {name: value for name, value in named.items() if shapes.get(name) == value.shape}
    faults = {
        "missing": [name for name in shapes if name not in named],
        "extra": [name for name in named if name not in shapes],
        "of the wrong shape": [
            f"{name} {value.shape}, not {shapes[name]}"
            for name, value in named.items()
            if name in shapes and name not in fitting
        ],
    }
    if any(faults.values()) and (strict or not fitting):
        listed = "; ".join(f"{fault}: {_first(names)}" for fault, names in faults.items() if names)
        raise InputError(f"{'The weights do not fit' if fitting else 'No weight fits'} the model. Weights {listed}.")
    return fitting


def _first(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
