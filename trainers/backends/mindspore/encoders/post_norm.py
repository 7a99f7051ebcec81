"""The post-norm encoder on MindSpore."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.buckets import Piece
from trainers.backends.mindspore.encoders.transformer import Attention, SpellingHints, TransformerCell
from trainers.backends.mindspore.layers import Batch, DropoutSites, Hardware, Linear, Norm, Parameters, activate
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.utils.arrays import Arrays


class PostNormCell(TransformerCell):
    def __init__(self, spec: PostNormEncoder, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(sites, spec.heads, max(spec.hidden_size, spec.embedding_size))
        self.spec = spec
        self.embeddings = Embeddings(spec, parameters, sites, hardware)
        layers = [Layer(spec, parameters, f"encoder.layers.{index}", sites, hardware) for index in range(spec.layers)]
        self.layers = nn.CellList(layers, auto_prefix=False)

    def inputs(self, piece: Piece) -> Arrays:
        spec, arrays = self.spec, piece.arrays
        others = {"positions": spec.first_position + np.arange(arrays["input_ids"].shape[1])}
        if spec.segments:
            # A model with one segment reads both halves of a pair as that one.
            others["segments"] = np.minimum(arrays.get("token_type_ids", 0), spec.segments - 1)
        return self.look_ups(piece, **others)

    def construct(self, batch: Batch) -> Tensor:
        states, bias = self.embeddings(batch), self.padding_bias(batch)
        for layer in self.layers:
            states = layer(states, bias, batch)
        return states


class Embeddings(nn.Cell):
    def __init__(self, spec: PostNormEncoder, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        name = "encoder.embeddings"
        self.kinds = ("words", "positions", "segments") if spec.segments else ("words", "positions")
        self.tables = ms.ParameterTuple(parameters[f"{name}.{kind}.weight"] for kind in self.kinds)
        self.hints = SpellingHints(parameters, spec.embedding_size)
        self.norm = Norm(parameters, f"{name}.norm", spec.norm_epsilon, hardware)
        self.dropout = sites.dropout(spec.dropout)
        projects = spec.embedding_size != spec.hidden_size
        self.projection = Linear(parameters, f"{name}.projection") if projects else nn.Identity()

    def construct(self, batch: Batch) -> Tensor:
        states = ops.addn([ops.gather(self.tables[index], batch[kind], 0) for index, kind in enumerate(self.kinds)])
        return self.projection(self.dropout(self.norm(self.hints(states, batch)), batch))


class Layer(nn.Cell):
    def __init__(
        self, spec: PostNormEncoder, parameters: Parameters, name: str, sites: DropoutSites, hardware: Hardware
    ) -> None:
        super().__init__(auto_prefix=False)
        self.activation = spec.activation
        self.query_key_value = Linear(parameters, f"{name}.query_key_value", hardware)
        self.attention = Attention(spec.heads, spec.hidden_size, sites.dropout(spec.attention_dropout), hardware)
        self.attention_output = Linear(parameters, f"{name}.attention_output", hardware)
        self.attention_output_dropout = sites.dropout(spec.attention_output_dropout)
        self.attention_norm = Norm(parameters, f"{name}.attention_norm", spec.norm_epsilon, hardware)
        self.expand = Linear(parameters, f"{name}.expand", hardware)
        self.contract = Linear(parameters, f"{name}.contract", hardware)
        self.output_dropout = sites.dropout(spec.dropout)
        self.output_norm = Norm(parameters, f"{name}.output_norm", spec.norm_epsilon, hardware)

    def construct(self, states: Tensor, bias: Tensor, batch: Batch) -> Tensor:
        query, key, value = self.attention.by_head(self.query_key_value(states), batch)
        change = self.attention_output(self.attention(query, key, value, bias, batch))
        states = self.attention_norm(ops.add(states, self.attention_output_dropout(change, batch)))
        change = self.contract(activate(self.activation, self.expand(states)))
        return self.output_norm(ops.add(states, self.output_dropout(change, batch)))
