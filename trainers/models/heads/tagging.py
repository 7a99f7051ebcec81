"""A tag for each unit of a text, with a CRF or without. Unless it is `greedy`, only legal paths are decoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trainers.models.heads import bio
from trainers.models.heads.crf import CRF_WEIGHTS, CRFParameters
from trainers.models.heads.head import NEW, Head, places_among
from trainers.models.heads.other_tags import OtherTags
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Array, Arrays, Shapes


@dataclass(frozen=True)
class TaggingHead(Head):
    kind = "tagging"

    types: int
    crf: bool
    # Those of a converted model. As where it was trained, every token gets one, and any may follow any other.
    tags: Sequence[str] | None = None
    middle_size: int = 0  # a converted model may have a ReLU layer before the last
    greedy: bool = False  # each unit gets its likeliest tag, as in transformers' pipeline

    @property
    def num_logits(self) -> int:
        return len(self.tags) if self.tags else 2 * self.types + 1

    @property
    def mask(self) -> str:
        """The input that marks what gets a tag."""
        return "attention_mask" if self.tags else "unit_mask"

    def shapes(self, input_size: int) -> Shapes:
        tags = self.num_logits
        middle = linear_shapes("middle", input_size, self.middle_size) if self.middle_size else {}
        crf = dict(zip(CRF_WEIGHTS, [(tags,), (tags, tags), (tags,)], strict=True)) if self.crf else {}
        return {**middle, **super().shapes(self.middle_size or input_size), **crf}

    def constraints(self) -> CRFParameters:
        return CRFParameters.free(self.num_logits) if self.tags or self.greedy else bio.constraints(self.types)

    def crf_parameters(self, weights: Arrays) -> CRFParameters:
        return self.constraints() + CRFParameters.of(weights) if self.crf else self.constraints()

    def decode(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        tags, marginals = self.crf_parameters(weights).decode(logits, batch[self.mask])
        return {"tags": tags, "marginals": marginals}

    def same_answers(self, logits: Array, batch: Arrays, weights: Arrays, outputs: Arrays, tolerance: float) -> bool:
        return self.crf_parameters(weights).is_best(outputs["tags"], logits, batch[self.mask], tolerance)

    def settings(self) -> dict[str, Any]:
        return {"head": "crf" if self.crf else "softmax", "middle_size": self.middle_size}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        own = OtherTags(self.tags).nearest() if self.tags else range(self.num_logits)
        return [NEW if tag == NEW else own[tag] for tag in places_among(bio.names(own_labels), bio.names(labels))]
