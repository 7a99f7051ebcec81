"""The heads and their losses on PyTorch. `trainers.models.heads` describes what each computes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.backends.torch.crf import CRF
from trainers.backends.torch.devices import to_device
from trainers.backends.torch.encoders.transformer import ACTIVATIONS, rotate
from trainers.backends.torch.parts import Batch, HeadModule
from trainers.models.heads import global_pointer
from trainers.models.heads.pooled import NORM_EPSILON, RULED_OUT, Layer, PooledHead
from trainers.models.heads.relations import HIDDEN_SIZE, OUTPUT_LAYER, VECTORS, RelationHead, pair_pooling
from trainers.models.heads.span import BEGINNING_PRIOR, INSIDE_PRIOR, KEY_SIZE, SpanHead, spans_from
from trainers.models.heads.tagging import TaggingHead
from trainers.models.rotary import rotations
from trainers.utils.arrays import SHORTEST


class PooledModule(HeadModule):
    def __init__(self, spec: PooledHead, input_size: int) -> None:
        super().__init__(spec)
        self.poolings, self.cosine = spec.poolings, spec.cosine
        layers, size = nn.Sequential(), input_size * max(1, len(spec.poolings))
        for layer in spec.layers:
            layers.append(_layer(layer, size))
            size = layer.get("size", size)
        self.pooler = Dense(size, size, True, spec.pooler_activation) if spec.pool == "pooler" else layers
        self.add_linear(size, spec.num_logits)

    def features(self, states: Tensor, batch: Batch) -> Tensor:
        vectors = states
        if self.poolings:
            real = to_device(batch["attention_mask"].bool(), states.device).unsqueeze(2)
            vectors = self.pooler(torch.cat([_pool(pooling, states, real) for pooling in self.poolings], dim=1))
        if self.cosine:
            vectors = functional.normalize(vectors.float(), eps=SHORTEST)
        return super().features(vectors, batch)


class SoftmaxModule(PooledModule):
    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        if "allowed_classes" in batch:
            logits = logits + RULED_OUT * ~batch["allowed_classes"]
        return _cross_entropy(logits, batch.get("targets"), batch["labels"])


class SigmoidModule(PooledModule):
    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        targets, weights = batch["targets"], batch.get("label_weights")
        return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none").sum(dim=1)


def _cross_entropy(logits: Tensor, soft_targets: Tensor | None, labels: Tensor) -> Tensor:
    if soft_targets is None:
        return functional.cross_entropy(logits.movedim(-1, 1), labels, reduction="none")
    return -(soft_targets * logits.log_softmax(dim=-1)).sum(dim=-1)


class Dense(nn.Linear):
    def __init__(self, inputs: int, outputs: int, bias: bool, activation: str | None) -> None:
        super().__init__(inputs, outputs, bias)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        values = super().forward(input)
        return ACTIVATIONS[self.activation](values) if self.activation else values


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors.float(), eps=SHORTEST)


def _layer(layer: Layer, size: int) -> nn.Module:
    if layer["kind"] == "dense":
        return Dense(size, layer["size"], layer["bias"], layer["activation"])
    return nn.LayerNorm(size, NORM_EPSILON) if layer["kind"] == "layer_norm" else Normalize()


def _pool(pooling: str, states: Tensor, real: Tensor) -> Tensor:
    if pooling in ("cls", "pooler"):
        return states[:, 0]
    if pooling == "max":
        return states.masked_fill(~real, -1e4).max(dim=1).values
    weights = real
    if pooling == "last":
        weights = real & (real.cumsum(dim=1) == real.sum(dim=1, keepdim=True))
    if pooling == "weighted_mean":
        weights = (real * real.cumsum(dim=1)).float()
    total = weights.sum(dim=1).clamp(min=1)
    return (states * weights).sum(dim=1) / (total.sqrt() if pooling == "sqrt_mean" else total)


class TaggingModule(HeadModule):
    def __init__(self, spec: TaggingHead, input_size: int) -> None:
        super().__init__(spec)
        self.add_linear(spec.middle_size or input_size, spec.num_logits)
        self.crf = CRF(spec.constraints()) if spec.crf else None
        self.middle = nn.Linear(input_size, spec.middle_size) if spec.middle_size else None

    def features(self, states: Tensor, batch: Batch) -> Tensor:
        states = super().features(states, batch)
        return states if self.middle is None else self.middle(states).relu()

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        tagged = batch["unit_mask"].bool()
        if self.crf is None:
            return self._unit_losses(logits, batch, tagged)
        path_losses = self.crf(logits, batch["gold_tags"], tagged, batch.get("allowed_tags"))
        return path_losses + self._unit_losses(logits, batch, tagged) if "tag_targets" in batch else path_losses

    def _unit_losses(self, logits: Tensor, batch: Batch, tagged: Tensor) -> Tensor:
        if "allowed_tags" in batch:
            each = -(logits.log_softmax(dim=2) + batch["allowed_tags"].log()).logsumexp(dim=2)
        else:
            each = _cross_entropy(logits, batch.get("tag_targets"), batch["gold_tags"])
        return (each * to_device(tagged, each.device)).sum(dim=1)


class SpanModule(HeadModule):
    """Its loss is a binary cross-entropy for each span and type."""

    def __init__(self, spec: SpanHead, input_size: int) -> None:
        super().__init__(spec)
        self.spec = spec
        self.add_linear(input_size, spec.num_logits)

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        (count, length, _), device = logits.shape, logits.device
        lasts, exists = spans_from(batch["unit_mask"].cpu().numpy(), self.spec.width)
        rows, firsts = exists[..., 0].nonzero()
        # As places among all of the batch's tokens: [units], and [units, width].
        on_host = (rows, rows * length + firsts, rows[:, None] * length + lasts[rows, firsts], exists[rows, firsts])
        of_row, of_first, of_last, is_span = (to_device(torch.from_numpy(each), device) for each in on_host)

        def at(values: Tensor, places: Tensor) -> Tensor:
            return functional.embedding(places, values.flatten(0, 1))  # whose gradient is summed in a fixed order

        query, key, beginnings, insides, ends = logits.split(self.spec.parts, dim=2)
        steps = [at(beginnings, of_first[:, None]) + BEGINNING_PRIOR, at(insides, of_last[:, 1:]) + INSIDE_PRIOR]
        pairs = at(key, of_last) @ at(query, of_first).unsqueeze(2) / KEY_SIZE**0.5
        scores = torch.cat(steps, dim=1).cumsum(dim=1) + at(ends, of_last) + pairs
        gold = batch["gold_spans"].flatten(0, 1)[of_first]
        # A span that is not marked is no entity, or else one that was missed.
        missed = functional.softplus(scores + batch["unmarked"][of_row, None].log())
        each = (functional.softplus(scores) - torch.where(gold, scores, missed)) * is_span[..., None]
        return logits.new_zeros(count).index_add(0, of_row, each.sum(dim=(1, 2)))


class GlobalPointerModule(HeadModule):
    def __init__(self, spec: global_pointer.GlobalPointerHead, input_size: int) -> None:
        super().__init__(spec)
        self.add_linear(input_size, spec.num_logits)

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        return span_losses(logits, batch["gold_spans"], batch["unit_mask"], batch.get("unmarked"))


def span_losses(logits: Tensor, entities: Tensor, unit_mask: Tensor, unmarked: Tensor | None = None) -> Tensor:
    """Return GlobalPointer's loss for each row, summed over the types.

    It is a soft maximum of how far the other spans score above 0, and the entities below. Unlike a sum over spans, it
    is not swamped by the thousands that are no entity.
    """
    query, key, starts, ends = logits.split(global_pointer.head_sizes(entities.shape[1]), dim=2)
    cosines, sines = (
        to_device(torch.from_numpy(each), logits.device) for each in rotations(logits.shape[1], global_pointer.KEY_SIZE)
    )
    pairs = rotate(query, cosines, sines) @ rotate(key, cosines, sines).mT / global_pointer.KEY_SIZE**0.5
    scores = pairs[:, None] + starts.mT[..., None] + ends.mT[:, :, None]
    units = to_device(unit_mask.bool(), logits.device)
    others = (units[:, :, None] & units[:, None]).triu()[:, None] & ~entities
    of_others = scores
    if unmarked is not None:
        of_others = scores + (1 - unmarked.float()).log().clamp(min=RULED_OUT)[..., None, None]
    return (_soft_excess(of_others, others) + _soft_excess(-scores, entities)).sum(dim=1)


def _soft_excess(scores: Tensor, counted: Tensor) -> Tensor:
    """Return log(1 + the sum of exp(score)) over the counted spans."""
    return functional.softplus(scores.masked_fill(~counted, -1e9).flatten(2).logsumexp(dim=2))


class RelationModule(HeadModule):
    """Its loss is a binary cross-entropy for each pair of gold entities and each relation."""

    def __init__(self, spec: RelationHead, input_size: int) -> None:
        super().__init__(spec)
        self.add_linear(input_size, spec.num_logits)
        self.add_module(OUTPUT_LAYER, nn.Linear(HIDDEN_SIZE, spec.relations))

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        pooling = pair_pooling(batch["pairs"].cpu().numpy(), batch["unit_mask"].cpu().numpy())
        of_head, of_tail, forward, backward = to_device(torch.from_numpy(pooling), logits.device)
        head, head_factor, tail, tail_factor, after, before = logits.chunk(VECTORS, dim=2)
        between = (forward @ after.relu() + backward @ before.relu()).log1p()
        hidden = of_head @ head + of_tail @ tail + (of_head @ head_factor) * (of_tail @ tail_factor) + between
        scores = self.get_submodule(OUTPUT_LAYER)(hidden.relu())
        targets, weights = batch["pair_targets"], batch["pair_weights"]
        return functional.binary_cross_entropy_with_logits(scores, targets, weights, reduction="none").sum(dim=(1, 2))
