"""The post-norm encoder, computed on the real tokens alone."""

import torch
from torch import Tensor, nn

from trainers.backends.torch.dropout import add_with_dropout, dropout
from trainers.backends.torch.encoders.attention import Attention, Packing, choose_attention
from trainers.backends.torch.encoders.transformer import ACTIVATIONS, TransformerModule, linear_for, run_layer
from trainers.config.training import ComputeOptions
from trainers.models.encoders.post_norm import PostNormEncoder


def build_post_norm(spec: PostNormEncoder, options: ComputeOptions) -> TransformerModule:
    return TransformerModule(spec, PaddingFreeEncoder(spec, options))


class PaddingFreeEncoder(nn.Module):
    """Takes a padded batch, and returns padded states that are zero on the padding."""

    def __init__(self, spec: PostNormEncoder, options: ComputeOptions) -> None:
        super().__init__()
        self.spec, self.options = spec, options
        self.embeddings = Embeddings(spec)
        self.layers = nn.ModuleList(Layer(spec, linear_for(options)) for _ in range(spec.layers))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        token_type_ids: Tensor | None = None,
        added: Tensor | None = None,
    ) -> Tensor:
        """Return the last hidden states. `added` is added to the tokens' embeddings."""
        packing = Packing(attention_mask, input_ids.device)
        words = packing.pack(input_ids)
        segments = torch.zeros_like(words) if token_type_ids is None else packing.pack(token_type_ids)
        states = self.embeddings(words, packing.positions, segments, None if added is None else packing.pack(added))
        rate = self.spec.attention_dropout if self.training else 0.0
        attend = choose_attention(packing, self.spec.heads, self.spec.hidden_size, rate, self.options.kernels)
        for layer in self.layers:
            states = run_layer(layer, self.options, states, attend)
        return packing.unpack(states)


class Embeddings(nn.Module):
    def __init__(self, spec: PostNormEncoder) -> None:
        super().__init__()
        size = spec.embedding_size
        self.first_position = spec.first_position
        self.words = nn.Embedding.from_pretrained(torch.empty(spec.vocabulary, size), freeze=False)
        self.positions = nn.Embedding(spec.positions, size)
        self.segments = nn.Embedding(spec.segments, size) if spec.segments else None
        self.norm = nn.LayerNorm(size, spec.norm_epsilon)
        self.rate = spec.dropout
        self.projection = nn.Identity() if size == spec.hidden_size else nn.Linear(size, spec.hidden_size)

    def forward(self, words: Tensor, positions: Tensor, segments: Tensor, added: Tensor | None) -> Tensor:
        states = self.words(words) + self.positions(positions + self.first_position)
        if self.segments is not None:
            # A model with one segment reads both halves of a pair as that one.
            states = states + self.segments(segments.clamp(max=self.segments.num_embeddings - 1))
        if added is not None:
            states = states + added
        return self.projection(dropout(self.norm(states), self.rate, self.training))


class Layer(nn.Module):
    def __init__(self, spec: PostNormEncoder, linear: type[nn.Linear]) -> None:
        super().__init__()
        self.spec = spec
        size = spec.hidden_size
        self.query_key_value = linear(size, 3 * size)
        self.attention_output = linear(size, size)
        self.attention_norm = nn.LayerNorm(size, spec.norm_epsilon)
        self.expand = linear(size, spec.feed_forward_size)
        self.contract = linear(spec.feed_forward_size, size)
        self.output_norm = nn.LayerNorm(size, spec.norm_epsilon)

    def forward(self, states: Tensor, attend: Attention) -> Tensor:
        spec = self.spec
        change = self.attention_output(attend(self.query_key_value(states)))
        states = self.attention_norm(add_with_dropout(states, change, spec.attention_output_dropout, self.training))
        change = self.contract(ACTIVATIONS[spec.activation](self.expand(states)))
        return self.output_norm(add_with_dropout(states, change, spec.dropout, self.training))
