"""The base class of the featurizers, and the rows that they make."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trainers.data.by_column import in_order
from trainers.data.examples import Columns, Dataset, Note
from trainers.utils.arrays import Arrays
from trainers.utils.sequences import Mapped


@dataclass(frozen=True, slots=True)
class Encoded:
    """The inputs of one example as a model's rows: one row, or one for each window of a long text."""

    rows: Sequence[Arrays]
    notices: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # by column: what could not be used


class OneRowEach(Mapped[Encoded]):
    """Encoded examples that have one row each, and are made when they are read. A large table needs no list."""


class TrainingDefaults(NamedTuple):
    """What a run takes if the user names no rate or no epochs."""

    lr: float
    steps: float  # that the chosen epochs should add up to
    max_epochs: int
    reason: str  # for the log, with `{}` for the number of rows
    max_copies: int  # of each example, that a student learns from


@dataclass(frozen=True)
class Featurizer(ABC):
    """Turns inputs into arrays. Its fields hold what it has fitted, and are saved with the model."""

    kind: ClassVar[str]  # its name in saved files
    file_names: ClassVar[tuple[str, ...]] = ()  # of the files that `save` writes beside the manifest
    # The length of a text's vector says little, and that of a table row's grows with its outliers.
    compares_by_angle: ClassVar[bool] = False

    columns: Columns

    @property
    @abstractmethod
    def input_names(self) -> list[str]:
        """The keys that an input has in a request."""

    @property
    def has_notices(self) -> bool:
        """Whether each answer has notices of its own, for all that `notes` reports of a file."""
        return False

    @abstractmethod
    def encode(self, examples: Sequence[Any]) -> Sequence[Encoded]: ...

    @abstractmethod
    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        """Return the model's inputs for a batch of rows."""

    def echo(self, encoded: Any) -> dict[str, Any]:
        """Return the part of an answer that repeats its input."""
        return {}

    @abstractmethod
    def notes(self, examples: Sequence[Any], encoded: Sequence[Any]) -> list[Note]:
        """Describe what was cut, filled in or left out of these inputs."""

    def checked(self, examples: Iterable[Any], source: str, says_notes: bool = False) -> Iterable[Any]:
        """Yield the examples of a new file, and refuse the file if it does not suit the model."""
        return examples

    @abstractmethod
    def training_defaults(self, encoder: Any) -> TrainingDefaults: ...

    @abstractmethod
    def made_up_example(self, encoder: Any, random: np.random.Generator) -> Any:
        """Return a random input on the scale of real ones."""

    @abstractmethod
    def random_batch(self, rows: int, length: int | None, random: np.random.Generator) -> Arrays:
        """Return a batch to time a model on."""

    def as_flags(self, inputs: Mapping[str, str]) -> Mapping[str, str]:
        """Return the values of `predict`'s flags for an example's named inputs."""
        return inputs

    def duplicate_key(self, example: Any) -> object:
        """Return a value that is equal for inputs of which only one is worth labelling."""
        return example.inputs

    def vocabulary(self) -> dict[str, int]:
        """Return the id of each token, if it has tokens."""
        return {}

    def save(self, folder: Path) -> None:
        """Write the files of `file_names`."""
        return

    def to_json(self) -> dict[str, Any]:
        settings = {each.name: getattr(self, each.name) for each in fields(self)}
        return settings | {"columns": asdict(self.columns)}

    @classmethod
    def load(cls, saved: Mapping[str, Any], folder: Path) -> "Featurizer":
        settings = {each.name: saved[each.name] for each in fields(cls)}
        return cls(**settings | {"columns": Columns(**saved["columns"])})


def check_suits(featurizer: Featurizer, dataset: Dataset[Any]) -> None:
    """Refuse a file that does not suit the model."""
    for _ in featurizer.checked(in_order(dataset.examples), dataset.name):
        pass


def rows_of(encoded: Sequence[Encoded]) -> Sequence[Arrays]:
    """Return the rows of all the examples, in order."""
    if isinstance(encoded, OneRowEach) or all(len(example.rows) == 1 for example in encoded):
        return Mapped(lambda example: example.rows[0], encoded)
    return [row for example in encoded for row in example.rows]


def row_length(row: Arrays) -> int:
    """Return the number of tokens. A table's row counts as one."""
    return len(row["input_ids"]) if "input_ids" in row else 1
