"""The head that gives each word or character a tag, with a CRF or without."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainers.data.entities import schemes
from trainers.models.heads import bio
from trainers.models.heads.crf import CRF_WEIGHTS, CRFParameters
from trainers.models.heads.head import NEW, Head, places_among
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import SHORTEST, Array, Arrays, Shapes
from trainers.utils.errors import InputError

_PRIOR_UNITS = 2  # they pull a rare type's mean towards that of all units
_SCALE_OF_MEANS = 0.05  # unscaled, the head is sure of its training data, and leaves the encoder nothing to learn


@dataclass(frozen=True)
class TaggingHead(Head):
    """Gives each unit a tag. Unless it is `greedy`, it decodes only legal paths of tags."""

    kind = "tagging"
    starts_from_type_means = True

    types: int
    crf: bool
    # The tags of a converted model. As where it was trained, every token gets one, and any may follow any other.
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

    def probabilities_in(self, outputs: Arrays, batch: Arrays) -> Arrays:
        return {name: each for name, each in outputs.items() if name != "tags"}

    def same_answers(self, logits: Array, batch: Arrays, weights: Arrays, outputs: Arrays, tolerance: float) -> bool:
        return self.crf_parameters(weights).is_best(outputs["tags"], logits, batch[self.mask], tolerance)

    def from_type_means(self, vectors: Array, tags: Array) -> Arrays:
        """Return weights that give a unit the tag whose mean vector is nearest, and favour the common tags.

        A tag has few units, so its mean is taken to be that of its type, plus what all Bs or all Is have in common.
        """

        def means_by(groups: Array, values: Array) -> Array:
            members = (groups[tags] == np.unique(groups)[:, None]).astype(np.float32)
            return np.asarray(members @ values / (members.sum(axis=1, keepdims=True) + _PRIOR_UNITS))[groups]

        centre, all_tags = vectors.mean(axis=0), np.arange(self.num_logits)
        of_type = means_by(bio.kinds(all_tags) + 1, vectors - centre)
        of_prefix = means_by(np.where(all_tags == bio.OUTSIDE, 0, 1 + all_tags % 2), vectors - centre - of_type[tags])
        means = of_type + of_prefix
        weight = _SCALE_OF_MEANS * means / ((vectors - centre - means[tags]).var() + SHORTEST)
        priors = np.log((np.bincount(tags, minlength=self.num_logits) + 1) / len(tags))
        bias = priors - (weight * (means / 2 + centre)).sum(axis=1)
        return {f"{self.name}.weight": weight.astype(np.float32), f"{self.name}.bias": bias.astype(np.float32)}

    def weights_to_inherit(self, earlier: Head) -> dict[str, str | None]:
        names = super().weights_to_inherit(earlier)
        if self.crf and isinstance(earlier, TaggingHead) and earlier.crf:
            # A step that a converted model's scheme forbids, as from B to O, may be one that BIO needs.
            names |= {name: None if earlier.tags else name for name in CRF_WEIGHTS}
        return names

    def settings(self) -> dict[str, Any]:
        return {"head": "crf" if self.crf else "softmax", "middle_size": self.middle_size}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        own = OtherTags(self.tags).nearest() if self.tags else range(self.num_logits)
        return [NEW if tag == NEW else own[tag] for tag in places_among(bio.names(own_labels), bio.names(labels))]


_NO_ENTITY = re.compile(r"\[.*\]|<.*>|X|PAD|START|STOP|END|CLS|SEP")  # for padding, special tokens and later pieces


class OtherTags:
    """Reads the tags of a converted model, in any scheme and order, as BIO."""

    def __init__(self, names: Sequence[str]) -> None:
        tags, types = list(map(_parsed, names)), types_of(names)
        self._names, self._types = names, len(types)
        self.ours = [
            (bio.begin if tag.opens else bio.inside)(types.index(tag.type)) if tag.type else bio.OUTSIDE for tag in tags
        ]
        self.closing = [tag.closes for tag in tags]

    def translate(self, path: Array) -> Array:
        """Return the path in BIO. What follows a closing tag begins an entity, whatever its prefix."""
        ours, closed = np.array(self.ours)[path], np.array(self.closing)[path[:-1]]
        ours[1:] = np.where(closed & (ours[1:] != bio.OUTSIDE), bio.begin(bio.kinds(ours[1:])), ours[1:])
        return ours

    def nearest(self) -> list[int]:
        """For each BIO tag, return the index of the converted model's tag that is most like it."""

        def unlikeness(wanted: int, tag: int) -> tuple[bool, ...]:
            ours = self.ours[tag]
            special = bool(_NO_ENTITY.fullmatch(self._names[tag]))
            return bio.kinds(ours) != bio.kinds(wanted), ours != wanted, special, self.closing[tag]

        here = range(len(self.ours))
        return [min(here, key=lambda tag: unlikeness(wanted, tag)) for wanted in range(2 * self._types + 1)]


def types_of(names: Sequence[str]) -> list[str]:
    types = sorted({tag.type for tag in map(_parsed, names)} - {""})
    if not types:
        raise InputError(f"None of the tags {', '.join(names)} marks an entity.")
    return types


def _parsed(name: str) -> schemes.Tag:
    tag = schemes.OUTSIDE if _NO_ENTITY.fullmatch(name) else schemes.parse(name) or schemes.parse_bare(name)
    if tag is None:
        raise InputError(f"{name!r} is not a tag, such as O, B-PER or PER.")
    return tag
