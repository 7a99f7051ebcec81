"""ModernBERT (Warner et al., 2024): pre-norm, no biases, rotary positions, local attention, a gated feed-forward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainers.models.encoders.encoder import Activation, Spelling, Transformer
from trainers.utils.arrays import Shapes


@dataclass(frozen=True, kw_only=True)
class ModernBert(Transformer):
    kind = "modern_bert"
    takes_spelling = True
    word_table = "encoder.embeddings.words.weight"

    vocabulary: int
    feed_forward_size: int
    heads: int
    is_global: Sequence[bool]  # for each layer, whether its attention reaches the whole row
    radius: int  # the tokens on each side that the other layers attend to
    global_theta: float  # the base of the rotary angles
    local_theta: float
    activation: Activation
    norm_epsilon: float
    embedding_dropout: float
    attention_dropout: float
    feed_forward_dropout: float

    def attention_of(self, is_global: bool) -> tuple[float, int | None]:
        """Return the rotary theta and the attention radius of a global or a local layer."""
        return (self.global_theta, None) if is_global else (self.local_theta, self.radius)

    def with_dropout(self, rate: float) -> "ModernBert":
        return replace(self, embedding_dropout=rate, attention_dropout=rate, feed_forward_dropout=rate)

    def with_layers(self, count: int) -> "ModernBert":
        return replace(self, is_global=self.is_global[:count])

    def new_shapes(self) -> Shapes:
        return {"spelling": (len(Spelling) - 1, self.hidden_size)} if self.spelling else {}

    def pretrained_shapes(self) -> Shapes:
        size, wide = self.hidden_size, self.feed_forward_size
        of_layer = {
            "attention_norm": (size,),
            "query_key_value": (3 * size, size),
            "attention_output": (size, size),
            "feed_forward_norm": (size,),
            "expand": (2 * wide, size),
            "contract": (size, wide),
        }
        shapes = {"embeddings.words": (self.vocabulary, size), "embeddings.norm": (size,), "final_norm": (size,)}
        for index in range(len(self.is_global)):
            shapes |= {f"layers.{index}.{part}": shape for part, shape in of_layer.items()}
        shapes.pop("layers.0.attention_norm", None)  # the embeddings have just been normalised
        return {f"encoder.{name}.weight": shape for name, shape in shapes.items()}
