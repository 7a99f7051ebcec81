"""A model on PyTorch, from the modules of its encoder and its heads."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from operator import add
from typing import Any

import torch
from torch import Tensor, nn

from trainers.backends.torch.encoders.hugging_face import HuggingFaceModule
from trainers.backends.torch.encoders.modern_bert import build_modern_bert
from trainers.backends.torch.encoders.post_norm import build_post_norm
from trainers.backends.torch.encoders.tables import MLPModule, TabMModule
from trainers.backends.torch.heads import (
    GlobalPointerModule,
    RelationModule,
    SigmoidModule,
    SoftmaxModule,
    SpanModule,
    TaggingModule,
)
from trainers.backends.torch.parts import Batch, EncoderModule, HeadModule
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.encoders.tabm import TabM
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.pooled import CLASS_ARRAYS, SigmoidHead, SoftmaxHead
from trainers.models.heads.relations import RelationHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.utils.errors import look_up

LOW_PRECISION = {"bf16": torch.bfloat16, "fp16": torch.float16}

BUILDERS: dict[type, Callable[..., Any]] = {
    MLP: MLPModule,
    TabM: TabMModule,
    PostNormEncoder: build_post_norm,
    ModernBert: build_modern_bert,
    HuggingFaceEncoder: HuggingFaceModule,
    SoftmaxHead: SoftmaxModule,
    SigmoidHead: SigmoidModule,
    TaggingHead: TaggingModule,
    SpanHead: SpanModule,
    GlobalPointerHead: GlobalPointerModule,
    RelationHead: RelationModule,
}


class Network(nn.Module):
    """Returns each row's loss in training mode, and otherwise a list with the logits of each head.

    Each of these has one entry for a row, in a shape that only the batch decides, so DataParallel can gather them.
    """

    def __init__(self, architecture: Architecture, options: ComputeOptions) -> None:
        super().__init__()
        encoder = architecture.encoder
        self.encoder: EncoderModule = _builder(encoder)(encoder, options)
        self.heads: Any = nn.ModuleList(_builder(head)(head, encoder.output_size) for head in architecture.heads)
        self.members = encoder.members
        self.low_precision = LOW_PRECISION.get(options.precision)  # what training computes the features in

    def forward(self, batch: Batch) -> Tensor | list[Tensor]:
        # Autocast is entered here because DataParallel's threads would not inherit it.
        lowered = self.low_precision and self.training
        with torch.autocast(self.heads[0].linear.weight.device.type, self.low_precision) if lowered else nullcontext():
            states = self.encoder(batch)
            features = [head.features(states, batch) for head in self.heads]
        logits = [head(own.float()) for head, own in zip(self.heads, features, strict=True)]
        if not self.training:
            return logits
        return reduce(add, (self._losses(head, own, batch) for head, own in zip(self.heads, logits, strict=True)))

    def _losses(self, head: HeadModule, logits: Tensor, batch: Batch) -> Tensor:
        if self.members == 1:
            return head.losses(logits, batch)
        for_members = {name: batch[name].repeat_interleave(self.members, 0) for name in CLASS_ARRAYS if name in batch}
        return head.losses(logits, for_members).view(-1, self.members).mean(dim=1)


def _builder(part: object) -> Callable[..., Any]:
    return look_up(BUILDERS, type(part), "The torch backend")
