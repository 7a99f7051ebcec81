"""What the tasks that find entities share, whatever their head: their answers and scores."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import NerExample, Span
from trainers.models.encoders.encoder import Encoder
from trainers.tasks.entity_encoding import EncodedText, EntityEncoding
from trainers.tasks.entity_suspects import entity_suspects
from trainers.tasks.scoring import found_in, per_label, precision_recall_f1
from trainers.tasks.segmentation import BLANK_LINE
from trainers.tasks.task import Answer, DevAnswers, Item, Reader, Suspect, counted, one_by_one
from trainers.utils.arrays import Array, Arrays

Scored = Sequence[tuple[tuple[int, int, int], float]]  # mentions, each with its score


class EntityTask(EntityEncoding):
    name: ClassVar[str] = "ner"
    has_notices: ClassVar[bool] = False
    head: ClassVar[str | None] = None
    metric: ClassVar[str] = "f1"
    reader: ClassVar[Reader] = Reader(NerOptions, ner.read, ner.stream, one_by_one(ner.example))
    base_rate = 3e-5

    def checked(self, examples: Iterable[Any], source: str, says_notes: bool = False) -> Iterable[Any]:
        return examples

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
        return entity_suspects(example, found_in(self, example, answer), encoded.units, chances)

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
        return dataclasses.replace(NerExample(**saved), spans=tuple(Span(*span) for span in saved["spans"]))

    def _gold_chances(self, row: Arrays, outputs: Arrays) -> Array:
        """For each of the row's units, the probability of the labels that it has."""
        raise NotImplementedError

    def _answer(self, encoded: EncodedText, scored: Scored) -> Answer:
        entities = []
        for (first, stop, kind), score in scored:
            start, end = encoded.units.item(first, 0), encoded.units.item(stop - 1, 1)
            text = encoded.text[start:end]
            if not (text.isprintable() or self.crosses_blank_lines) and BLANK_LINE.search(text):
                return self._answer(encoded, _within_paragraphs(encoded, scored))
            entities.append({"start": start, "end": end, "label": self.labels[kind], "text": text, "score": score})
        return {"text": encoded.text, "entities": entities}


def _within_paragraphs(encoded: EncodedText, scored: Scored) -> Scored:
    """An entity that crosses a blank line becomes one on each side."""
    breaks = encoded.units[:, 0].searchsorted([match.end() for match in BLANK_LINE.finditer(encoded.text)]).tolist()
    parts: dict[tuple[int, int, int], float] = {}
    for (first, stop, kind), score in scored:
        inner = breaks[bisect_right(breaks, first) : bisect_left(breaks, stop)]
        for part in pairwise(dict.fromkeys([first, *inner, stop])):
            parts[(*part, kind)] = max(score, parts.get((*part, kind), 0))
    return sorted(parts.items(), key=lambda each: (each[0][0], -each[0][1], each[0][2]))
