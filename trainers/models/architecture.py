"""A model is an encoder and its heads. Each backend builds it from their descriptions, and so does the export."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from trainers.models.encoders.encoder import Encoder
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.encoders.tabm import TabM
from trainers.models.encoders.trees import Trees
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.head import Head
from trainers.models.heads.pooled import SigmoidHead, SoftmaxHead
from trainers.models.heads.relations import RelationHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.weights import initial_weights
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.errors import look_up

ENCODERS = {encoder.kind: encoder for encoder in (MLP, TabM, Trees, PostNormEncoder, ModernBert, HuggingFaceEncoder)}
HEADS = {head.kind: head for head in (SoftmaxHead, SigmoidHead, TaggingHead, SpanHead, GlobalPointerHead, RelationHead)}


@dataclass(frozen=True)
class Architecture:
    encoder: Encoder
    heads: Sequence[Head]  # one for each of the task's targets; only the first may pool

    @property
    def head(self) -> Head:
        """The first head. The vectors that it reads are the model's embeddings."""
        return self.heads[0]

    @property
    def reads_pairs(self) -> bool:
        return all(head.reads_pairs for head in self.heads)

    @property
    def reads_first_token_alone(self) -> bool:
        return all(head.reads_first_token_alone for head in self.heads)

    @property
    def torch_only(self) -> list[str]:
        """The parts that MindSpore lacks, as the user asks for them."""
        return [name for name in (*(head.torch_only for head in self.heads), self.encoder.torch_only) if name]

    def with_head(self, head: Head) -> "Architecture":
        """Return a copy with another first head."""
        return Architecture(self.encoder, [head, *self.heads[1:]])

    def decode(self, logits: Sequence[Array], batch: Arrays, weights: Arrays) -> Arrays:
        """Return the outputs of all heads, from the logits of each."""
        outputs: dict[str, Array] = {}
        for head, own in zip(self.heads, logits, strict=True):
            outputs |= head.decode(own, batch, weights)
        return outputs

    def probabilities_in(self, outputs: Arrays, batch: Arrays) -> Arrays:
        for head in self.heads:
            outputs = head.probabilities_in(outputs, batch)
        return outputs

    def same_answers(
        self, logits: Sequence[Array], batch: Arrays, weights: Arrays, outputs: Arrays, tolerance: float
    ) -> bool:
        pairs = zip(self.heads, logits, strict=True)
        return all(head.same_answers(own, batch, weights, outputs, tolerance) for head, own in pairs)

    def new_shapes(self) -> Shapes:
        """Return the shapes of the weights that are drawn from the seed."""
        shapes = dict(self.encoder.new_shapes())
        for head in self.heads:
            shapes |= head.shapes(self.encoder.output_size)
        return shapes

    def initial_weights(self, seed: int) -> dict[str, Array]:
        own = self.encoder.initial_weights(seed)
        usual = {name: shape for name, shape in self.new_shapes().items() if name not in own}
        return {**own, **initial_weights(usual, seed)}

    def shapes(self) -> Shapes:
        return {**self.encoder.pretrained_shapes(), **self.new_shapes()}

    def to_json(self) -> dict[str, Any]:
        return {
            "encoder": {"kind": self.encoder.kind, **asdict(self.encoder)},
            "heads": [{"kind": head.kind, **asdict(head)} for head in self.heads],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Architecture":
        return cls(_part(ENCODERS, **saved["encoder"]), [_part(HEADS, **head) for head in saved["heads"]])


def _part(table: Mapping[str, Any], kind: str, **fields: Any) -> Any:
    return look_up(table, kind, "This release")(**fields)
