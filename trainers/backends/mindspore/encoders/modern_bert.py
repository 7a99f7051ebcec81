"""ModernBERT on MindSpore."""

import numpy as np
from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.buckets import Piece
from trainers.backends.mindspore.encoders.transformer import UNSEEN, Attention, SpellingHints, TransformerCell
from trainers.backends.mindspore.layers import Batch, DropoutSites, Hardware, Linear, Norm, Parameters, activate
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.rotary import rotations
from trainers.utils.arrays import Arrays


class ModernBertCell(TransformerCell):
    def __init__(self, spec: ModernBert, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(sites, spec.heads, max(spec.hidden_size, spec.feed_forward_size))
        self.spec, self.words = spec, parameters["encoder.embeddings.words.weight"]
        self.hints = SpellingHints(parameters, spec.hidden_size)
        self.norm = Norm(parameters, "encoder.embeddings.norm", spec.norm_epsilon, hardware)
        self.dropout = sites.dropout(spec.embedding_dropout)
        layers = [Layer(spec, parameters, index, sites, hardware) for index in range(len(spec.is_global))]
        self.layers = nn.CellList(layers, auto_prefix=False)
        self.final_norm = Norm(parameters, "encoder.final_norm", spec.norm_epsilon, hardware)

    def inputs(self, piece: Piece) -> Arrays:
        spec = self.spec
        length = piece.arrays["input_ids"].shape[1]
        inputs = dict(self.look_ups(piece))
        for kind, theta in (("global", spec.global_theta), ("local", spec.local_theta)):
            cosines, sines = rotations(length, spec.hidden_size // spec.heads, theta)
            inputs[f"{kind}_cosines"] = np.tile(cosines, 2)
            inputs[f"{kind}_sines"] = np.hstack([-sines, sines])
        too_far = np.abs(np.arange(length)[:, None] - np.arange(length)) > spec.radius
        return {**inputs, "window": (too_far * UNSEEN).astype(np.float32)}

    def construct(self, batch: Batch) -> Tensor:
        states = self.hints(ops.gather(self.words, batch["words"], 0), batch)
        states = self.dropout(self.norm(states), batch)
        bias = self.padding_bias(batch)
        biases = {"global": bias, "local": ops.add(bias, _tiled(batch["window"], bias))}
        for layer in self.layers:
            states = layer(states, biases[layer.kind], batch)
        return self.final_norm(states)


class Layer(nn.Cell):
    def __init__(
        self, spec: ModernBert, parameters: Parameters, index: int, sites: DropoutSites, hardware: Hardware
    ) -> None:
        super().__init__(auto_prefix=False)
        name, self.activation = f"encoder.layers.{index}", spec.activation
        self.kind = "global" if spec.is_global[index] else "local"
        self.cosines, self.sines = f"{self.kind}_cosines", f"{self.kind}_sines"
        self.attention_norm = (
            Norm(parameters, f"{name}.attention_norm", spec.norm_epsilon, hardware) if index else nn.Identity()
        )
        self.query_key_value = Linear(parameters, f"{name}.query_key_value", hardware)
        self.attention = Attention(spec.heads, spec.hidden_size, sites.dropout(spec.attention_dropout), hardware)
        self.attention_output = Linear(parameters, f"{name}.attention_output", hardware)
        self.attention_output_dropout = sites.dropout(spec.attention_dropout)
        self.feed_forward_norm = Norm(parameters, f"{name}.feed_forward_norm", spec.norm_epsilon, hardware)
        self.expand = Linear(parameters, f"{name}.expand", hardware)
        self.feed_forward_dropout = sites.dropout(spec.feed_forward_dropout)
        self.contract = Linear(parameters, f"{name}.contract", hardware)
        self.halves = ops.Split(-1, 2)

    def construct(self, states: Tensor, bias: Tensor, batch: Batch) -> Tensor:
        query, key, value = self.attention.by_head(self.query_key_value(self.attention_norm(states)), batch)
        attended = self.attention(self._rotated(query, batch), self._rotated(key, batch), value, bias, batch)
        states = ops.add(states, self.attention_output_dropout(self.attention_output(attended), batch))
        inputs, gates = self.halves(self.expand(self.feed_forward_norm(states)))
        gated = self.feed_forward_dropout(ops.mul(activate(self.activation, inputs), gates), batch)
        return ops.add(states, self.contract(gated))

    def _rotated(self, vectors: Tensor, batch: Batch) -> Tensor:
        real, imaginary = self.halves(vectors)
        swapped = ops.mul(ops.concat((imaginary, real), 3), _tiled(batch[self.sines], vectors))
        return ops.add(ops.mul(vectors, _tiled(batch[self.cosines], vectors)), swapped)


def _tiled(matrix: Tensor, like: Tensor) -> Tensor:
    """Repeat a matrix for each row and head."""
    return ops.tile(matrix, (like.shape[0], like.shape[1], 1, 1))
