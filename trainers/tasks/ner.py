"""Text to entities."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any, ClassVar

import numpy as np
from tokenizers import Tokenizer

from trainers.arrays import Array, Arrays
from trainers.data.examples import Columns, NerExample, Note, Span
from trainers.models import bio
from trainers.tasks.scoring import per_label, precision_recall_f1
from trainers.tasks.task import Answer, Encoded, Item, pad_and_stack
from trainers.tasks.tokenizing import Frame, plain
from trainers.tasks.units import UnitRule, cut_units
from trainers.tasks.windows import choose_seams, cut_windows

_REMEMBERED_UNITS = 1 << 15
_BARE_SPACE = ("\u2581", "\u0120")  # as SentencePiece and byte-level vocabularies spell it
_CUT = "Entities whose edge is not a unit's edge, which count as gold but cannot be found exactly"
_OVERLAPPING = "Entities that overlap a longer one, which count as gold but cannot be learnt"


@dataclass(frozen=True, slots=True)
class EncodedText(Encoded):
    text: str
    units: Array  # [units, 2] offsets
    windows: Sequence[range]
    faults: Sequence[str]  # one for each entity that the tags cannot spell


@dataclass(frozen=True)
class NerTask:
    """A unit's tag sits on its first token, which `unit_mask` marks."""

    name: ClassVar[str] = "ner"
    metric: ClassVar[str] = "f1"

    labels: Sequence[str]
    columns: Columns
    tokenizer: Tokenizer
    max_length: int
    units: UnitRule

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokenizer", plain(self.tokenizer))

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.tokenizer, texts=1)

    @cached_property
    def _kinds(self) -> dict[str, int]:
        return {label: kind for kind, label in enumerate(self.labels)}

    @cached_property
    def _known_pieces(self) -> Callable[[str], list[int]]:
        return lru_cache(_REMEMBERED_UNITS)(self._pieces)

    def encode(self, examples: Sequence[NerExample]) -> list[EncodedText]:
        return list(map(self._encode, examples))

    def notes(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> list[Note]:
        windowed = f"Texts longer than --max-length {self.max_length}, read in overlapping windows"
        empty = "Texts with nothing that the tokenizer can read"
        lines: dict[str, list[int]] = {windowed: [], empty: [], _CUT: [], _OVERLAPPING: []}
        for example, each in zip(examples, encoded, strict=True):
            for message in [*each.faults, *[windowed] * (len(each.rows) > 1), *[empty] * (not each.rows)]:
                lines[message].append(example.line)
        return [Note(message, where) for message, where in lines.items() if where]

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        return pad_and_stack(rows)

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        return outputs

    def answer(self, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        if not outputs:
            return {"text": encoded.text, "entities": []}
        paths, marginals = [], []
        for row, output in zip(encoded.rows, outputs, strict=True):
            places = np.flatnonzero(row["unit_mask"])
            paths.append(output["tags"][places])
            marginals.append(output["marginals"][places, paths[-1]])
        parts = choose_seams(encoded.windows, paths)
        tags, chance = (
            np.concatenate([a[part] for a, part in zip(each, parts, strict=True)]) for each in (paths, marginals)
        )

        entities, units, chances = [], encoded.units.tolist(), chance.tolist()
        for first, stop, kind in bio.entities(tags):
            start, end = units[first][0], units[stop - 1][1]
            entity = {"start": start, "end": end, "label": self.labels[kind], "text": encoded.text[start:end]}
            # An entity is no likelier than the least likely of its tags.
            entities.append({**entity, "score": min(chances[first:stop])})
        return {"text": encoded.text, "entities": entities}

    def gold(self, example: NerExample) -> set[Item]:
        return set(example.spans)

    def found(self, answer: Answer) -> dict[Item, float]:
        return {Span(each["start"], each["end"], each["label"]): each["score"] for each in answer["entities"]}

    def scores(self, counts: Array) -> dict[str, float]:
        return precision_recall_f1(counts.sum(axis=0))

    def details(self, labels: Sequence[str], counts: Array) -> dict[str, Any]:
        return {"entities": int(counts[:, 2].sum()), "per_type": per_label(labels, counts, "entities")}

    def to_json(self) -> dict[str, Any]:
        fitted = {"labels": self.labels, "columns": dataclasses.asdict(self.columns)}
        return {**fitted, "max_length": self.max_length, "units": self.units, "tags": bio.names(self.labels)}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer) -> "NerTask":
        return cls(saved["labels"], Columns(**saved["columns"]), tokenizer, saved["max_length"], saved["units"])

    def _pieces(self, unit: str) -> list[int]:
        """A unit is tokenized alone and after a space, so "Oslo." in a text reads as "Oslo ." in a column file."""
        tokens = self.tokenizer.encode(" " + unit, add_special_tokens=False)
        bare_space = len(tokens) > 0 and tokens.tokens[0] in _BARE_SPACE
        most = max(1, (self.max_length - self._frame.special_tokens) // 3)  # leaves room for windows to overlap
        return tokens.ids[bare_space:][:most]

    def _encode(self, example: NerExample) -> EncodedText:
        cut = {}
        for start, end in cut_units(example.text, self.units):
            # Tokens show no spaces, yet "@ada" and "@ ada" may be tagged differently. So a joined sign is read twice.
            joined_sign = example.text[start] in "@#" and bool(example.text[end : end + 1].strip())
            cut[start, end] = self._known_pieces(example.text[start:end]) * (1 + joined_sign)
        units, pieces = [unit for unit in cut if cut[unit]], [each for each in cut.values() if each]
        tags, faults = self._tags(example.spans, units)
        windows = cut_windows([len(each) for each in pieces], self.max_length - self._frame.special_tokens)
        rows = [self._row(pieces[each.start : each.stop], tags[each.start : each.stop]) for each in windows]
        return EncodedText(rows, example.text, np.array(units, np.int32), windows, faults)

    def _tags(self, spans: Sequence[Span], units: list[tuple[int, int]]) -> tuple[list[int], tuple[str, ...]]:
        starts, ends = [start for start, _ in units], [end for _, end in units]
        tags, faults = [bio.OUTSIDE] * len(units), []
        for span in sorted(spans, key=lambda span: (span.start - span.end, span.start)):
            first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
            if any(tags[first:stop]):
                faults.append(_OVERLAPPING)
                continue
            if first >= stop or (starts[first], ends[stop - 1]) != (span.start, span.end):
                faults.append(_CUT)
            if first < stop and span.label in self._kinds:
                kind = self._kinds[span.label]
                tags[first:stop] = [bio.begin(kind)] + [bio.inside(kind)] * (stop - first - 1)
        return tags, tuple(faults)

    def _row(self, pieces: Sequence[list[int]], tags: list[int]) -> Arrays:
        ids, _ = self._frame.around(list(chain.from_iterable(pieces)))
        firsts = list(accumulate(map(len, pieces[:-1]), initial=self._frame.text_start))
        unit_mask, labels = np.zeros(len(ids), bool), np.zeros(len(ids), np.int32)
        unit_mask[firsts] = True
        labels[firsts] = tags
        if tags[0] != bio.OUTSIDE:  # a window may start inside an entity, and a path may not
            labels[firsts[0]] = bio.begin(int(bio.kinds(labels[firsts[0]])))
        return {"input_ids": ids, "attention_mask": np.ones(len(ids), bool), "unit_mask": unit_mask, "labels": labels}
