"""Reports the cells that a table's model cannot use, or should doubt. The web bundle has the same notices."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from trainers.data.by_column import cells_of, lines_of
from trainers.data.examples import Note, Position, TableExample
from trainers.data.report import listed, shown
from trainers.data.tables.categories import FEWEST_TO_TELL
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.errors import InputError
from trainers.utils.sequences import batched, take

_CHUNK = 1024
_VALUES_SHOWN = 5


class Fault(NamedTuple):
    in_file: str  # with a place for the column
    in_answer: str


INFINITE = Fault("Infinite numbers in {}, read as missing", "which is read as missing")
BELOW_ONE_PERCENT = Fault("Numbers below 1 in {}, read as less than 1%", "which is read as less than 1%")
FAR = Fault("Numbers far outside the training range in {}", "far outside its range in training, {} to {}")
UNKNOWN = Fault("Unknown categories in {}", "a category that the model lacks")


class Unusable(NamedTuple):
    """The cells of one column that have a fault."""

    column: str
    fault: Fault
    rows: Array
    training_range: Sequence[float] = ()

    def notice(self, example: TableExample) -> str:
        column, cell = shown(self.column), example.cells[self.column]
        if cell is None:
            return f"The column {column} has no value, and in training it always had one."
        written = cell if self.fault is UNKNOWN else _digits(float(cell))
        reason = self.fault.in_answer.format(*map(_digits, self.training_range))
        return f"The column {column} has {shown(written)}, {reason}."

    def note(self, examples: Sequence[TableExample]) -> Note:
        own = take(examples, self.rows)
        counts = cells_of(own, self.column).counts().most_common(_VALUES_SHOWN + 1)
        values = _first(shown(cell) if cell else "no value" for cell, _ in counts)
        return Note(self.fault.in_file.format(shown(self.column)), lines_of(own), values)


Finder = Callable[[Sequence[TableExample]], list[Unusable]]


def unusable_numbers(
    column: str, numbers: Array, training_range: Sequence[float] | None, in_percent: bool
) -> list[Unusable]:
    """Return the faults of a numeric column. A cell has at most one."""
    sizes = np.abs(numbers)
    is_infinite = np.isinf(sizes)
    # A program that has read the sheet sends 0.45 for 45%.
    is_fraction = in_percent & (sizes >= 1e-6) & (sizes < 1)
    found = [
        Unusable(column, INFINITE, is_infinite.nonzero()[0]),
        Unusable(column, BELOW_ONE_PERCENT, is_fraction.nonzero()[0]),
    ]
    if training_range:
        is_far = _is_far(numbers, *training_range) & ~is_infinite & ~is_fraction
        found.append(Unusable(column, FAR, is_far.nonzero()[0], training_range))
    return found


def _is_far(numbers: Array, low: float, high: float) -> Array:
    """Return which numbers miss the range by a quarter of its width, or by a factor of ten as in a wrong unit."""
    margin = (high - low) / 4
    return (numbers < low - margin) | (numbers > high + margin) | ((numbers > 0) & (numbers < low / 10))


def _digits(number: float) -> str:
    """Write a number without an exponent, which JavaScript would write in another way, and -0 as 0."""
    return np.format_float_positional(number + 0.0, trim="-")


def refusing_mismatch(
    examples: Iterable[TableExample], find: Finder, closed: Collection[str], source: str
) -> Iterator[TableExample]:
    """Yield the examples, and refuse the file if one of the `closed` columns has only unknown categories.

    Examples are held back until each such column has shown a known category, so a refused file gets no answers.
    """
    unmatched = {column: Counter[str | None]() for column in closed}
    held: list[TableExample] = []
    for chunk in batched(examples, _CHUNK):
        unknown = {each.column: take(chunk, each.rows) for each in find(chunk)} if unmatched else {}
        for column in list(unmatched):
            values = _filled(unknown.get(column, ()), column)
            if values == _filled(chunk, column):
                unmatched[column] += values
            else:
                del unmatched[column]
        held += chunk
        if not any(unmatched.values()):
            yield from held
            held = []
    for column, values in unmatched.items():
        if values.total() >= FEWEST_TO_TELL:
            raise InputError(
                f"{source}: none of the {values.total():,} values in the column {shown(column)} is a category that "
                f"the model knows. It has {listed(values, _VALUES_SHOWN)}. Spell them as the training data does, "
                "or empty the column if they are all new."
            )
    yield from held


def with_notes(examples: Iterable[TableExample], find: Finder, source: str) -> Iterator[TableExample]:
    """Yield the examples, and after the last one print for each column what could not be used."""
    lines, values = defaultdict[str, list[Position]](list), defaultdict[str, Sequence[str]](list)
    for chunk in batched(examples, _CHUNK):
        for note in (each.note(chunk) for each in find(chunk)):
            lines[note.message] += note.lines
            values[note.message] = _first(dict.fromkeys([*values[note.message], *note.values]))
        yield from chunk
    for message in lines:
        say(f"{source}: {Note(message, lines[message], values[message])}")


def _filled(examples: Sequence[TableExample], column: str) -> Counter[str | None]:
    return Counter(cell for each in examples if (cell := each.cells[column]) is not None)


def _first(values: Iterable[str]) -> list[str]:
    first = list(islice(values, _VALUES_SHOWN + 1))
    return first[:_VALUES_SHOWN] + ["..."] * (len(first) > _VALUES_SHOWN)
