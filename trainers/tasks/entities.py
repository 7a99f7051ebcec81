"""What the tasks that find entities share, whatever their head: units, their tokens, windows and scores."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import Columns, NerExample, Note, Span
from trainers.models.encoders.encoder import Encoder
from trainers.tasks.entity_suspects import entity_suspects
from trainers.tasks.scoring import per_label, precision_recall_f1
from trainers.tasks.spelling import spellings
from trainers.tasks.task import Answer, DevAnswers, Encoded, Item, Reader, Suspect, counted
from trainers.tasks.tokenized import Tokenized
from trainers.tasks.tokenizing import Frame
from trainers.tasks.units import UnitRule, cut_units
from trainers.tasks.windows import cut_windows
from trainers.utils.arrays import Array, Arrays

_REMEMBERED_UNITS = 1 << 15
_BARE_SPACE = ("\u2581", "\u0120")  # as SentencePiece and byte-level vocabularies spell it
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
    def _known_pieces(self) -> Callable[[str], list[int]]:
        return lru_cache(_REMEMBERED_UNITS)(self._pieces)

    def encode(self, examples: Sequence[NerExample]) -> list[EncodedText]:
        return list(map(self._encode, examples))

    def notes(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> list[Note]:
        windowed = f"Texts longer than --max-length {self.max_length}, read in overlapping windows"
        empty = "Texts with nothing that the tokenizer can read"
        lines: dict[str, list[int]] = {}
        for example, each in zip(examples, encoded, strict=True):
            for message in [*[windowed] * (len(each.rows) > 1), *[empty] * (not each.rows), *each.faults]:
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

    def _answer(self, encoded: EncodedText, scored: Sequence[tuple[Mention, float]]) -> Answer:
        entities, units = [], encoded.units.tolist()
        for (first, stop, kind), score in scored:
            start, end = units[first][0], units[stop - 1][1]
            text = encoded.text[start:end]
            entities.append({"start": start, "end": end, "label": self.labels[kind], "text": text, "score": score})
        return {"text": encoded.text, "entities": entities}

    def _pieces(self, unit: str) -> list[int]:
        """A unit is tokenized alone and after a space, so "Oslo." in a text reads as "Oslo ." in a column file."""
        tokens = self.tokenizer.encode(" " + unit, add_special_tokens=False)
        bare_space = len(tokens) > 0 and tokens.tokens[0] in _BARE_SPACE
        most = max(1, (self.max_length - self._frame.special_tokens) // 3)  # leaves room for windows to overlap
        return tokens.ids[bare_space:][:most]

    def _encode(self, example: NerExample) -> EncodedText:
        text = example.text
        cut = {(start, end): self._known_pieces(text[start:end]) for start, end in cut_units(text, self.units)}
        units, pieces = [unit for unit in cut if cut[unit]], [each for each in cut.values() if each]
        spelt = spellings(text, units) if self.spelling else []
        windows = cut_windows([len(each) for each in pieces], self.max_length - self._frame.special_tokens)
        rows = [self._row(pieces[each.start : each.stop], spelt[each.start : each.stop]) for each in windows]
        mentions, cut_short = self._mentions(example.spans, units)
        labels, faults = self._label_rows(rows, windows, mentions)
        rows = [{**row, "labels": each} for row, each in zip(rows, labels, strict=True)]
        return EncodedText(rows, text, np.array(units, np.int32), windows, (*[_CUT] * cut_short, *faults))

    def _mentions(self, spans: Sequence[Span], units: list[tuple[int, int]]) -> tuple[list[Mention], int]:
        """The units that each span touches, and how many spans end inside a unit."""
        starts, ends = [start for start, _ in units], [end for _, end in units]
        mentions, cut_short = [], 0
        for span in sorted(spans, key=lambda span: (span.start - span.end, span.start)):
            first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
            cut_short += first >= stop or (starts[first], ends[stop - 1]) != (span.start, span.end)
            if first < stop and span.label in self._kinds:
                mentions.append(Mention(first, stop, self._kinds[span.label]))
        return mentions, cut_short

    def _row(self, pieces: Sequence[list[int]], spelt: list[int]) -> Arrays:
        ids, _ = self._frame.around(list(chain.from_iterable(pieces)))
        sizes = list(map(len, pieces))
        *firsts, end = accumulate(sizes, initial=self._frame.text_start)
        row = {"input_ids": ids, "attention_mask": np.ones(len(ids), bool), "unit_mask": np.zeros(len(ids), bool)}
        row["unit_mask"][firsts] = True
        if self.spelling:
            row["spelling"] = np.zeros(len(ids), np.int8)
            row["spelling"][firsts[0] : end] = np.repeat(spelt, sizes)
        return row
