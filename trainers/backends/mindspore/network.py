"""A model on MindSpore, from its encoder's cell and its head's."""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, nn

from trainers.backends.mindspore.dropout import Sites
from trainers.backends.mindspore.encoders.mlp import MLPCell
from trainers.backends.mindspore.encoders.modern_bert import ModernBertCell
from trainers.backends.mindspore.encoders.post_norm import PostNormCell
from trainers.backends.mindspore.encoders.tabm import TabMCell
from trainers.backends.mindspore.heads.cosine import CosineCell
from trainers.backends.mindspore.heads.pooled import PooledCell
from trainers.backends.mindspore.heads.sigmoid import SigmoidCell
from trainers.backends.mindspore.heads.span import SpanCell
from trainers.backends.mindspore.heads.tagging import build_tagging
from trainers.backends.mindspore.layers import Batch, Parameters, Target
from trainers.backends.mindspore.parts import EncoderCell, HeadCell
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.encoders.tabm import TabM
from trainers.models.heads.cosine import CosineHead
from trainers.models.heads.sigmoid import SigmoidHead
from trainers.models.heads.softmax import SoftmaxHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.utils.registry import look_up

BUILDERS: dict[type, Callable[..., Any]] = {
    MLP: MLPCell,
    TabM: TabMCell,
    PostNormEncoder: PostNormCell,
    ModernBert: ModernBertCell,
    SoftmaxHead: PooledCell,
    CosineHead: CosineCell,
    SigmoidHead: SigmoidCell,
    TaggingHead: build_tagging,
    SpanHead: SpanCell,
}


class Network(nn.Cell):
    def __init__(self, architecture: Architecture, parameters: Parameters, target: Target) -> None:
        super().__init__(auto_prefix=False)
        encoder, head, sites = architecture.encoder, architecture.head, Sites()
        self.encoder: EncoderCell = look_up(BUILDERS, type(encoder), "MindSpore")(encoder, parameters, sites, target)
        self.head: HeadCell = look_up(BUILDERS, type(head), "MindSpore")(head, parameters, sites, target)

    def construct(self, batch: Batch) -> Tensor:
        """The logits."""
        return self.head(self.encoder(batch), batch)
