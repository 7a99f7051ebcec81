"""What every task does."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from tokenizers import Tokenizer

from trainers.config.reading import FileOptions
from trainers.data.by_column import in_order
from trainers.data.examples import Columns, Dataset, Note
from trainers.utils.arrays import Array, Arrays
from trainers.utils.sequences import Mapped

Answer = dict[str, Any]
# Something to be found in an example, with its label last: a class, or an entity's offsets and type.
Item = tuple[Any, ...]
UNMARKED = "unmarked"  # in a row: for each entity type, whether its labels say nothing of it


@dataclass(frozen=True, slots=True)
class Encoded:
    """One example as the model's rows: one, or one for each window of a long text."""

    rows: Sequence[Arrays]
    notices: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # by column: what could not be used


class OneRowEach(Mapped[Encoded]):
    """A list would make each of a large table's rows an object."""


class Reader(NamedTuple):
    """A task's functions from `trainers.data`, and the settings that they take."""

    options: type[FileOptions]
    read: Callable[..., Dataset[Any]]
    stream: Callable[..., Iterator[Any]]
    examples: Callable[..., Iterator[Any]]  # from inputs that are given in Python


def one_by_one(example: Callable[..., Any]) -> Callable[..., Iterator[Any]]:
    """`Reader.examples`, where no input tells how to read another."""
    return lambda inputs, like, options: (example(value, like, options) for value in inputs)


class TrainingDefaults(NamedTuple):
    """For a user who names no rate or no epochs."""

    lr: float
    steps: float  # to aim at
    max_epochs: int
    reason: str  # with a place for the number of rows


class Suspect(NamedTuple):
    """A label that a model doubts. Where one is missing or too many, the other side is empty."""

    label: str
    suggested: str
    score: float  # how sure the model is that the data is wrong
    input: str


DevAnswers = Callable[[], Sequence[tuple[Any, Answer]]]  # computes each dev example's answer


class Task(Protocol):
    name: ClassVar[str]
    head: ClassVar[str | None]  # tells apart the saved tasks of one name
    metric: ClassVar[str]  # picks the best weights
    reader: ClassVar[Reader]

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def columns(self) -> Columns: ...

    @property
    def tokenizer(self) -> Tokenizer | None: ...

    @property
    def has_notices(self) -> bool:
        """Whether its answers tell all that its notes do."""

    def training_defaults(self, encoder: Any) -> TrainingDefaults: ...

    def encode(self, examples: Sequence[Any]) -> Sequence[Encoded]: ...

    def notes(self, examples: Sequence[Any], encoded: Sequence[Any]) -> list[Note]:
        """What of these examples is cut, filled in or cannot be learnt."""

    def checked(self, examples: Iterable[Any], source: str, says_notes: bool = False) -> Iterable[Any]:
        """The examples of a later file, which is refused if it does not suit the model."""

    def collate(self, rows: Sequence[Arrays]) -> Arrays: ...

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        """What an answer needs of the model's outputs for a row."""

    def answer(self, encoded: Any, outputs: Sequence[Arrays]) -> Answer:
        """From what is condensed of each of an example's rows."""

    def tuned(self, dev: DevAnswers) -> "Task":
        """With any thresholds chosen on dev."""

    def gold(self, example: Any) -> set[Item]: ...

    def found(self, answer: Answer) -> dict[Item, float]:
        """Each with its score."""

    def confidence(self, answer: Answer) -> float | None:
        """That all of the answer is right. None where each thing that was found stands for itself."""

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        """From 0 to 1: how near the model came to another answer."""

    def suspects(self, example: Any, encoded: Any, answer: Answer, outputs: Sequence[Arrays]) -> list[Suspect]:
        """Where a model that has not seen the example disagrees with its labels."""

    def scores(self, counts: Array) -> dict[str, float]:
        """From each label's correct, found and gold counts."""

    def details(self, labels: Sequence[str], counts: Array) -> dict[str, Any]:
        """The scores by label."""

    def describe_size(self, examples: Sequence[Any]) -> str: ...

    def made_up_example(self, encoder: Any, random: np.random.Generator) -> Any:
        """A random input on the scale of real ones."""

    def random_batch(self, rows: int, length: int | None, random: np.random.Generator) -> Arrays:
        """To time a model on."""

    def to_json(self) -> dict[str, Any]:
        """All that was fitted, but for the tokenizer."""

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Any) -> "Task": ...

    def example_from_json(self, saved: dict[str, Any]) -> Any: ...


def check_suits(task: Task, dataset: Dataset[Any]) -> None:
    for _ in task.checked(in_order(dataset.examples), dataset.name):
        pass


def pad_and_stack(rows: Sequence[Arrays], leave_out: str | None = None) -> Arrays:
    """A batch of rows of tokens, with zeros to their right."""
    lengths = np.array([len(row["input_ids"]) for row in rows])
    real = np.arange(lengths.max(initial=1)) < lengths[:, None]
    batch = {name: np.zeros(real.shape, np.int64) for name in rows[0] if name not in (leave_out, UNMARKED)}
    for name, padded in batch.items():
        padded[real] = np.concatenate([row[name] for row in rows])
    return batch


def rows_of(encoded: Sequence[Encoded]) -> Sequence[Arrays]:
    if isinstance(encoded, OneRowEach) or all(len(example.rows) == 1 for example in encoded):
        return Mapped(lambda example: example.rows[0], encoded)
    return [row for example in encoded for row in example.rows]


def row_length(row: Arrays) -> int:
    return len(row["input_ids"]) if "input_ids" in row else 1


def counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
