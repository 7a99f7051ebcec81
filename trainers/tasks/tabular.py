"""Rows of a table to one class each."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any, ClassVar

import numpy as np

from trainers.config.reading import TableOptions
from trainers.data import limits, tabular
from trainers.data.examples import Columns, Dataset, Note, TableExample
from trainers.data.splits import count_labels
from trainers.data.tables import units
from trainers.models.encoders.bins import without_rare_values
from trainers.models.encoders.encoder import TableEncoder
from trainers.tasks import table_features
from trainers.tasks.classification import Classification
from trainers.tasks.table_privacy import category_hashes, hash_of, readable_categories, rounded_range, sources_by_column
from trainers.tasks.task import Encoded, Reader, TrainingDefaults
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError
from trainers.utils.sampling import evenly
from trainers.utils.sequences import Mapped

_VOCABULARY_TEXTS = 100_000
_CACHED_VALUES = 1 << 16
_UNSEEN = -1


@dataclass(frozen=True)
class TabularTask(Classification):
    """The model's features are the numbers as they stand, the parts of the dates, and then a block for each other
    column: a 0 or 1 for each category or bucket, or a weight for each term. The model scales them itself.
    """

    name: ClassVar[str] = "tabular"
    reader: ClassVar[Reader] = Reader(TableOptions, tabular.read, tabular.stream, tabular.example)
    tokenizer: ClassVar[None] = None

    medians: Mapping[str, float]  # stand in for missing numbers; a converted model has none
    categories: Mapping[str, Sequence[str | None]]  # only those that may be read, for a form to offer
    # A missing cell is a category of its own, if training had one. A categorical column that is not here has buckets.
    category_hashes: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    term_hashes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)  # of the numeric columns, for the demo to warn

    @classmethod
    def fit(
        cls,
        train: Dataset[TableExample],
        sources: Mapping[str, Array] | None = None,
        *,
        mark_missing: bool = False,
        exact_medians: bool = False,
    ) -> "TabularTask":
        """With `mark_missing`, a model can tell what stands in for a missing number from a real one.

        `sources` is `sources_by_column(train)`, for a caller that has it already.
        """
        columns, examples, sources = train.columns, train.examples, sources or sources_by_column(train)
        categories, hashes = {}, {}
        for name in columns.categorical:
            cells = (each.cells[name] for each in examples)
            counts = Counter(cell for cell, _ in set(zip(cells, sources[name].tolist(), strict=True)))
            if len(counts.keys() - {None}) > limits.CATEGORIES:
                continue
            ordered = sorted(counts, key=lambda cell: cell or "")
            hashes[name] = category_hashes(name, ordered)
            if readable := readable_categories(counts):
                categories[name] = [category for category in ordered if category in readable]
        sample = evenly(examples, _VOCABULARY_TEXTS)
        terms = {
            name: [hash_of(name, term) for term in table_features.vocabulary(each.cells[name] for each in sample)]
            for name in columns.texts
        }
        task = cls(sorted(count_labels(train)), columns, {}, categories, hashes, terms)
        numbers = dict(zip(task.number_names, task.numbers(examples, np.float64).T, strict=True))
        medians = {
            name: _median(numbers[name], None if exact_medians else whose, mark_missing)
            for name, whose in zip(numbers, task.by_number(sources), strict=True)
        }
        filled = (name for name in columns.numeric if not np.isnan(numbers[name]).all())
        ranges = {name: _usual_range(numbers[name]) for name in filled}
        return dataclasses.replace(task, medians=medians, ranges=ranges)

    def with_features_of(self, earlier: "TabularTask") -> "TabularTask":
        """So that the weights of an earlier run keep their meaning."""
        for kind, names in earlier.columns.features.items():
            if differing := set(names) ^ set(self.columns.features[kind]):
                raise InputError(
                    f"--init-from needs the same features, but {', '.join(sorted(differing))} is a {kind} column "
                    f"in only one of that run and --train. Check --{kind}-columns and --drop-columns."
                )
        for name, unit in earlier.columns.units.items():
            if units.key(now := self.columns.units.get(name, unit)) != units.key(unit):
                raise InputError(
                    f"{name} is in {unit!r} in the run of --init-from, and in {now!r} in --train. Convert it."
                )
        columns = dataclasses.replace(
            self.columns,
            numeric=earlier.columns.numeric,
            categorical=earlier.columns.categorical,
            dates={name: self.columns.dates[name] for name in earlier.columns.dates},
            texts=earlier.columns.texts,
            units={**self.columns.units, **earlier.columns.units},
        )
        categories = {}
        for name, hashes in earlier.category_hashes.items():
            readable = earlier.readable_by_hash(name) | self.readable_by_hash(name)
            if any(kept := [readable[each] for each in hashes if each in readable]):
                categories[name] = kept
        return dataclasses.replace(
            self,
            columns=columns,
            medians=earlier.medians or self.medians,
            categories=categories,
            category_hashes=earlier.category_hashes,
            term_hashes=earlier.term_hashes,
        )

    def readable_by_hash(self, column: str) -> dict[str | None, str | None]:
        readable = self.categories.get(column, ())
        return dict(zip(category_hashes(column, readable), readable, strict=True))

    @cached_property
    def number_names(self) -> list[str]:
        parts = (f"{name}: {part}" for name in self.columns.dates for part in table_features.DATE_PARTS)
        return [*self.columns.numeric, *parts]

    def by_number(self, by_column: Mapping[str, Array]) -> list[Array]:
        """For each of the `number_names`, what its column has."""
        parts = (name for name in self.columns.dates for _ in table_features.DATE_PARTS)
        return [by_column[name] for name in (*self.columns.numeric, *parts)]

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each column's features are."""
        columns, buckets = self.columns, range(table_features.HASHED_WIDTH)
        widths = {
            **dict.fromkeys(columns.numeric, 1),
            **dict.fromkeys(columns.dates, len(table_features.DATE_PARTS)),
            **{name: len(self.category_hashes.get(name, buckets)) for name in columns.categorical},
            **{name: len(self.term_hashes[name]) for name in columns.texts},
        }
        ends = zip(widths.items(), accumulate(widths.values()), strict=True)
        return {name: slice(end - width, end) for (name, width), end in ends}

    @cached_property
    def width(self) -> int:
        return max(place.stop for place in self.places.values())

    @property
    def fills(self) -> Array:
        """What stands in for each of the numbers."""
        return np.array([self.medians.get(name, np.nan) for name in self.number_names], np.float32)

    def numbers(self, examples: Sequence[TableExample], dtype: type = np.float32) -> Array:
        """`[rows, numbers]`, with NaN for a missing one."""
        shape = len(examples), len(self.number_names)
        return np.fromiter(chain.from_iterable(map(self._numbers, examples)), dtype, np.prod(shape)).reshape(shape)

    def training_defaults(self, encoder: TableEncoder) -> TrainingDefaults:
        return TrainingDefaults(encoder.rate, encoder.steps, encoder.most_epochs, "{:,} rows")

    def encode(self, examples: Sequence[TableExample]) -> Sequence[Encoded]:
        """The rows are views of a few arrays. `slots` are a row's other features that are not 0."""
        numbers, labels = self.filled_numbers(examples), np.array([self.target(each) for each in examples])
        slot_of = lru_cache(_CACHED_VALUES)(self._slot_of)  # for this call alone, so that a server keeps no input
        found = [np.array(self._slots_of(each, slot_of), np.int32).tobytes() for each in examples]
        slots, starts = np.frombuffer(b"".join(found), np.int32), np.cumsum([0, *(len(each) // 4 for each in found)])

        def row(at: int) -> Encoded:
            return Encoded(
                [{"numbers": numbers[at], "slots": slots[starts[at] : starts[at + 1]], "labels": labels[at]}]
            )

        return Mapped(row, range(len(examples)))

    def notes(self, examples: Sequence[TableExample], encoded: Sequence[Encoded]) -> list[Note]:
        counts = (each.rows[0]["slots"].tolist().count(_UNSEEN) for each in encoded)
        unseen = [each.line for each, count in zip(examples, counts, strict=True) for _ in range(count)]
        return [Note("Cells with a category that the model lacks, read as none of its own", unseen)] if unseen else []

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        features = np.zeros((len(rows), self.width), np.float32)
        features[:, : len(self.number_names)] = [row["numbers"] for row in rows]
        slots = np.concatenate([row["slots"] for row in rows])
        owners = np.repeat(np.arange(len(rows)), [len(row["slots"]) for row in rows])
        features[owners[slots != _UNSEEN], slots[slots != _UNSEEN]] = 1
        for name in self.columns.texts:  # to a length of 1, so that a long text does not drown the other columns
            block = features[:, self.places[name]]
            block /= np.sqrt(block.sum(axis=1, keepdims=True).clip(min=1))
        return {"features": features, **self.collate_labels(rows)}

    def made_up_example(self, encoder: TableEncoder, random: np.random.Generator) -> TableExample:
        def one_of(values: Sequence[str | None]) -> str | None:
            return values[int(random.integers(len(values)))] if values else None

        columns = self.columns
        numbers = zip(columns.numeric, map(str, encoder.made_up_numbers(random)), strict=False)
        others = (*columns.dates, *columns.categorical, *columns.texts)
        return TableExample(dict(numbers) | {name: one_of(self.categories.get(name, ())) for name in others})

    def random_batch(self, rows: int, length: int | None, random: np.random.Generator) -> Arrays:
        return {"features": random.normal(size=(rows, self.width)).astype(np.float32)}

    def example_from_json(self, saved: dict[str, Any]) -> TableExample:
        return TableExample(**saved)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: None) -> "TabularTask":
        fitted = {name: saved[name] for name in ("medians", "categories", "category_hashes", "term_hashes", "ranges")}
        return cls(saved["labels"], Columns(**saved["columns"]), **fitted)

    @cached_property
    def _slots(self) -> dict[str, dict[str | None, int]]:
        known = {**self.category_hashes, **self.term_hashes}
        return {name: {value: at for at, value in enumerate(known[name], self.places[name].start)} for name in known}

    def _slot_of(self, column: str, value: str | None) -> int:
        """Of a category or a term."""
        return self._slots[column].get(None if value is None else hash_of(column, value), _UNSEEN)

    def _numbers(self, example: TableExample) -> list[float]:
        cells = example.cells
        numbers = [np.nan if (cell := cells[name]) is None else float(cell) for name in self.columns.numeric]
        for name in self.columns.dates:
            cell = cells[name]
            numbers += [np.nan] * len(table_features.DATE_PARTS) if cell is None else table_features.date_parts(cell)
        return numbers

    def filled_numbers(self, examples: Sequence[TableExample]) -> Array:
        numbers = self.numbers(examples)
        missing = np.isnan(numbers)
        if not self.medians and missing.any():
            row, column = np.argwhere(missing)[0]
            where = f" on line {examples[row].line}" if examples[row].line else ""
            raise InputError(
                f"{self.number_names[column]} is missing{where}, and a converted model has no value to fill in. "
                "Give one."
            )
        return np.where(missing, self.fills, numbers)

    def _slots_of(self, example: TableExample, slot_of: Callable[[str, str | None], int]) -> list[int]:
        slots = []
        for name in self.columns.categorical:
            cell = example.cells[name]
            if name not in self.category_hashes:
                slots += [self.places[name].start + bucket for bucket in table_features.buckets(cell)]
                continue
            slot = slot_of(name, cell)
            if slot == _UNSEEN and not self.columns.legacy_reading:
                alike = {slot_of(name, code) for code in table_features.zero_padded(cell)} - {_UNSEEN}
                slot = alike.pop() if len(alike) == 1 else _UNSEEN
            slots.append(slot)
        for name in self.columns.texts:
            slots += sorted({slot_of(name, term) for term in table_features.terms_of(example.cells[name])} - {_UNSEEN})
        return slots


def _usual_range(numbers: Array) -> list[float]:
    """Without the hundredth at each end, where slips and codes such as 99999 lie."""
    present = np.sort(numbers[~np.isnan(numbers)])
    return rounded_range(float(present[len(present) // 100]), float(present[-1 - len(present) // 100]))


def _median(numbers: Array, sources: Array | None, mark_missing: bool) -> float:
    """To mark the missing ones, it is moved by two millionths, onto a float32 that no real cell is likely to have."""
    present = numbers[~np.isnan(numbers)]
    median = float(np.median(present)) if len(present) else 0.0
    if sources is not None:
        median = float(without_rare_values(np.array([median]), numbers, sources)[0])
    if not mark_missing or len(present) == len(numbers):
        return median
    return float(np.float32(median - np.copysign(max(abs(median), 1e-3) * 2**-19, median)))
