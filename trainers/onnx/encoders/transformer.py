"""What the built-in transformers' graphs share."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from trainers.onnx.graph import FLOAT, INT64, TOKENS, Graph

UNSEEN = -1e4  # finite, so that a row of nothing but padding gives no NaN


def padding_bias(graph: Graph, mask: ir.Value) -> ir.Value:
    bias = graph.op("Mul", graph.op("Sub", 1.0, graph.op("Cast", mask, to=FLOAT)), UNSEEN)
    return graph.op("Unsqueeze", bias, [1, 2])


def with_spelling(graph: Graph, states: ir.Value) -> ir.Value:
    table = graph.constant(np.pad(graph.weights["spelling"], [(1, 0), (0, 0)]), "spelling.table")
    return graph.op("Add", states, graph.op("Gather", table, graph.input("spelling", INT64, TOKENS)))


def attention(
    graph: Graph,
    query_key_value: ir.Value,
    bias: ir.Value,
    heads: int,
    size: int,
    turn: Callable[[ir.Value], ir.Value] = lambda vectors: vectors,
) -> ir.Value:
    """Add self-attention. `turn` is applied to queries and keys, as `[batch, length, heads, head size]`."""
    parts = graph.ops("Split", 3, query_key_value, [size] * 3, axis=2)
    query, key, value = (graph.op("Reshape", part, [0, 0, heads, size // heads]) for part in parts)
    query, key, value = (
        graph.op("Transpose", part, perm=order)
        for part, order in ((turn(query), [0, 2, 1, 3]), (turn(key), [0, 2, 3, 1]), (value, [0, 2, 1, 3]))
    )
    scores = graph.op("Mul", graph.op("MatMul", query, key), 1 / math.sqrt(size // heads))
    attended = graph.op("MatMul", graph.op("Softmax", graph.op("Add", scores, bias), axis=-1), value)
    return graph.op("Reshape", graph.op("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, size])


def layer_norm(graph: Graph, name: str, values: ir.Value, epsilon: float) -> ir.Value:
    weights = (graph.weight(each) for each in (f"{name}.weight", f"{name}.bias") if each in graph.weights)
    return graph.op("LayerNormalization", values, *weights, axis=-1, epsilon=float(epsilon))
