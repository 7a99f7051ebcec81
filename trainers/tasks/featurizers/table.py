"""The rows of a table as a model's features."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from trainers.data import limits
from trainers.data.by_column import cells_of, numbers_of
from trainers.data.column import Column, paired
from trainers.data.examples import Dataset, Note, TableExample
from trainers.data.tables import units
from trainers.data.tables.columns import inputs
from trainers.data.tools.label_studio_project import inherited
from trainers.data.values import Spelling, spelling_of
from trainers.models.encoders.bins import without_rare_values
from trainers.models.encoders.encoder import TableEncoder
from trainers.storage import files
from trainers.tasks.featurizers import table_features, table_notices
from trainers.tasks.featurizers.featurizer import Encoded, Featurizer, OneRowEach, TrainingDefaults
from trainers.tasks.featurizers.table_notices import UNKNOWN, Unusable, unusable_numbers
from trainers.tasks.featurizers.table_privacy import (
    category_hashes,
    hash_of,
    readable_categories,
    rounded_range,
    sources_by_column,
)
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError
from trainers.utils.sequences import evenly

_VOCABULARY_TEXTS = 100_000
_CACHED_VALUES = 1 << 16
_UNSEEN = -1
_MOST_COPIES = 2


@dataclass(frozen=True)
class TableFeaturizer(Featurizer):
    """Turns rows into features, which the model scales itself.

    First come the numbers and the parts of the dates. Each other column then has a block: a 0 or 1 for each category or
    hash bucket, or a weight for each term of a text.
    """

    kind = "table"

    medians: Mapping[str, float]  # stand in for missing numbers; a converted model has none
    categories: Mapping[str, Sequence[str | None]]  # those that are safe to show in the demo's form
    # A missing cell is a category of its own, if training had one. A categorical column that is not here has buckets.
    category_hashes: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    term_hashes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)  # a number far outside gets a notice

    @classmethod
    def fit(
        cls,
        train: Dataset[TableExample],
        sources: Mapping[str, Array] | None = None,
        *,
        mark_missing: bool = False,
        exact_medians: bool = False,
    ) -> "TableFeaturizer":
        """Find the categories, terms, medians and ranges of the training rows.

        With `mark_missing`, a model can tell the value that fills a missing number from a real one. `sources` is
        `sources_by_column(train)`, for a caller that has it already.
        """
        columns, examples, sources = train.columns, train.examples, sources or sources_by_column(train)
        categories, hashes = {}, {}
        for name in columns.categorical:
            cells = cells_of(examples, name)
            if len(cells.values) - (None in cells.values) > limits.CATEGORIES:
                continue
            once_a_source = np.unique(paired(cells.codes, sources[name]), return_index=True)[1]
            counts = cells.take(once_a_source).counts()
            ordered = sorted(counts, key=lambda cell: cell or "")
            hashes[name] = category_hashes(name, ordered, spelling_of(columns).key)
            if readable := readable_categories(counts):
                categories[name] = [category for category in ordered if category in readable]
        sample = evenly(examples, _VOCABULARY_TEXTS)
        terms = {
            name: [hash_of(name, term) for term in table_features.vocabulary(cells_of(sample, name))]
            for name in columns.texts
        }
        unfilled = cls(columns, {}, categories, hashes, terms)
        medians, ranges, numeric = {}, {}, set(columns.numeric)
        for name, own_sources, numbers in zip(
            unfilled.number_names, unfilled.by_number(sources), unfilled._numbers(examples), strict=True
        ):
            medians[name] = _median(numbers, None if exact_medians else own_sources, mark_missing)
            if name in numeric and not np.isnan(numbers).all():
                # An end is often one person's value, so only its first digit is kept.
                ranges[name] = rounded_range(float(np.nanmin(numbers)), float(np.nanmax(numbers)), digits=1)
        return dataclasses.replace(unfilled, medians=medians, ranges=ranges)

    def with_features_of(self, earlier: "TableFeaturizer") -> "TableFeaturizer":
        """Return a copy that makes the features of an earlier run, so that its weights keep their meaning."""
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
            percentages=earlier.columns.percentages,
            booleans=earlier.columns.booleans,
            units={**self.columns.units, **earlier.columns.units},
            label_studio=inherited(self.columns, earlier.columns).label_studio,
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
        """Return the column's categories that are saved in plain text, by their hashes."""
        readable = self.categories.get(column, ())
        return dict(zip(category_hashes(column, readable, self._spelling.key), readable, strict=True))

    @property
    def input_names(self) -> list[str]:
        return list(inputs(self.columns))

    @property
    def has_notices(self) -> bool:
        return self.columns.follows("normalised values")

    @cached_property
    def number_names(self) -> list[str]:
        parts = (f"{name}: {part}" for name in self.columns.dates for part in table_features.DATE_PARTS)
        return [*self.columns.numeric, *parts]

    def by_number(self, by_column: Mapping[str, Array]) -> list[Array]:
        """Return for each of the `number_names` the array of the column that it comes from."""
        parts = (name for name in self.columns.dates for _ in table_features.DATE_PARTS)
        return [by_column[name] for name in (*self.columns.numeric, *parts)]

    @cached_property
    def places(self) -> dict[str, slice]:
        """The slice of the features that each column fills."""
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
        """The value that fills each of the numbers where it is missing."""
        return np.array([self.medians.get(name, np.nan) for name in self.number_names], np.float32)

    def numbers(self, examples: Sequence[TableExample]) -> Array:
        """Return `[rows, numbers]`, with NaN for a missing one."""
        numbers = np.empty((len(self.number_names), len(examples)), np.float32)
        for place, column in enumerate(self._numbers(examples)):
            numbers[place] = column
        return numbers.T

    def training_defaults(self, encoder: TableEncoder) -> TrainingDefaults:
        return TrainingDefaults(encoder.rate, encoder.steps, encoder.most_epochs, "{:,} rows", _MOST_COPIES)

    def encode(self, examples: Sequence[TableExample]) -> Sequence[Encoded]:
        """Return a row for each example: its `numbers`, and as `slots` the indices of its categories and terms."""
        numbers = self.filled_numbers(examples)
        by_column = {name: self._category_slots(examples, name) for name in self.columns.categorical}
        category_slots = np.column_stack([np.empty((len(examples), 0), np.int32), *by_column.values()])
        term_slots = [self._term_slots(cells_of(examples, name), name) for name in self.columns.texts]
        notices = defaultdict(list)
        for unusable in self._unusable(examples, by_column) if self.has_notices else ():
            for row in unusable.rows.tolist():
                notices[row].append(unusable)

        def row_at(at: int) -> Encoded:
            slots = np.concatenate([category_slots[at], *(each[at] for each in term_slots)])
            row = {"numbers": numbers[at], "slots": slots}
            return Encoded([row], notices={each.column: each.notice(examples[at]) for each in notices.get(at, ())})

        return OneRowEach(row_at, range(len(examples)))

    def notes(self, examples: Sequence[TableExample], encoded: Sequence[Encoded]) -> list[Note]:
        return [each.note(examples) for each in self._unusable(examples)]

    def checked(
        self, examples: Iterable[TableExample], source: str, says_notes: bool = False
    ) -> Iterable[TableExample]:
        closed = self.categories if self.has_notices else ()
        examples = table_notices.refusing_mismatch(examples, self._unusable, closed, source)
        return table_notices.with_notes(examples, self._unusable, source) if says_notes else examples

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        features = np.zeros((len(rows), self.width), np.float32)
        features[:, : len(self.number_names)] = [row["numbers"] for row in rows]
        slots = np.concatenate([row["slots"] for row in rows])
        owners = np.repeat(np.arange(len(rows)), [len(row["slots"]) for row in rows])
        features[owners[slots != _UNSEEN], slots[slots != _UNSEEN]] = 1
        for name in self.columns.texts:  # scaled to a length of 1, so that a long text does not drown the other columns
            block = features[:, self.places[name]]
            block /= np.sqrt(block.sum(axis=1, keepdims=True).clip(min=1))
        return {"features": features}

    def sparse_features(self, examples: Sequence[TableExample]) -> Any:
        """Return the features that `collate` gives, for a whole table at once, as a sparse matrix."""
        from scipy import sparse  # slow to import, and prediction does without it

        def block(name: str, slots: Array, counts: Array, values: Array) -> Any:
            starts, place = np.concatenate([[0], counts.cumsum()]), self.places[name]
            return sparse.csr_matrix((values, slots - place.start, starts), (len(counts), place.stop - place.start))

        blocks = [sparse.csr_matrix(self.filled_numbers(examples))]
        for name in self.columns.categorical:
            slots = self._category_slots(examples, name).reshape(len(examples), -1)
            is_known = slots != _UNSEEN
            blocks.append(block(name, slots[is_known], is_known.sum(axis=1), np.ones(is_known.sum(), np.float32)))
        for name in self.columns.texts:
            by_row = list(self._term_slots(cells_of(examples, name), name))
            counts = np.array([len(each) for each in by_row])
            weights = 1 / np.sqrt(counts.clip(min=1).astype(np.float32))
            blocks.append(block(name, np.concatenate(by_row), counts, weights.repeat(counts)))
        return sparse.hstack(blocks, format="csr", dtype=np.float32)

    def made_up_example(self, encoder: TableEncoder, random: np.random.Generator) -> TableExample:
        def one_of(values: Sequence[str | None]) -> str | None:
            return values[int(random.integers(len(values)))] if values else None

        columns = self.columns
        numbers = zip(columns.numeric, map(str, encoder.random_numbers(random)), strict=False)
        others = (*columns.dates, *columns.categorical, *columns.texts)
        return TableExample(dict(numbers) | {name: one_of(self.categories.get(name, ())) for name in others})

    def as_flags(self, inputs: Mapping[str, str]) -> Mapping[str, str]:
        return {"text": files.to_json(inputs)}

    def random_batch(self, rows: int, length: int | None, random: np.random.Generator) -> Arrays:
        return {"features": random.normal(size=(rows, self.width)).astype(np.float32)}

    @cached_property
    def _slots(self) -> dict[str, dict[str | None, int]]:
        known = {**self.category_hashes, **self.term_hashes}
        return {name: {value: at for at, value in enumerate(known[name], self.places[name].start)} for name in known}

    @cached_property
    def _spelling(self) -> Spelling:
        return spelling_of(self.columns)

    def _numbers(self, examples: Sequence[TableExample]) -> Iterator[Array]:
        """Yield a column for each of the `number_names`."""
        for name in self.columns.numeric:
            numbers = numbers_of(examples, name)
            yield np.where(np.isinf(numbers), np.nan, numbers)
        for name in self.columns.dates:
            cells, missing = cells_of(examples, name), [np.nan] * len(table_features.DATE_PARTS)
            parts = np.array([missing if cell is None else table_features.date_parts(cell) for cell in cells.values])
            yield from parts.reshape(-1, len(missing))[cells.codes].T

    def filled_numbers(self, examples: Sequence[TableExample]) -> Array:
        numbers = self.numbers(examples)
        missing = np.isnan(numbers)
        if not self.medians and missing.any():
            row, column = np.argwhere(missing)[0]
            where = f" on line {examples[row].origin.line}" if examples[row].origin.line else ""
            raise InputError(
                f"{self.number_names[column]} is missing{where}, and a converted model has no value to fill in. "
                "Give one."
            )
        np.copyto(numbers, self.fills, where=missing)
        return numbers

    def _category_slots(self, examples: Sequence[TableExample], name: str) -> Array:
        cells = cells_of(examples, name)
        if name in self.category_hashes:
            return np.array([self._slot_of(name, cell) for cell in cells.values], np.int32)[cells.codes]
        buckets = [table_features.buckets(self._spelling.key(cell or "")) for cell in cells.values]
        return np.array(buckets, np.int32)[cells.codes] + np.int32(self.places[name].start)

    def _slot_of(self, column: str, category: str | None) -> int:
        slots = self._slots[column]
        if category is not None and self.columns.follows("feature kinds"):
            category = self._spelling.match(category, lambda key: hash_of(column, key) in slots) or category
        return slots.get(category and hash_of(column, category), _UNSEEN)

    def _term_slots(self, texts: Column[str | None], name: str) -> Column[Array]:
        slot_of = lru_cache(_CACHED_VALUES)(lambda term: self._slots[name].get(hash_of(name, term), _UNSEEN))
        slots = (sorted(set(map(slot_of, table_features.terms_of(text))) - {_UNSEEN}) for text in texts.values)
        return Column([np.array(each, np.int32) for each in slots], texts.codes)

    def _unusable(self, examples: Sequence[TableExample], slots: Mapping[str, Array] | None = None) -> list[Unusable]:
        """Find the cells that the model cannot use. `slots` are the `_category_slots`, if the caller has them."""
        found = []
        for name in self.columns.numeric:
            in_percent = name in self.columns.percentages
            found += unusable_numbers(name, numbers_of(examples, name), self.ranges.get(name), in_percent)
        for name in self.category_hashes:
            own = slots[name] if slots else self._category_slots(examples, name)
            found.append(Unusable(name, UNKNOWN, (own == _UNSEEN).nonzero()[0]))
        return [each for each in found if len(each.rows)]


def _median(numbers: Array, sources: Array | None, mark_missing: bool) -> float:
    """Return the value that fills missing numbers. With `sources`, it is no value that only a few of them have.

    With `mark_missing` it is moved by two millionths, onto a float32 that no real cell is likely to have.
    """
    present = numbers[~np.isnan(numbers)]
    median = float(np.median(present)) if len(present) else 0.0
    if sources is not None:
        median = float(without_rare_values(np.array([median]), numbers, sources)[0])
    if not mark_missing or len(present) == len(numbers):
        return median
    return float(np.float32(median - np.copysign(max(abs(median), 1e-3) * 2**-19, median)))
