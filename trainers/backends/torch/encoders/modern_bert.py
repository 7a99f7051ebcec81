"""ModernBERT, computed on the real tokens alone."""

import torch
from torch import Tensor, nn

from trainers.backends.torch.devices import to_device
from trainers.backends.torch.dropout import add_with_dropout, dropout
from trainers.backends.torch.encoders.attention import Attention, Packing, choose_attention
from trainers.backends.torch.encoders.transformer import ACTIVATIONS, TransformerModule, linear_for, rotate, run_layer
from trainers.config.training import ComputeOptions
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.rotary import rotations


def build_modern_bert(spec: ModernBert, options: ComputeOptions) -> TransformerModule:
    return TransformerModule(spec, ModernBertEncoder(spec, options))


class ModernBertEncoder(nn.Module):
    def __init__(self, spec: ModernBert, options: ComputeOptions) -> None:
        super().__init__()
        self.spec, self.options = spec, options
        words = nn.Embedding.from_pretrained(torch.empty(spec.vocabulary, spec.hidden_size), freeze=False)
        self.embeddings = nn.ModuleDict({"words": words, "norm": _norm(spec)})
        linear = linear_for(options)
        self.layers = nn.ModuleList(Layer(spec, linear, is_first=index == 0) for index in range(len(spec.is_global)))
        self.final_norm = _norm(spec)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, segments: object, added: Tensor | None) -> Tensor:
        packing = Packing(attention_mask, input_ids.device)
        states = self.embeddings["words"](packing.pack(input_ids))
        states = self.embeddings["norm"](states if added is None else states + packing.pack(added))
        states = dropout(states, self.spec.embedding_dropout, self.training)
        attentions = {each: self._attention(packing, input_ids.shape[1], each) for each in set(self.spec.is_global)}
        for layer, is_global in zip(self.layers, self.spec.is_global, strict=True):
            states = run_layer(layer, self.options, states, attentions[is_global])
        return packing.unpack(self.final_norm(states))

    def _attention(self, packing: Packing, length: int, is_global: bool) -> Attention:
        spec = self.spec
        theta, radius = spec.attention_of(is_global)
        rate = spec.attention_dropout if self.training else 0.0
        attend = choose_attention(packing, spec.heads, spec.hidden_size, rate, self.options.kernels, radius)
        cosines, sines = (
            to_device(torch.from_numpy(each), packing.device)[packing.positions, None]
            for each in rotations(length, spec.hidden_size // spec.heads, theta)
        )

        def with_rotation(query_key_value: Tensor) -> Tensor:
            query_key, value = query_key_value.split([2 * spec.hidden_size, spec.hidden_size], dim=1)
            rotated = rotate(query_key.unflatten(1, (2 * spec.heads, -1)), cosines, sines)
            return attend(torch.cat([rotated.flatten(1).to(value.dtype), value], dim=1))

        return with_rotation


class Layer(nn.Module):
    def __init__(self, spec: ModernBert, linear: type[nn.Linear], is_first: bool) -> None:
        super().__init__()
        self.spec, size = spec, spec.hidden_size
        self.attention_norm = nn.Identity() if is_first else _norm(spec)
        self.query_key_value = linear(size, 3 * size, bias=False)
        self.attention_output = linear(size, size, bias=False)
        self.feed_forward_norm = _norm(spec)
        self.expand = linear(size, 2 * spec.feed_forward_size, bias=False)
        self.contract = linear(spec.feed_forward_size, size, bias=False)

    def forward(self, states: Tensor, attend: Attention) -> Tensor:
        spec = self.spec
        change = self.attention_output(attend(self.query_key_value(self.attention_norm(states))))
        states = add_with_dropout(states, change, spec.attention_dropout, self.training)
        inputs, gates = self.expand(self.feed_forward_norm(states)).chunk(2, dim=1)
        gated = dropout(ACTIVATIONS[spec.activation](inputs) * gates, spec.feed_forward_dropout, self.training)
        return states + self.contract(gated)


def _norm(spec: ModernBert) -> nn.LayerNorm:
    return nn.LayerNorm(spec.hidden_size, spec.norm_epsilon, bias=False)
