"""The output `familiarity`, from the vector that the head's linear layer reads."""

import numpy as np

from trainers.models.familiarity import SMALLEST_RATIO, Familiarity
from trainers.onnx.graph import FLOAT, Graph, unit_length

REFERENCES = "familiarity.references"


def add_familiarity(graph: Graph, familiarity: Familiarity) -> None:
    vectors, neighbours = graph.graph.initializers["head.weight"].consumers()[0].inputs[0], familiarity.neighbours
    assert vectors is not None
    references = neighbours.scaled(neighbours.references.astype(np.float64))
    # Measured from the references' mean, the squares are smaller, and less of their difference is rounded away.
    center = references.mean(axis=0)
    vectors = graph.op("Sub", unit_length(graph, vectors) if neighbours.by_angle else vectors, center)
    products = graph.op("MatMul", vectors, graph.constant(-2 * (references - center).T, REFERENCES))
    nearest = graph.op(
        "ReduceMin", graph.op("Add", products, np.square(references - center).sum(axis=1)), [1], keepdims=0
    )
    distances = graph.op("Add", nearest, graph.op("ReduceSumSquare", vectors, [1], keepdims=0))
    ratios = graph.op("Max", graph.op("Div", distances, familiarity.median), SMALLEST_RATIO)
    odds = graph.op("Pow", ratios, familiarity.steepness)
    graph.output("familiarity", graph.op("Reciprocal", graph.op("Add", odds, 1.0)), FLOAT, ("batch",))
