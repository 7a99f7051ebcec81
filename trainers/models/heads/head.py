"""What every head's description says."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Array, Arrays, Shapes

# The weights that depend on the labels.
HEAD_PREFIXES = ("head.", "crf.")
NEW = -1
DevLogits = Callable[[], tuple[Array, Array]]  # computes each dev example's logits, and gives its labels


@dataclass(frozen=True)
class Head(ABC):
    """It ends in a linear layer named `head`. Backends give that layer's logits, and all after them is NumPy's."""

    kind: ClassVar[str]  # its name in saved files
    torch_only: ClassVar[str | None] = None  # how the user asks for it, if MindSpore lacks it
    reads_pairs: ClassVar[bool] = False  # whether a transformer under it has the input `token_type_ids`
    pools: ClassVar[bool] = False  # whether its linear layer reads one vector for a whole row

    dropout: float = field(default=0.0, kw_only=True)

    @property
    @abstractmethod
    def num_logits(self) -> int: ...

    @property
    def reads_first_token_alone(self) -> bool:
        return False

    def shapes(self, input_size: int) -> Shapes:
        return linear_shapes("head", input_size, self.num_logits)

    @abstractmethod
    def decode(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        """The outputs, which the exported graph must give too."""

    @abstractmethod
    def same_answers(self, logits: Array, batch: Arrays, weights: Arrays, outputs: Arrays, tolerance: float) -> bool:
        """Whether a graph's `outputs` choose what these logits do. A tie within the tolerance may go either way."""

    def prototypes(self, weights: Arrays) -> Array | None:
        """A vector that is typical of each class, if it has such. They tell the unfamiliar better than examples do."""
        return None

    def calibrated(self, dev: DevLogits) -> "Head":
        return self

    def calibration(self) -> dict[str, float]:
        """What `calibrated` fits, for metrics.json."""
        return {}

    def settings(self) -> dict[str, Any]:
        """Those under which its weights keep their meaning in a new run."""
        return {}

    @abstractmethod
    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        """For each logit of such a head for other `labels`, the one of its own that means the same, or NEW."""


def places_among(own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
    places = {label: place for place, label in enumerate(own_labels)}
    return [places.get(label, NEW) for label in labels]


def places_in_blocks(shared: int, blocks: int, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
    """For a head whose first logits are `shared` by all labels, and then come in blocks of one for each label."""
    firsts, places = (shared + block * len(own_labels) for block in range(blocks)), places_among(own_labels, labels)
    return [*range(shared), *(NEW if place == NEW else first + place for first in firsts for place in places)]
