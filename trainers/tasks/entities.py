"""What the tasks that find entities share, whatever their head: units, their tokens, windows and scores."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import Columns, NerExample, Note, Span
from trainers.models.encoders.encoder import Encoder
from trainers.tasks.entity_suspects import entity_suspects
from trainers.tasks.scoring import per_label, precision_recall_f1
from trainers.tasks.task import Answer, DevAnswers, Encoded, Item, Reader, Suspect, counted
from trainers.tasks.tokenized import Tokenized
from trainers.tasks.tokenizing import Frame
from trainers.tasks.unit_tokens import Units, UnitTokenizer
from trainers.tasks.units import UnitRule
from trainers.tasks.windows import cut_windows
from trainers.utils.arrays import Array, Arrays

_CHUNK = 1024  # texts that are encoded together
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
    faults: Sequence[str]  # one for each entity that the head cannot represent


@dataclass(frozen=True)
class EntityTask(Tokenized):
    """A unit is classified at its first token, which `unit_mask` marks."""

    name: ClassVar[str] = "ner"
    head: ClassVar[str | None] = None
    metric: ClassVar[str] = "f1"
    reader: ClassVar[Reader] = Reader(NerOptions, ner.read, ner.stream, ner.example)
    base_rate = 3e-5

    labels: Sequence[str]
    columns: Columns
    tokenizer: Tokenizer
    max_length: int
    units: UnitRule
    spelling: bool = False

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.tokenizer, texts=1)

    @cached_property
    def _kinds(self) -> dict[str, int]:
        return {label: kind for kind, label in enumerate(self.labels)}

    @cached_property
    def _unit_tokenizer(self) -> UnitTokenizer:
        most = max(1, (self.max_length - self._frame.special_tokens) // 3)  # leaves room for windows to overlap
        return UnitTokenizer(self.tokenizer, self.units, most)

    def encode(self, examples: Sequence[NerExample]) -> list[EncodedText]:
        chunks = (examples[start : start + _CHUNK] for start in range(0, len(examples), _CHUNK))
        return [encoded for chunk in chunks for encoded in self._encode(chunk)]

    def notes(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> list[Note]:
        windowed = f"Texts longer than --max-length {self.max_length}, read in overlapping windows"
        empty = "Texts with nothing that the tokenizer can read"
        lines: dict[str, list[int]] = {}
        for example, each in zip(examples, encoded, strict=True):
            for message in each.faults if len(each.rows) == 1 else (windowed if each.rows else empty, *each.faults):
                lines.setdefault(message, []).append(example.line)
        return [Note(message, where) for message, where in lines.items()]

    def tuned(self, dev: DevAnswers) -> Any:
        return self

    def gold(self, example: NerExample) -> set[Item]:
        return set(example.spans)

    def found(self, answer: Answer) -> dict[Item, float]:
        return {Span(each["start"], each["end"], each["label"]): each["score"] for each in answer["entities"]}

    def confidence(self, answer: Answer) -> None:
        return None

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        return 1 - min((float(each["chances"].min(initial=1)) for each in outputs), default=1)

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        raise NotImplementedError

    def condense_with_gold(self, row: Arrays, outputs: Arrays) -> Arrays:
        """With what `suspects` needs."""
        return {**self.condense(row, outputs), "gold_chances": self._gold_chances(row, outputs)}

    def suspects(
        self, example: NerExample, encoded: EncodedText, answer: Answer, outputs: Sequence[Arrays]
    ) -> list[Suspect]:
        chances = np.zeros(len(encoded.units))
        for window, output in zip(encoded.windows, outputs, strict=True):
            chances[window] = np.maximum(chances[window], output["gold_chances"])
        return entity_suspects(example, self.found(answer), encoded.units, chances)

    def scores(self, counts: Array) -> dict[str, float]:
        return precision_recall_f1(counts.sum(axis=0))

    def details(self, labels: Sequence[str], counts: Array) -> dict[str, Any]:
        return {"entities": int(counts[:, 2].sum()), "per_type": per_label(labels, counts, "entities")}

    def describe_size(self, examples: Sequence[NerExample]) -> str:
        entities = sum(len(example.spans) for example in examples)
        return f"{counted(len(examples), 'example', 'examples')}, {counted(entities, 'entity', 'entities')}"

    def made_up_example(self, encoder: Encoder, random: np.random.Generator) -> NerExample:
        return NerExample(self._made_up_text(random))

    def example_from_json(self, saved: dict[str, Any]) -> NerExample:
        return NerExample(saved["text"], tuple(Span(*span) for span in saved["spans"]), saved["line"])

    def to_json(self) -> dict[str, Any]:
        fitted = {"labels": self.labels, "columns": dataclasses.asdict(self.columns)}
        return {**fitted, "max_length": self.max_length, "units": self.units, "spelling": self.spelling}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer) -> Any:
        settings = (saved[name] for name in ("max_length", "units", "spelling"))
        return cls(saved["labels"], Columns(**saved["columns"]), tokenizer, *settings)

    def _label_rows(
        self, rows: list[Arrays], windows: list[range], mentions: list[Mention]
    ) -> tuple[list[Array], list[str]]:
        """What the head learns from each row, and a fault for each mention that it cannot. The longest come first."""
        raise NotImplementedError

    def _gold_chances(self, row: Arrays, outputs: Arrays) -> Array:
        """For each of the row's units, the probability of the labels that it has."""
        raise NotImplementedError

    def _answer(self, encoded: EncodedText, scored: Sequence[tuple[tuple[int, int, int], float]]) -> Answer:
        entities = []
        for (first, stop, kind), score in scored:
            start, end = encoded.units.item(first, 0), encoded.units.item(stop - 1, 1)
            text = encoded.text[start:end]
            entities.append({"start": start, "end": end, "label": self.labels[kind], "text": text, "score": score})
        return {"text": encoded.text, "entities": entities}

    def _encode(self, examples: Sequence[NerExample]) -> Iterator[EncodedText]:
        units = self._unit_tokenizer([example.text for example in examples])
        of_texts = list(pairwise(units.unit_edges.tolist()))
        windows = [self._windows(units.token_edges[first : stop + 1]) for first, stop in of_texts]
        bounds = [
            (first + w.start, first + w.stop) for (first, _), own in zip(of_texts, windows, strict=True) for w in own
        ]
        all_rows = self._rows(units, np.array(bounds, np.int64).reshape(-1, 2))
        for example, (first, stop), own in zip(examples, of_texts, windows, strict=True):
            rows, offsets = list(islice(all_rows, len(own))), units.offsets[first:stop]
            mentions, cut_short = self._mentions(example.spans, offsets) if example.spans else ([], 0)
            labels, faults = self._label_rows(rows, own, mentions)
            rows = [{**row, "labels": each} for row, each in zip(rows, labels, strict=True)]
            yield EncodedText(rows, example.text, offsets, own, (*[_CUT] * cut_short, *faults))

    def _windows(self, token_edges: Array) -> list[range]:
        room = self.max_length - self._frame.special_tokens
        if 0 < token_edges[-1] - token_edges[0] <= room:
            return [range(len(token_edges) - 1)]
        return cut_windows(np.diff(token_edges).tolist(), room)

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

    def _rows(self, units: Units, bounds: Array) -> Iterator[Arrays]:
        """A row for each run of units. They are views of a few arrays, which are filled for all of them at once."""
        frame, specials = self._frame, self._frame.around([])
        firsts, stops = units.token_edges[bounds].T
        counts = stops - firsts
        edges = np.append(0, (counts + len(specials)).cumsum())
        within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        sources, places = firsts.repeat(counts) + within, (edges[:-1] + frame.text_start).repeat(counts) + within
        sizes = np.diff(units.token_edges)
        is_first = np.zeros(len(units.ids), bool)
        is_first[units.token_edges[:-1]] = True
        by_token = {"input_ids": units.ids, "attention_mask": np.ones(len(units.ids), bool), "unit_mask": is_first}
        by_token |= {"spelling": units.spellings.repeat(sizes)} if self.spelling else {}

        flat = {name: np.zeros(edges[-1], values.dtype) for name, values in by_token.items()}
        for name, values in by_token.items():
            flat[name][places] = values[sources]
        flat["input_ids"][~flat["attention_mask"]] = np.tile(specials, len(bounds))
        flat["attention_mask"][:] = True
        return ({name: values[a:b] for name, values in flat.items()} for a, b in pairwise(edges.tolist()))
