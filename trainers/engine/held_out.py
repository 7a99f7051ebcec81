"""A model's outputs for examples that it has not learnt from, in a form that can be saved and calibrated later."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from trainers.data.examples import Origin
from trainers.models.architecture import Architecture
from trainers.tasks.scoring import Outcome, outcomes_of
from trainers.tasks.targets.target import Answer, Suspect
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.sequences import Mapped

Outputs = Sequence[Sequence[Arrays]]  # for each example, those of each of its rows
_SIZES = ".sizes"
_MOST_CACHED = 60_000  # examples


class Store(Protocol):
    """Keeps slow results by name, so that a resumed run need not compute them again. A dict will do."""

    def __contains__(self, name: str, /) -> bool: ...

    def __getitem__(self, name: str, /) -> Arrays: ...

    def __setitem__(self, name: str, arrays: Arrays, /) -> None: ...


class ModelSpec(NamedTuple):
    """A model without its weights. It turns logits into answers, and is all that calibration changes."""

    task: Task  # has the thresholds
    architecture: Architecture  # has the temperature

    def answer(self, encoded: Any, outputs: Sequence[Arrays]) -> Answer:
        """Return an example's answer, from outputs that were kept before calibration."""
        head = self.architecture.head
        return self.task.answer(encoded, [{**row, **head.outputs_after_calibration(row)} for row in outputs])


@dataclass(frozen=True)
class HeldOut:
    """The outputs for the dev set, or out of fold for the training examples."""

    sample: Sample
    outputs: Outputs
    clusters: Array  # a number for each example, the same for those that belong together
    usable: Array  # for each example, whether it says anything of the temperature
    diagnostics: Mapping[str, Any] = field(default_factory=dict)  # more for metrics.json
    has_new_label: Array | bool = False  # for each example, whether a fold that looks forward could not know its label

    @cached_property
    def logits(self) -> Array:
        return self.means("logits")

    def means(self, name: str) -> Array:
        """Return one of the outputs for each example, as a mean over its rows."""
        return mean_over_rows((self._example(at)[1] for at in range(len(self.outputs))), name)

    def answers(self, spec: ModelSpec) -> Sequence[Answer]:
        return Mapped(lambda at: spec.answer(*self._example(at)), range(len(self.outputs)))

    def outcomes(self, spec: ModelSpec) -> list[Outcome]:
        return outcomes_of(spec.task, self.sample.examples, self.answers(spec))

    def suspects(self, spec: ModelSpec) -> Iterator[tuple[Origin, Suspect]]:
        """Yield each label that the answers doubt, with the origin of its example."""
        for at in np.flatnonzero(~np.broadcast_to(self.has_new_label, len(self.outputs))).tolist():
            example, (encoded, outputs) = self.sample.examples[at], self._example(at)
            for suspect in spec.task.suspects(example, encoded, spec.answer(encoded, outputs), outputs):
                yield example.origin, suspect

    @cached_property
    def _example(self) -> Callable[[int], tuple[Any, Sequence[Arrays]]]:
        """Gives an example's encoded input and its outputs. They are read several times, and slow to unpack."""
        encoded, outputs = self.sample.encoded, self.outputs
        return lru_cache(_MOST_CACHED)(lambda at: (encoded[at], outputs[at]))


def mean_over_rows(outputs: Iterable[Sequence[Arrays]], name: str) -> Array:
    return np.array([np.mean([row[name] for row in rows], axis=0) if rows[1:] else rows[0][name] for rows in outputs])


def pack(outputs: Outputs) -> Arrays:
    """Return the outputs as a few long arrays, for a store."""
    rows = [row for each in outputs for row in each]
    packed = {_SIZES: np.array([len(each) for each in outputs], np.int64)}
    for name in rows[0] if rows else ():
        packed[name] = np.concatenate([row[name] for row in rows])
        packed[name + _SIZES] = np.array([len(row[name]) for row in rows], np.int64)
    return packed


def unpack(packed: Arrays) -> Outputs:
    starts = {name.removesuffix(_SIZES): np.cumsum([0, *packed[name]]) for name in packed if name.endswith(_SIZES)}
    first_rows = starts.pop("")

    def row(at: int) -> Arrays:
        return {name: packed[name][each[at] : each[at + 1]] for name, each in starts.items()}

    return Mapped(lambda at: [row(each) for each in range(*first_rows[at : at + 2])], range(len(first_rows) - 1))
