"""A model is an encoder plus a head. Each backend builds it from their descriptions, and so does the export."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from trainers.models.encoders.encoder import Encoder
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.encoders.tabm import TabM
from trainers.models.heads.cosine import CosineHead
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.head import Head
from trainers.models.heads.sigmoid import SigmoidHead
from trainers.models.heads.softmax import SoftmaxHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.weights import initial_weights
from trainers.utils.arrays import Array, Shapes
from trainers.utils.registry import look_up

ENCODERS = {encoder.kind: encoder for encoder in (MLP, TabM, PostNormEncoder, ModernBert, HuggingFaceEncoder)}
HEADS = {head.kind: head for head in (SoftmaxHead, CosineHead, SigmoidHead, TaggingHead, SpanHead, GlobalPointerHead)}


@dataclass(frozen=True)
class Architecture:
    encoder: Encoder
    head: Head

    def new_shapes(self) -> Shapes:
        """Those of the weights that are drawn from the seed."""
        return {**self.encoder.new_shapes(), **self.head.shapes(self.encoder.output_size)}

    def initial_weights(self, seed: int) -> dict[str, Array]:
        own = self.encoder.initial_weights(seed)
        usual = {name: shape for name, shape in self.new_shapes().items() if name not in own}
        return {**own, **initial_weights(usual, seed)}

    def shapes(self) -> Shapes:
        return {**self.encoder.pretrained_shapes(), **self.new_shapes()}

    def to_json(self) -> dict[str, Any]:
        return {
            "encoder": {"kind": self.encoder.kind, **asdict(self.encoder)},
            "head": {"kind": self.head.kind, **asdict(self.head)},
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Architecture":
        return cls(_part(ENCODERS, **saved["encoder"]), _part(HEADS, **saved["head"]))


def _part(table: Mapping[str, Any], kind: str, **fields: Any) -> Any:
    return look_up(table, kind, "This release")(**fields)
