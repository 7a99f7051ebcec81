"""Texts as units that can be tagged, cut into sentences and windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np

from trainers.data.examples import NerExample, Note
from trainers.models.encoders.encoder import Encoder
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.featurizers.segmentation import cuts
from trainers.tasks.featurizers.tokens import Frame, TokenFeaturizer, cut_windows, pad_and_stack
from trainers.tasks.featurizers.unit_tokenizer import UnitRule, Units, UnitTokenizer
from trainers.utils.arrays import Array, Arrays

_CHUNK = 1024  # texts that are encoded together


@dataclass(frozen=True, slots=True)
class EncodedText(Encoded):
    text: str
    units: Array  # [units, 2] offsets
    sentences: Sequence[range]  # the runs of units that are tagged apart
    windows: Sequence[range]  # the units of each row


@dataclass(frozen=True)
class UnitFeaturizer(TokenFeaturizer):
    """A unit is tagged at its first token, which `unit_mask` marks."""

    kind = "units"
    base_rate = 3e-5

    units: UnitRule
    spelling: bool = False
    marks_stops: bool = False  # whether the spelling tells "Inc." from "Inc ."
    longest_sentence: int | None = None  # in characters; with it, a text is cut into lines and sentences
    line_break: int | None = None  # the token that shows the encoder a line break
    context: int = 0  # tokens on each side of a sentence that are read, and not tagged
    reads_empty_text: bool = False  # whether a text without units gets a row, as a target for the whole text needs

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.tokenizer, texts=1)

    @cached_property
    def _room(self) -> int:
        return self.max_length - self._frame.special_tokens

    @cached_property
    def _unit_tokenizer(self) -> UnitTokenizer:
        most = max(1, self._room // 3)  # leaves room for windows to overlap
        return UnitTokenizer(self.tokenizer, self.units, most, self.line_break, self.marks_stops)

    def encode(self, examples: Sequence[NerExample]) -> list[EncodedText]:
        chunks = (examples[start : start + _CHUNK] for start in range(0, len(examples), _CHUNK))
        return [encoded for chunk in chunks for encoded in self._encode(chunk)]

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        names = ["input_ids", "attention_mask", "unit_mask"]
        return pad_and_stack(rows, [*names, "spelling"] if self.spelling else names)

    def echo(self, encoded: EncodedText) -> dict[str, Any]:
        return {"text": encoded.text}

    def notes(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> list[Note]:
        pairs = list(zip(examples, encoded, strict=True))
        windowed = [example.origin for example, each in pairs if len(each.windows) > len(each.sentences)]
        empty = [example.origin for example, each in pairs if not len(each.units)]
        notes = [
            Note(f"Texts longer than --max-length {self.max_length}, read in overlapping windows", windowed),
            Note("Texts with nothing that the tokenizer can read", empty),
        ]
        return [note for note in notes if note.lines]

    def made_up_example(self, encoder: Encoder, random: np.random.Generator) -> NerExample:
        return NerExample(self.made_up_text(random))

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
            read = _with_context(units, tagged, np.repeat(of_documents, counts, axis=0), self.context, self._room)
        all_rows = _rows_of_units(units, read, tagged, self._frame, self.spelling)
        for example, (first, stop), sentences, own in zip(examples, of_texts, runs, windows, strict=True):
            rows = list(islice(all_rows, len(own)))
            yield EncodedText(rows, example.text, units.offsets[first:stop], sentences, own)

    def _units(self, examples: Sequence[NerExample]) -> tuple[Units, list[tuple[int, int]], list[tuple[int, int]]]:
        """Return the units, the range of them that each text has, and the range that it has with its neighbours."""
        if not self.context:
            units = self._unit_tokenizer([example.text for example in examples])
            return units, list(pairwise(units.unit_edges.tolist())), []
        texts = [text for each in examples for text in (" ".join(each.before), each.text, " ".join(each.after))]
        units = self._unit_tokenizer(texts)
        edges = units.unit_edges.tolist()
        return units, list(zip(edges[1::3], edges[2::3], strict=True)), list(pairwise(edges[::3]))

    def _sentences(self, text: str, offsets: Array) -> list[range]:
        if self.reads_empty_text and not len(offsets):
            return [range(0)]
        at = [] if self.longest_sentence is None else cuts(text, self.longest_sentence)
        edges = [0, *offsets[:, 0].searchsorted(at).tolist(), len(offsets)] if at else (0, len(offsets))
        return [range(first, stop) for first, stop in pairwise(edges) if first < stop]

    def _windows(self, token_edges: Array, run: range) -> list[range]:
        if token_edges[run.stop] - token_edges[run.start] <= self._room:
            return [run]
        sizes = np.diff(token_edges[run.start : run.stop + 1]).tolist()
        return [run[window.start : window.stop] for window in cut_windows(sizes, self._room)]


def _with_context(units: Units, tagged: Array, within: Array, most: int, room: int) -> Array:
    """Widen the runs by whole units of up to `most` tokens on each side, as far as `within` and the room allow."""
    edges = units.token_edges
    firsts, stops = edges[tagged].T
    extra = np.minimum(most, (room - (stops - firsts)).clip(min=0) // 2)
    widest = np.stack([edges.searchsorted(firsts - extra), edges.searchsorted(stops + extra, "right") - 1], axis=1)
    return widest.clip(within[:, :1], within[:, 1:])


def _rows_of_units(units: Units, read: Array, tagged: Array, frame: Frame, spelling: bool) -> Iterator[Arrays]:
    """Yield the rows, as views of a few arrays that are filled for all of them at once.

    `read` and `tagged` have each row's first unit and its end. What is read and not tagged is context.
    """
    specials, (firsts, stops) = frame.around([]), units.token_edges[read].T
    counts = stops - firsts
    edges = np.append(0, (counts + len(specials)).cumsum())
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    sources, places = firsts.repeat(counts) + within, (edges[:-1] + frame.text_start).repeat(counts) + within
    is_first = np.zeros(len(units.ids), bool)
    is_first[units.token_edges[:-1]] = True
    tagged_from, tagged_to = units.token_edges[tagged].T.repeat(counts, axis=1)
    by_token = {
        "input_ids": units.ids[sources],
        "attention_mask": np.ones(len(sources), bool),
        "unit_mask": is_first[sources] & (tagged_from <= sources) & (sources < tagged_to),
    }
    if spelling:
        by_token["spelling"] = units.spellings.repeat(np.diff(units.token_edges))[sources]

    flat = {name: np.zeros(edges[-1], values.dtype) for name, values in by_token.items()}
    for name, values in by_token.items():
        flat[name][places] = values
    flat["input_ids"][~flat["attention_mask"]] = np.tile(specials, len(read))
    flat["attention_mask"][:] = True
    return ({name: values[a:b] for name, values in flat.items()} for a, b in pairwise(edges.tolist()))
