"""Texts and their entities as a model's rows, whatever its head: units, their tokens, sentences and windows."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from trainers.data.examples import Columns, NerExample, Note, Span
from trainers.tasks.entity_rows import rows_of_units, with_context
from trainers.tasks.segmentation import cuts
from trainers.tasks.task import UNMARKED, Encoded
from trainers.tasks.tokenized import Tokenized
from trainers.tasks.tokenizing import Frame
from trainers.tasks.unit_tokens import Units, UnitTokenizer
from trainers.tasks.units import UnitRule
from trainers.tasks.windows import cut_windows
from trainers.utils.arrays import Array, Arrays

_CHUNK = 1024  # texts that are encoded together
_SETTINGS = ("max_length", "units", "spelling", "longest_sentence", "line_break", "crosses_blank_lines", "context")
_ACROSS = "Entities across the end of a line or sentence, which cannot be found without --segmentation documents"
_CUT = "Entities whose edge is not a unit's edge, which count as gold but cannot be found exactly"


class Mention(NamedTuple):
    """An entity as a run of units, and the number of its type."""

    first: int
    stop: int
    kind: int


@dataclass(frozen=True, slots=True)
class EncodedText(Encoded):
    text: str
    units: Array  # [units, 2] offsets
    windows: Sequence[range]
    is_too_long: bool  # whether it, or a sentence of it, needs several windows
    faults: Sequence[str]  # one for each entity that the head cannot represent


@dataclass(frozen=True)
class EntityEncoding(Tokenized):
    """A unit is classified at its first token, which `unit_mask` marks."""

    labels: Sequence[str]
    columns: Columns
    tokenizer: Tokenizer
    max_length: int
    units: UnitRule
    spelling: bool = False
    _: KW_ONLY
    longest_sentence: int | None = None  # in characters; with it, a text is cut into lines and sentences
    line_break: int | None = None  # the token that shows the encoder a line break
    crosses_blank_lines: bool = False  # whether an entity may
    context: int = 0  # tokens on each side of a sentence that are read, and not tagged

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.tokenizer, texts=1)

    @cached_property
    def _room(self) -> int:
        return self.max_length - self._frame.special_tokens

    @cached_property
    def _kinds(self) -> dict[str, int]:
        return {label: kind for kind, label in enumerate(self.labels)}

    @cached_property
    def _unit_tokenizer(self) -> UnitTokenizer:
        most = max(1, self._room // 3)  # leaves room for windows to overlap
        return UnitTokenizer(self.tokenizer, self.units, most, self.line_break)

    def encode(self, examples: Sequence[NerExample]) -> list[EncodedText]:
        chunks = (examples[start : start + _CHUNK] for start in range(0, len(examples), _CHUNK))
        return [encoded for chunk in chunks for encoded in self._encode(chunk)]

    def notes(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> list[Note]:
        windowed = f"Texts longer than --max-length {self.max_length}, read in overlapping windows"
        empty = "Texts with nothing that the tokenizer can read"
        lines: dict[str, list[int]] = {}
        for example, each in zip(examples, encoded, strict=True):
            of_text = [windowed] if each.is_too_long else [] if each.rows else [empty]
            for message in (*of_text, *each.faults):
                lines.setdefault(message, []).append(example.line)
        return [Note(message, where) for message, where in lines.items()]

    def to_json(self) -> dict[str, Any]:
        fitted = {"labels": self.labels, "columns": dataclasses.asdict(self.columns)}
        return fitted | {name: getattr(self, name) for name in _SETTINGS}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer) -> Any:
        settings = {name: saved[name] for name in _SETTINGS if name in saved}  # format 1 has the first three
        return cls(saved["labels"], Columns(**saved["columns"]), tokenizer, **settings)

    def _unmarked(self, rows: Sequence[Arrays]) -> Array:
        """`[rows, types]`"""
        none = np.zeros(len(self.labels), bool)
        return np.array([row.get(UNMARKED, none) for row in rows])

    def _label_rows(
        self, rows: list[Arrays], windows: list[range], mentions: list[Mention]
    ) -> tuple[list[Array], list[str]]:
        """What the head learns from each row, and a fault for each mention that it cannot. The longest come first."""
        raise NotImplementedError

    def _encode(self, examples: Sequence[NerExample]) -> Iterator[EncodedText]:
        units, of_texts, of_documents = self._units(examples)
        runs = [self._sentences(each.text, units.offsets[a:b]) for each, (a, b) in zip(examples, of_texts, strict=True)]
        windows = [
            [window for run in own for window in self._windows(units.token_edges[first:], run)]
            for (first, _), own in zip(of_texts, runs, strict=True)
        ]
        counts = list(map(len, windows))
        tagged = np.array([(window.start, window.stop) for own in windows for window in own], np.int64).reshape(-1, 2)
        read = tagged = tagged + np.repeat([first for first, _ in of_texts], counts)[:, None]
        if self.context:
            read = with_context(units, tagged, np.repeat(of_documents, counts, axis=0), self.context, self._room)
        all_rows = rows_of_units(units, read, tagged, self._frame, self.spelling)
        for example, (first, stop), sentences, own in zip(examples, of_texts, runs, windows, strict=True):
            rows, offsets = list(islice(all_rows, len(own))), units.offsets[first:stop]
            mentions, cut_short = self._mentions(example.spans, offsets) if example.spans else ([], 0)
            labels, faults = self._label_rows(rows, own, mentions)
            if mentions and len(sentences) > 1:
                faults += [_ACROSS] * _count_across(sentences, mentions)
            unmarked = {} if example.types is None else {UNMARKED: ~np.isin(self.labels, example.types)}
            rows = [{**row, "labels": each, **unmarked} for row, each in zip(rows, labels, strict=True)]
            is_too_long = len(own) > len(sentences)
            yield EncodedText(rows, example.text, offsets, own, is_too_long, (*[_CUT] * cut_short, *faults))

    def _units(self, examples: Sequence[NerExample]) -> tuple[Units, list[tuple[int, int]], list[tuple[int, int]]]:
        """With the first and the end of each text's, and of those of the text and its neighbours."""
        if not self.context:
            units = self._unit_tokenizer([example.text for example in examples])
            return units, list(pairwise(units.unit_edges.tolist())), []
        texts = [text for each in examples for text in (" ".join(each.before), each.text, " ".join(each.after))]
        units = self._unit_tokenizer(texts)
        edges = units.unit_edges.tolist()
        return units, list(zip(edges[1::3], edges[2::3], strict=True)), list(pairwise(edges[::3]))

    def _sentences(self, text: str, offsets: Array) -> list[range]:
        """The runs of units that are tagged apart."""
        at = [] if self.longest_sentence is None else cuts(text, self.longest_sentence)
        edges = [0, *offsets[:, 0].searchsorted(at).tolist(), len(offsets)] if at else (0, len(offsets))
        return [range(first, stop) for first, stop in pairwise(edges) if first < stop]

    def _windows(self, token_edges: Array, run: range) -> list[range]:
        if token_edges[run.stop] - token_edges[run.start] <= self._room:
            return [run]
        sizes = np.diff(token_edges[run.start : run.stop + 1]).tolist()
        return [run[window.start : window.stop] for window in cut_windows(sizes, self._room)]

    def _mentions(self, spans: Sequence[Span], offsets: Array) -> tuple[list[Mention], int]:
        """The units that each span touches, and how many spans end inside a unit."""
        starts, ends = offsets.T.tolist()
        mentions, cut_short = [], 0
        for span in sorted(spans, key=lambda span: (span.start - span.end, span.start)):
            first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
            cut_short += first >= stop or (starts[first], ends[stop - 1]) != (span.start, span.end)
            if first < stop and span.label in self._kinds:
                mentions.append(Mention(first, stop, self._kinds[span.label]))
        return mentions, cut_short


def _count_across(sentences: Sequence[range], mentions: Sequence[Mention]) -> int:
    stops = [each.stop for each in sentences]
    return sum(stops[bisect_right(stops, first)] < stop for first, stop, _ in mentions)
