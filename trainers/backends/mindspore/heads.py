"""The heads and their losses on MindSpore. `trainers.models.heads` describes what each computes."""

import numpy as np
from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.buckets import Piece, bucket, with_length
from trainers.backends.mindspore.crf import CRF, crf_inputs
from trainers.backends.mindspore.layers import (
    SLICE,
    Batch,
    DropoutSites,
    Hardware,
    Linear,
    Norm,
    Parameters,
    activate,
    log_softmax,
    unit_length,
)
from trainers.backends.mindspore.parts import HeadCell
from trainers.models.heads.pooled import NORM_EPSILON, RULED_OUT, Layer, PooledHead
from trainers.models.heads.relations import HIDDEN_SIZE, OUTPUT_LAYER, PAIR_ARRAYS, RelationHead, pair_pooling
from trainers.models.heads.span import BEGINNING_PRIOR, INSIDE_PRIOR, KEY_SIZE, SpanHead, spans_from
from trainers.models.heads.tagging import TaggingHead
from trainers.utils.arrays import Array, Arrays

_PAIR_POOLINGS = ("of_head", "of_tail", "forward", "backward")


class PooledCell(HeadCell):
    def __init__(self, spec: PooledHead, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(spec, parameters, sites, hardware)
        self.poolings, self.cosine = tuple(spec.poolings), spec.cosine
        layers = [_layer(layer, parameters, f"pooler.{index}", hardware) for index, layer in enumerate(spec.layers)]
        if spec.pool == "pooler":
            layers = [Dense(parameters, "pooler", spec.pooler_activation)]
        self.layers = nn.CellList(layers, auto_prefix=False)
        if spec.modules:  # their vector may be wider than any of the encoder's
            sites.least_width = parameters[f"{spec.name}.weight"].shape[1]

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        return self.head(self.dropout(self.vectors(states, batch), batch))

    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        vectors = self.pooled(states, batch)
        return unit_length(vectors) if self.cosine else vectors

    def pooled(self, states: Tensor, batch: Batch) -> Tensor:
        if not self.poolings:
            return states
        real = batch["real"][:, :, None]
        states = states.reshape(real.shape[0], real.shape[1], -1) * real
        parts = [_pool(pooling, states, real) for pooling in self.poolings]
        vectors = ops.concat(parts, 1) if len(parts) > 1 else parts[0]
        for layer in self.layers:
            vectors = layer(vectors)
        return vectors


class SoftmaxCell(PooledCell):
    def loss_inputs(self, piece: Piece) -> Arrays:
        arrays = piece.arrays
        inputs = {"targets": arrays["targets"] if "targets" in arrays else _one_hot(arrays["labels"], self.classes)}
        if "allowed_classes" in arrays:
            inputs["ruled_out_classes"] = _ruled_out(arrays["allowed_classes"])
        return inputs

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        if "ruled_out_classes" in batch:
            logits = ops.add(logits, batch["ruled_out_classes"])
        return _cross_entropy(logits, batch["targets"])


class SigmoidCell(PooledCell):
    def loss_inputs(self, piece: Piece) -> Arrays:
        return {name: piece.arrays[name] for name in ("targets", "label_weights") if name in piece.arrays}

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        each = ops.softplus(logits) - batch["targets"] * logits
        if "label_weights" in batch:
            each = each * batch["label_weights"]
        return each.sum(axis=1)


class Dense(nn.Cell):
    def __init__(self, parameters: Parameters, name: str, activation: str | None) -> None:
        super().__init__(auto_prefix=False)
        self.linear, self.activation = Linear(parameters, name), activation

    def construct(self, vectors: Tensor) -> Tensor:
        values = self.linear(vectors)
        return values if self.activation is None else activate(self.activation, values)


class Normalize(nn.Cell):
    def construct(self, vectors: Tensor) -> Tensor:
        return unit_length(vectors)


def _layer(layer: Layer, parameters: Parameters, name: str, hardware: Hardware) -> nn.Cell:
    if layer["kind"] == "dense":
        return Dense(parameters, name, layer["activation"])
    return Norm(parameters, name, NORM_EPSILON, hardware) if layer["kind"] == "layer_norm" else Normalize()


def _pool(pooling: str, states: Tensor, real: Tensor) -> Tensor:
    """Return one vector for each row. The states of the padding must be 0."""
    if pooling in ("cls", "pooler"):
        return states[:, 0]
    if pooling == "max":
        return ops.amax(states - 1e4 * (1 - real), 1)
    tokens = ops.maximum(real.sum(axis=1), 1.0)
    if pooling == "mean":
        return states.sum(axis=1) / tokens
    if pooling == "sqrt_mean":
        return states.sum(axis=1) * ops.rsqrt(tokens)
    positions = ops.cumsum(real, 1)
    if pooling == "last":
        return (states * ops.relu(positions - tokens[:, None] + 1)).sum(axis=1)
    return (states * positions).sum(axis=1) / (tokens * (tokens + 1) / 2)


def build_tagging(spec: TaggingHead, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> HeadCell:
    return (CRFCell if spec.crf else TaggingCell)(spec, parameters, sites, hardware)


class TaggingCell(HeadCell):
    def __init__(self, spec: TaggingHead, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(spec, parameters, sites, hardware)
        self.middle = Linear(parameters, "middle") if spec.middle_size else None

    def loss_inputs(self, piece: Piece) -> Arrays:
        arrays = piece.arrays
        targets = arrays["tag_targets"] if "tag_targets" in arrays else _one_hot(arrays["gold_tags"], self.classes)
        return {"tag_targets": targets * arrays["unit_mask"][..., None].astype(np.float32), **_ruled_out_tags(piece)}

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return each row's loss. With allowed tags it is a difference, in which the gold tags' scores cancel out."""
        if "ruled_out_tags" in batch:
            return self.gold_losses(logits, batch) - self.gold_losses(ops.add(logits, batch["ruled_out_tags"]), batch)
        return self.gold_losses(logits, batch)

    def gold_losses(self, logits: Tensor, batch: Batch) -> Tensor:
        return _cross_entropy(logits, batch["tag_targets"])

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        rows, length = batch["real"].shape
        return ops.reshape(self.head(self._features(self.dropout(states, batch))), (rows, length, -1))

    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        rows, length = batch["real"].shape
        return ops.reshape(self._features(states), (rows, length, -1))

    def _features(self, states: Tensor) -> Tensor:
        return states if self.middle is None else ops.relu(self.middle(states))


class CRFCell(TaggingCell):
    def __init__(self, spec: TaggingHead, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(spec, parameters, sites, hardware)
        self.crf = CRF(spec.constraints(), parameters, hardware)

    def loss_inputs(self, piece: Piece) -> Arrays:
        soft = super().loss_inputs(piece) if "tag_targets" in piece.arrays else {}
        return {**crf_inputs(piece.arrays, self.classes), **soft, **_ruled_out_tags(piece)}

    def gold_losses(self, logits: Tensor, batch: Batch) -> Tensor:
        if "tag_targets" in batch:
            return self.crf(logits, batch) + _cross_entropy(logits, batch["tag_targets"])
        return self.crf(logits, batch)


def _ruled_out_tags(piece: Piece) -> Arrays:
    return {"ruled_out_tags": _ruled_out(piece.arrays["allowed_tags"])} if "allowed_tags" in piece.arrays else {}


def _ruled_out(allowed: Array) -> Array:
    """Return the logarithms of weights from 0 to 1."""
    return np.log(allowed, out=np.full(allowed.shape, RULED_OUT, np.float32), where=allowed > 0, dtype=np.float32)


def _one_hot(labels: Array, classes: int) -> Array:
    return (labels[..., None] == np.arange(classes)).astype(np.float32)


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -(targets * log_softmax(logits)).reshape(logits.shape[0], -1).sum(axis=1)


class TokenCell(HeadCell):
    """Gives logits for each token."""

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        rows, length = batch["real"].shape
        return ops.reshape(self.head(self.dropout(states, batch)), (rows, length, -1))


class SpanCell(TokenCell):
    def __init__(self, spec: SpanHead, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(spec, parameters, sites, hardware)
        self.types, self.width = spec.types, spec.width

    def loss_inputs(self, piece: Piece) -> Arrays:
        """Return the spans and their labels. `lasts` indexes the tokens of all rows, one row after the other."""
        lasts, exists = spans_from(piece.arrays["unit_mask"], self.width)
        rows, length, _ = lasts.shape
        gold = piece.arrays["gold_spans"]
        return {
            "lasts": (lasts + length * np.arange(rows)[:, None, None]).astype(np.int32),
            "counted": exists[..., None].astype(np.float32),
            "span_targets": gold.astype(np.float32),
            "log_missed": _ruled_out(piece.arrays["unmarked"][:, None, None] * ~gold),
        }

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return each row's loss. A token's first span ends where it begins, so one gather gives both edges."""
        rows, length, size = logits.shape
        tokens, types, width = rows * length, self.types, self.width
        at_last = ops.gather(ops.reshape(logits, (tokens, size)), ops.reshape(batch["lasts"], (tokens, width)), 0)
        query, key = self._part(at_last, 0, KEY_SIZE, 1), self._part(at_last, KEY_SIZE, KEY_SIZE, width)
        beginnings = self._part(at_last, 2 * KEY_SIZE, types, 1)
        insides = self._part(at_last, 2 * KEY_SIZE + types, types, width)
        ends = self._part(at_last, 2 * KEY_SIZE + 2 * types, types, width)
        from_first = beginnings - self._part(insides, 0, types, 1) + (BEGINNING_PRIOR - INSIDE_PRIOR)
        pairs = (key * query).sum(axis=2, keepdims=True) * KEY_SIZE**-0.5
        scores = ops.reshape(
            ops.cumsum(insides + INSIDE_PRIOR, 1) + from_first + ends + pairs, batch["span_targets"].shape
        )
        missed = ops.softplus(scores + batch["log_missed"])  # a span that is not marked may be an entity all the same
        each = (ops.softplus(scores) - batch["span_targets"] * scores - missed) * batch["counted"]
        return ops.reshape(each, (rows, -1)).sum(axis=1)

    def _part(self, values: Tensor, first: int, size: int, widths: int) -> Tensor:
        return SLICE(values, (0, 0, first), (values.shape[0], widths, size))


class RelationCell(TokenCell):
    def __init__(self, spec: RelationHead, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(spec, parameters, sites, hardware)
        self.output_layer, self.multiply = Linear(parameters, OUTPUT_LAYER), ops.BatchMatMul()

    def loss_inputs(self, piece: Piece) -> Arrays:
        """Return the pairs' poolings and labels, padded to one of a few counts of pairs."""
        count = bucket(int(np.count_nonzero(piece.arrays["pair_weights"].any(axis=(0, 2)))))
        pairs, targets, weights = (with_length(piece.arrays[name], count) for name in PAIR_ARRAYS)
        poolings = zip(_PAIR_POOLINGS, pair_pooling(pairs, piece.arrays["unit_mask"]), strict=True)
        return {**dict(poolings), "pair_targets": targets, "pair_weights": weights}

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        head = self.multiply(batch["of_head"], self._vectors(logits, 0))
        head_factor = self.multiply(batch["of_head"], self._vectors(logits, 1))
        tail = self.multiply(batch["of_tail"], self._vectors(logits, 2))
        tail_factor = self.multiply(batch["of_tail"], self._vectors(logits, 3))
        after = self.multiply(batch["forward"], ops.relu(self._vectors(logits, 4)))
        before = self.multiply(batch["backward"], ops.relu(self._vectors(logits, 5)))
        hidden = ops.relu(head + tail + head_factor * tail_factor + ops.log(after + before + 1))
        scores = ops.reshape(self.output_layer(ops.reshape(hidden, (-1, HIDDEN_SIZE))), batch["pair_targets"].shape)
        each = (ops.softplus(scores) - batch["pair_targets"] * scores) * batch["pair_weights"]
        return ops.reshape(each, (logits.shape[0], -1)).sum(axis=1)

    def _vectors(self, logits: Tensor, index: int) -> Tensor:
        return SLICE(logits, (0, 0, index * HIDDEN_SIZE), (logits.shape[0], logits.shape[1], HIDDEN_SIZE))
