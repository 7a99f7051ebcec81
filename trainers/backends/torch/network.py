"""A model on PyTorch, from its encoder's module and its head's."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from trainers.backends.protocol import ComputeOptions
from trainers.backends.torch.encoders.hugging_face import HuggingFaceModule
from trainers.backends.torch.encoders.mlp import MLPModule
from trainers.backends.torch.encoders.modern_bert import build_modern_bert
from trainers.backends.torch.encoders.post_norm import build_post_norm
from trainers.backends.torch.encoders.tabm import TabMModule
from trainers.backends.torch.heads.cosine import CosineModule
from trainers.backends.torch.heads.global_pointer import GlobalPointerModule
from trainers.backends.torch.heads.pooled import PooledModule
from trainers.backends.torch.heads.sigmoid import SigmoidModule
from trainers.backends.torch.heads.span import SpanModule
from trainers.backends.torch.heads.tagging import TaggingModule
from trainers.backends.torch.parts import Batch, EncoderModule, HeadModule
from trainers.models.architecture import Architecture
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.encoders.tabm import TabM
from trainers.models.heads.cosine import CosineHead
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.sigmoid import SigmoidHead
from trainers.models.heads.softmax import SoftmaxHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.utils.registry import look_up

LOW_PRECISION = {"bf16": torch.bfloat16, "fp16": torch.float16}

BUILDERS: dict[type, Callable[..., Any]] = {
    MLP: MLPModule,
    TabM: TabMModule,
    PostNormEncoder: build_post_norm,
    ModernBert: build_modern_bert,
    HuggingFaceEncoder: HuggingFaceModule,
    SoftmaxHead: PooledModule,
    CosineHead: CosineModule,
    SigmoidHead: SigmoidModule,
    TaggingHead: TaggingModule,
    SpanHead: SpanModule,
    GlobalPointerHead: GlobalPointerModule,
}


class Network(nn.Module):
    """Returns each row's loss in training mode, and otherwise its logits.

    Both have one entry a row, in a shape that only the batch's decides, so DataParallel can gather them.
    """

    def __init__(self, architecture: Architecture, options: ComputeOptions) -> None:
        super().__init__()
        encoder, head = architecture.encoder, architecture.head
        self.encoder: EncoderModule = look_up(BUILDERS, type(encoder), "The torch backend")(encoder, options)
        self.head: HeadModule = look_up(BUILDERS, type(head), "The torch backend")(head, encoder.output_size)
        self.members = encoder.members
        self.low_precision = LOW_PRECISION.get(options.precision)  # what training computes the features in

    def forward(self, batch: Batch) -> Tensor:
        # Entered here because DataParallel's threads would not inherit the type.
        lowered = self.low_precision and self.training
        with torch.autocast(self.head.head.weight.device.type, self.low_precision) if lowered else nullcontext():
            features = self.head.features(self.encoder(batch), batch)
        logits = self.head(features.float())
        return self._losses(logits, batch) if self.training else logits

    def _losses(self, logits: Tensor, batch: Batch) -> Tensor:
        if self.members == 1:
            return self.head.losses(logits, batch)
        truth = {
            name: batch[name].repeat_interleave(self.members, 0) for name in ("labels", "targets") if name in batch
        }
        return self.head.losses(logits, truth).view(-1, self.members).mean(dim=1)
