"""An LSTM, unrolled into the runtime's `rnn_*` operators."""

from typing import NamedTuple

import numpy as np

from trainers.export.paddlejs.graph import Tensor, Unsupported, apply, constant
from trainers.export.paddlejs.operators.activations import sigmoid, tanh
from trainers.export.paddlejs.operators.arithmetic import multiply
from trainers.export.paddlejs.operators.layout import reshape, stack, take
from trainers.utils.arrays import Array

# The shaders' tanh is NaN from 45 on. Gates are clamped to this, where they have long stopped changing.
_GATE_LIMIT = 16.0
# A cell grows by at most 1 a step, so after this many its tanh has to be taken another way.
_SAFE_STEPS = 40


class Unrolled(NamedTuple):
    sequence: Tensor  # [steps, batch, size]
    hidden: Tensor  # [batch, size], after the last step
    cell: Tensor


def require_zero_state(state: Tensor | None) -> None:
    if state is not None and (state.value is None or state.value.any()):
        raise Unsupported("starts from a state that is not zero")


def lstm(x: Tensor, input_weights: Array, hidden_weights: Array, bias: Array, reverse: bool) -> Unrolled:
    """Unroll one direction of one layer on [steps, batch, features].

    The gates' order is input, forget, cell, output.
    """
    (steps, batch, features), size = x.shape, hidden_weights.shape[1]
    if (input_weights.shape, len(hidden_weights), bias.shape) != ((4 * size, features), 4 * size, (4 * size,)):
        raise ValueError(f"weights of {list(input_weights.shape)} do not fit {list(x.shape)}")
    # The clamp's floor is 0, so the bias lifts the gates by the limit, and the clamp takes it off again.
    clamp = {"relu6": {"threshold": 2 * _GATE_LIMIT}, "scale": {"scale": 1.0, "bias": -_GATE_LIMIT}}
    constants = [np.zeros(1), input_weights, np.zeros((4 * size, 1)), bias + _GATE_LIMIT, np.zeros(4 * size)]
    rows = reshape(x, (steps * batch, 1, features))
    driven = apply("rnn_origin", [rows, *map(constant, constants)], (steps * batch, 1, 4 * size), state_axis=0)
    driven, weights = reshape(driven, (steps, batch, 4 * size)), constant(hidden_weights)

    hidden = cell = constant(np.zeros((batch, size)))
    sequence = []
    for step in range(steps):
        place = {"input_axis": step, "state_axis": 0, "batch": steps, "reverse": reverse}
        gates = apply("rnn_matmul", [driven, hidden, weights], (batch, 4 * size), **place, fuse_opt=clamp)
        inputs = [gates, cell]
        hidden = apply("rnn_hidden", inputs, (batch, size), state_axis=0, hidden_size=size)
        cell = apply("rnn_cell", inputs, (batch, size), state_axis=0, hidden_size=size)
        if step >= _SAFE_STEPS:
            hidden = multiply(sigmoid(take(gates, -1, 3 * size, None)), tanh(cell))
        sequence.append(hidden)
    return Unrolled(stack(sequence[::-1] if reverse else sequence, 0), hidden, cell)
