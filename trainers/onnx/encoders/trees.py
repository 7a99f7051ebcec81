"""The part of a graph for an ensemble of trees. It computes what `TreesBackend` does."""

from typing import Any

import numpy as np
import onnx_ir as ir

from trainers.inference.session import VECTORS
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.trees import (
    BOOSTING,
    EXTRA_TREES,
    FARTHEST,
    LINEAR,
    RANDOMISED_BOOSTING,
    Trees,
    members_in,
)
from trainers.models.forest import Forest
from trainers.onnx.encoders import mlp, tabm
from trainers.onnx.graph import FLOAT, Graph
from trainers.utils.arrays import Array, Arrays

_AT_MOST = 0  # TreeEnsemble's mode BRANCH_LEQ


def build(spec: Trees, weights: Arrays, architecture: Architecture) -> tuple[Graph, ir.Value]:
    graph = Graph(weights)
    features = graph.input("features", FLOAT, ("batch", spec.width))
    flagged = _with_missing_flags(graph, spec, features)
    center, inverse_scale = spec.standardisation
    standardised = graph.op("Mul", graph.op("Sub", flagged, center), inverse_scale)
    scaled = graph.op("Asinh", graph.op("Clip", standardised, -FARTHEST, FARTHEST))
    scaled.name = VECTORS
    scaled = graph.op("Identity", scaled)  # so that the value has a reader, whatever the members are

    terms = []
    for member in members_in(weights):
        part = graph.part(member.prefix)
        if member.kind in (BOOSTING, RANDOMISED_BOOSTING):
            logits = _sums(part, Forest(**member.weights), flagged, spec.output_size)
        elif member.kind == EXTRA_TREES:
            logits = _logits_of_votes(part, spec, _sums(part, Forest(**member.weights), flagged, spec.output_size))
        elif member.kind == LINEAR:
            logits = part.linear("layer", scaled)
        else:
            network = spec.network_encoder()
            add_network: Any = mlp.add if isinstance(network, MLP) else tabm.add
            logits = part.linear("head", add_network(part, network, features))
        terms.append(graph.op("Mul", logits, member.factor))
    return graph, graph.op("Sum", *terms)


def _with_missing_flags(graph: Graph, spec: Trees, features: ir.Value) -> ir.Value:
    if not spec.missing:
        return features
    is_missing = graph.op("Equal", graph.op("Gather", features, spec.missing, axis=1), np.array(spec.fills))
    return graph.op("Concat", features, graph.op("Cast", is_missing, to=FLOAT), axis=1)


def _logits_of_votes(graph: Graph, spec: Trees, votes: ir.Value) -> ir.Value:
    logits = graph.op("Log", graph.op("Add", votes, spec.smoothing))
    if spec.has_softmax:
        return logits
    return graph.op("Sub", logits, graph.op("Log", graph.op("Sub", 1 + spec.smoothing, votes)))


def _shared_leaves(forest: Forest) -> tuple[Array, Array]:
    """Return the leaves, each as `output + value * 1j`, and the index of each child among the splits or those leaves.

    Equal leaves are listed once: those of the extra trees are mostly a vote for one class.
    """
    # As complex numbers, np.unique compares both the output and the value.
    leaves, place_of = np.unique(forest.leaf_outputs + 1j * forest.leaf_values.astype(float), return_inverse=True)
    is_leaf = forest.children < 0
    children = forest.children.copy()
    children[is_leaf] = place_of[~children[is_leaf]]

    # onnxruntime 1.22 takes a root for a leaf if its two children have the same index. So one gets a leaf of its own.
    roots = forest.roots[children[forest.roots, 0] == children[forest.roots, 1]]
    sides = is_leaf[roots].argmax(axis=1)
    copies = leaves[children[roots, sides]]
    children[roots, sides] = len(leaves) + np.arange(len(copies))
    return np.concatenate([leaves, copies]), children


def _sums(graph: Graph, forest: Forest, features: ir.Value, outputs: int) -> ir.Value:
    leaves, children = _shared_leaves(forest)
    is_leaf = forest.children < 0
    whole_numbers = {
        "tree_roots": forest.roots,
        "nodes_featureids": forest.features,
        "nodes_truenodeids": children[:, 0],
        "nodes_falsenodeids": children[:, 1],
        "nodes_trueleafs": is_leaf[:, 0],
        "nodes_falseleafs": is_leaf[:, 1],
        "leaf_targetids": leaves.real,
    }
    return graph.op(
        "ai.onnx.ml.TreeEnsemble",
        features,
        n_targets=outputs,
        nodes_modes=ir.tensor(np.full(len(children), _AT_MOST, np.uint8)),
        nodes_splits=ir.tensor(forest.thresholds),
        leaf_weights=ir.tensor(leaves.imag.astype(np.float32)),
        **{name: ir.AttrInt64s(name, values.astype(np.int64).tolist()) for name, values in whole_numbers.items()},
    )
