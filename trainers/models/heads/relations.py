"""The head that scores each ordered pair of entities, for each relation.

The linear layer gives every token a few vectors. A pair's hidden vector is a sum of four parts: the mean over its
head, the mean over its tail, a product of the two, and a sum over the words between them. A last layer turns that into
the relations' logits. The graph cannot know the entities that will be chosen, so it gives the tokens' vectors and the
last layer, and `pair_logits` puts them together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trainers.models.heads.head import Head, places_among
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Array, Arrays, Shapes, sigmoid

HIDDEN_SIZE = 128
VECTORS = 6  # of a token: two as part of a head, two as part of a tail, and one for each direction between them
OUTPUT_LAYER = "head_relations"
PAIR_ARRAYS = ("pairs", "pair_targets", "pair_weights")  # of a batch to train on, each `[batch, pairs, ...]`


@dataclass(frozen=True)
class RelationHead(Head):
    kind = "relations"

    relations: int
    name: str = field(default="pair_features", kw_only=True)  # this layer does not depend on the labels

    @property
    def num_logits(self) -> int:
        return VECTORS * HIDDEN_SIZE

    def shapes(self, input_size: int) -> Shapes:
        return {**super().shapes(input_size), **linear_shapes(OUTPUT_LAYER, HIDDEN_SIZE, self.relations)}

    def decode(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        layer = output_layer(weights)
        return {
            "relation_vectors": logits * batch["unit_mask"][..., None].astype(np.float32),
            "relation_weights": np.broadcast_to(layer, (len(logits), *layer.shape)),
        }

    def probabilities_in(self, outputs: Arrays, batch: Arrays) -> Arrays:
        """Return those of pairs of single tokens, in which every token is once the head and once the tail."""
        places = np.arange(batch["unit_mask"].shape[1])
        pairs = np.column_stack([places, places, places[::-1], places[::-1]])
        rows = zip(outputs["relation_vectors"], outputs["relation_weights"], batch["unit_mask"], strict=True)
        others = {name: each for name, each in outputs.items() if not name.startswith("relation_")}
        return {**others, "relations": sigmoid(np.stack([pair_logits(*row, pairs) for row in rows]))}

    def weights_to_inherit(self, earlier: Head) -> dict[str, str | None]:
        return {name: name for name in (f"{OUTPUT_LAYER}.weight", f"{OUTPUT_LAYER}.bias")}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        return places_among(own_labels, labels)


def output_layer(weights: Arrays) -> Array:
    """Return `[relations, hidden size + 1]`, with the bias last."""
    return np.column_stack([weights[f"{OUTPUT_LAYER}.weight"], weights[f"{OUTPUT_LAYER}.bias"]])


def pair_pooling(pairs: Array, unit_mask: Array) -> Array:
    """Return each token's weight in a pair's head, in its tail, and between them if the head comes first or last.

    `pairs` is `[rows, pairs, 4]`: the first and the last token of the head, and those of the tail. The result is
    `[4, rows, pairs, tokens]`.
    """
    head_first, head_last, tail_first, tail_last = np.moveaxis(pairs, 2, 0)[..., None]
    places, is_unit = np.arange(unit_mask.shape[1]), unit_mask[:, None].astype(bool)

    def units(first: Array, last: Array) -> Array:
        return (is_unit & (first <= places) & (places <= last)).astype(np.float32)

    def mean(chosen: Array) -> Array:
        return chosen / chosen.sum(axis=2, keepdims=True).clip(min=1)

    # With the entities' nearest units, so that it is never empty. Where they overlap, it is what they share.
    edges = np.minimum(head_last, tail_last), np.maximum(head_first, tail_first)
    between, is_forward = units(np.minimum(*edges), np.maximum(*edges)), head_first < tail_first
    head, tail = mean(units(head_first, head_last)), mean(units(tail_first, tail_last))
    return np.stack([head, tail, between * is_forward, between * ~is_forward])


def pair_logits(vectors: Array, layer: Array, unit_mask: Array, pairs: Array) -> Array:
    """Return `[pairs, relations]` for one row, from the graph's two outputs."""
    of_head, of_tail, forward, backward = pair_pooling(pairs[None], unit_mask[None])[:, 0]
    head, head_factor, tail, tail_factor, after, before = np.split(vectors[: len(unit_mask)], VECTORS, axis=1)
    between = np.log1p(forward @ after.clip(min=0) + backward @ before.clip(min=0))
    hidden = of_head @ head + of_tail @ tail + (of_head @ head_factor) * (of_tail @ tail_factor) + between
    return np.asarray(hidden.clip(min=0) @ layer[:, :-1].T + layer[:, -1])
