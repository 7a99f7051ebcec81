"""The built-in post-norm transformer: BERT, RoBERTa, XLM-R, DistilBERT and ELECTRA."""

from dataclasses import dataclass, replace

from trainers.models.encoders.encoder import Activation, Spelling, Transformer
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Shapes


@dataclass(frozen=True, kw_only=True)
class PostNormEncoder(Transformer):
    """BERT, RoBERTa, XLM-R, DistilBERT and ELECTRA: one network under different names."""

    kind = "post_norm"
    takes_spelling = True
    word_table = "encoder.embeddings.words.weight"

    vocabulary: int
    first_position: int  # RoBERTa leaves its first rows unused
    embedding_size: int  # ELECTRA's may be smaller than its hidden size
    feed_forward_size: int
    layers: int
    heads: int
    activation: Activation
    norm_epsilon: float
    dropout: float
    attention_dropout: float
    attention_output_dropout: float  # DistilBERT has none

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position

    def with_dropout(self, rate: float) -> "PostNormEncoder":
        return replace(self, dropout=rate, attention_dropout=rate, attention_output_dropout=rate)

    def with_layers(self, count: int) -> "PostNormEncoder":
        return replace(self, layers=count)

    def new_shapes(self) -> Shapes:
        return {"spelling": (len(Spelling) - 1, self.embedding_size)} if self.spelling else {}

    def pretrained_shapes(self) -> Shapes:
        def norm(name: str, size: int) -> Shapes:
            return {f"{name}.weight": (size,), f"{name}.bias": (size,)}

        hidden, embedded = self.hidden_size, self.embedding_size
        tables = {"words": self.vocabulary, "positions": self.positions, "segments": self.segments}
        shapes: dict[str, tuple[int, ...]] = {
            f"embeddings.{name}.weight": (rows, embedded) for name, rows in tables.items() if rows
        }
        shapes |= norm("embeddings.norm", embedded)
        if embedded != hidden:
            shapes |= linear_shapes("embeddings.projection", embedded, hidden)
        for index in range(self.layers):
            shapes |= linear_shapes(f"layers.{index}.query_key_value", hidden, 3 * hidden)
            shapes |= linear_shapes(f"layers.{index}.attention_output", hidden, hidden)
            shapes |= norm(f"layers.{index}.attention_norm", hidden)
            shapes |= linear_shapes(f"layers.{index}.expand", hidden, self.feed_forward_size)
            shapes |= linear_shapes(f"layers.{index}.contract", self.feed_forward_size, hidden)
            shapes |= norm(f"layers.{index}.output_norm", hidden)
        return {f"encoder.{name}": shape for name, shape in shapes.items()}
