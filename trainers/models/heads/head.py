"""The base class of the heads' descriptions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Array, Arrays, Shapes

HEAD_PREFIXES = ("head", "crf.")  # of the weights that depend on the labels
NEW = -1  # in place of an index, for a label that an earlier head lacks


@dataclass(frozen=True)
class Head(ABC):
    """A head ends in a linear layer. A backend computes that layer's logits, and the head decodes them in NumPy."""

    kind: ClassVar[str]  # its name in saved files
    torch_only: ClassVar[str | None] = None  # how the user asks for it, if MindSpore lacks it
    reads_pairs: ClassVar[bool] = False  # whether a transformer under it has the input `token_type_ids`
    pools: ClassVar[bool] = False  # whether its linear layer reads one vector for a whole row
    starts_from_type_means: ClassVar[bool] = False  # whether it has `from_type_means`, for few-shot training

    dropout: float = field(default=0.0, kw_only=True)
    # The name of the linear layer. A model's first head keeps the default, and others take `head_` and a word.
    name: str = field(default="head", kw_only=True)

    @property
    @abstractmethod
    def num_logits(self) -> int: ...

    @property
    def reads_first_token_alone(self) -> bool:
        return False

    def shapes(self, input_size: int) -> Shapes:
        return linear_shapes(self.name, input_size, self.num_logits)

    @abstractmethod
    def decode(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        """Return the outputs by name. The exported graph must give the same."""

    def probabilities_in(self, outputs: Arrays, batch: Arrays) -> Arrays:
        """Return all outputs, with this head's as the probabilities that a graph must get right."""
        return outputs

    def same_answers(self, logits: Array, batch: Arrays, weights: Arrays, outputs: Arrays, tolerance: float) -> bool:
        """Tell whether a graph's `outputs` make the choices that these logits make. A near tie may go either way.

        Only a head whose graph chooses something, such as a path of tags, needs this besides the check of its numbers.
        """
        return True

    def outputs_before_calibration(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        """Return what must be kept of held-out examples, so that they can be decoded once the head is calibrated."""
        return self.decode(logits, batch, weights)

    def outputs_after_calibration(self, kept: Arrays) -> Arrays:
        """Return the outputs that calibration changes, from what was kept of one row."""
        return {}

    def calibrated(self, logits: Array, labels: Array) -> "Head":
        """Return a head that `pools` with the temperature that suits these held-out logits."""
        return self

    def calibration(self) -> dict[str, Any]:
        """Return the fields that `calibrated` fits."""
        return {}

    @property
    def starts_from_class_means(self) -> bool:
        return False

    def prototypes(self, weights: Arrays) -> Array | None:
        """Return a typical vector of each class, or None if the head has none."""
        return None

    def is_like(self, other: "Head") -> bool:
        """Tell whether the weights of the other head mean the same in this one."""
        return self.kind == other.kind

    def weights_to_inherit(self, earlier: "Head") -> dict[str, str | None]:
        """Map each weight that depends on the labels to its name in a like head, or to None if it must start anew."""
        return {f"{self.name}.{part}": f"{earlier.name}.{part}" for part in ("weight", "bias")}

    def settings(self) -> dict[str, Any]:
        """Return the settings that a run must have to train these weights further."""
        return {}

    @abstractmethod
    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        """For each logit of a like head with other `labels`, return the index of the same logit here, or NEW."""


def places_among(own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
    places = {label: place for place, label in enumerate(own_labels)}
    return [places.get(label, NEW) for label in labels]


def places_in_blocks(shared: int, blocks: int, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
    """Return `logits_for` of a head that has some `shared` logits, and then blocks with a logit for each label."""
    places = list(range(shared))
    for block in range(blocks):
        first = shared + block * len(own_labels)
        places += [NEW if place == NEW else first + place for place in places_among(own_labels, labels)]
    return places
