"""Weights as NumPy arrays by name: new ones from a seed, and fitting saved ones to a model."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from optim.settings import AVERAGE
from trainers.utils import seeds
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.errors import InputError

W = TypeVar("W")


def linear_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def initial_weights(shapes: Shapes, seed: int) -> dict[str, Array]:
    """Draw new weights: He's scale before a ReLU, BERT's for other matrices, and zeros for all the rest."""
    weights = {}
    for name, shape in shapes.items():
        weights[name] = np.zeros(shape, np.float32)
        if name.endswith(".weight"):
            deviation = math.sqrt(2 / shape[1]) if name.startswith("hidden.") else 0.02
            weights[name][:] = seeds.generator(seed, name).normal(0, deviation, shape)
    return weights


def fit_weights(saved: Arrays, shapes: Shapes, *, strict: bool = True) -> dict[str, Array]:
    """Return the saved weights under the model's names. Unless `strict`, leave out those that do not fit."""
    named = under_own_names(saved, shapes)
    fitting = {name: value for name, value in named.items() if shapes.get(name) == value.shape}
    if (faults := misfits(named, shapes)) and (strict or not fitting):
        raise InputError(f"{'The weights do not fit' if fitting else 'No weight fits'} the model. Weights {faults}.")
    return fitting


def under_own_names(saved: Mapping[str, W], names: Collection[str]) -> dict[str, W]:
    """Return the weights under the model's names, whether or not the model that saved them was wrapped."""
    own = {without_wrapper(name): name for name in names}
    return {name if name in names else own.get(without_wrapper(name), name): value for name, value in saved.items()}


def without_wrapper(name: str) -> str:
    """Return the name without the prefix that DataParallel, DistributedDataParallel or torch.compile adds."""
    return re.sub(r"^(_orig_mod\.)?(module\.)?(_orig_mod\.)?", "", name)


def misfits(saved: Mapping[str, Any], shapes: Shapes) -> str:
    """Describe the weights that are missing, extra or of the wrong shape. Return an empty string if all fit."""
    faults = {
        "missing": [name for name in shapes if name not in saved],
        "extra": [name for name in saved if name not in shapes],
        "of the wrong shape": [
            f"{name} {tuple(value.shape)}, not {shapes[name]}"
            for name, value in saved.items()
            if shapes.get(name, value.shape) != value.shape
        ],
    }
    return "; ".join(f"{fault}: {_first(names)}" for fault, names in faults.items() if names)


def _first(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def averaged(weights: Arrays, optimizer_state: Arrays) -> Arrays:
    """Return the moving average of each weight. One that has none, such as a frozen one, is returned as it is."""
    return {name: optimizer_state.get(f"{AVERAGE}.{name}", value) for name, value in weights.items()}
