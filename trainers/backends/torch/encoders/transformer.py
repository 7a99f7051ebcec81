"""What the built-in transformers share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from trainers.backends.torch.parts import Batch, EncoderModule
from trainers.config.training import ComputeOptions
from trainers.models.encoders.encoder import Transformer

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "tanh": torch.tanh,
}


class TransformerModule(EncoderModule):
    """Adds the spelling hints to an `encoder` that takes ids, mask, segments and what to add to the embeddings."""

    def __init__(self, spec: Transformer, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.spelling = nn.Parameter(torch.zeros(spec.new_shapes()["spelling"])) if spec.spelling else None

    def forward(self, batch: Batch) -> Tensor:
        added = None
        if self.spelling is not None:  # plain spelling, the first, adds nothing
            added = functional.embedding(batch["spelling"], functional.pad(self.spelling, (0, 0, 1, 0)))
        return self.encoder(batch["input_ids"], batch["attention_mask"], batch.get("token_type_ids"), added)

    def word_embeddings(self) -> Tensor:
        return self.encoder.get_parameter("embeddings.words.weight")


def run_layer(layer: nn.Module, options: ComputeOptions, *inputs: Any) -> Tensor:
    recomputed = options.gradient_checkpointing and layer.training
    return checkpoint(layer, *inputs, use_reentrant=False) if recomputed else layer(*inputs)


def rotate(vectors: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """Apply rotary positions along the last axis."""
    real, imaginary = vectors.chunk(2, dim=-1)
    return torch.cat([real * cosines - imaginary * sines, real * sines + imaginary * cosines], dim=-1)


def linear_for(options: ComputeOptions) -> type[nn.Linear]:
    return _OneDnnLinear if options.kernels == "onednn" else _Linear


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Skip the initialization, which takes a second for bert-base. The weights are always loaded."""


class _OneDnnLinear(_Linear):
    """Sends fp32 products on the CPU to oneDNN, where torch would take MKL."""

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or torch.is_autocast_enabled("cpu") or not len(input):
            return super().forward(input)
        return super().forward(input.to_mkldnn()).to_dense()
