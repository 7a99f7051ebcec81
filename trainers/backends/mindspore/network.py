"""A model on MindSpore, from the cells of its encoder and its heads."""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.encoders.modern_bert import ModernBertCell
from trainers.backends.mindspore.encoders.post_norm import PostNormCell
from trainers.backends.mindspore.encoders.tables import MLPCell, TabMCell
from trainers.backends.mindspore.heads import RelationCell, SigmoidCell, SoftmaxCell, SpanCell, build_tagging
from trainers.backends.mindspore.layers import Batch, DropoutSites, Hardware, Parameters
from trainers.backends.mindspore.parts import EncoderCell
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.encoders.tabm import TabM
from trainers.models.heads.pooled import SigmoidHead, SoftmaxHead
from trainers.models.heads.relations import RelationHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.utils.errors import look_up

BUILDERS: dict[type, Callable[..., Any]] = {
    MLP: MLPCell,
    TabM: TabMCell,
    PostNormEncoder: PostNormCell,
    ModernBert: ModernBertCell,
    SoftmaxHead: SoftmaxCell,
    SigmoidHead: SigmoidCell,
    TaggingHead: build_tagging,
    SpanHead: SpanCell,
    RelationHead: RelationCell,
}


class Network(nn.Cell):
    def __init__(self, architecture: Architecture, parameters: Parameters, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        sites = DropoutSites()

        def build(part: object) -> Any:
            return look_up(BUILDERS, type(part), "MindSpore")(part, parameters, sites, hardware)

        self.encoder: EncoderCell = build(architecture.encoder)
        self.heads = nn.CellList([build(head) for head in architecture.heads], auto_prefix=False)

    def construct(self, batch: Batch) -> list[Tensor]:
        """Return the logits of each head."""
        states = self.encoder(batch)
        return [head(states, batch) for head in self.heads]

    def losses(self, batch: Batch) -> Tensor:
        """Return the loss of each row, summed over the heads."""
        states = self.encoder(batch)
        return ops.addn([head.losses(head(states, batch), batch) for head in self.heads])
