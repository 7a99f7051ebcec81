"""What the targets that find entities share, whatever their head: their answers and scores."""

from abc import abstractmethod
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trainers.data.examples import NerExample, Note, Span
from trainers.tasks.featurizers.segmentation import BLANK_LINE
from trainers.tasks.featurizers.units import EncodedText
from trainers.tasks.platt import Platt
from trainers.tasks.rules.rules import Rules
from trainers.tasks.targets.target import (
    Answer,
    HeldOutAnswers,
    Item,
    RowLabels,
    Suspect,
    Target,
    per_label,
    precision_recall_f1,
)
from trainers.utils.arrays import Array, Arrays

Scored = Sequence[tuple[tuple[int, int, int], float]]  # mentions, each with its score
UNMARKED = "unmarked"  # in a row: for each type, the chance that the labels miss an entity; 1 if they never mark it

_ACROSS = "Entities across the end of a line or sentence, which cannot be found without --segmentation documents"
_CUT = "Entities whose edge is not a unit's edge, which count as gold but cannot be found exactly"
_CONTEXT = 100  # characters that are quoted on each side of a suspect


class Mention(NamedTuple):
    """An entity as a run of units, and the index of its type."""

    first: int
    stop: int
    kind: int


@dataclass(frozen=True)
class Entities(Target):
    """Finds entities among the units of a `UnitFeaturizer`. Its `labels` are their types."""

    metric = "f1"
    item_size = 3
    surest: ClassVar[float] = 1  # calibration takes a higher probability for this one

    crosses_blank_lines: bool = field(default=False, kw_only=True)  # whether an entity may
    calibration: Sequence[float] | None = field(default=None, kw_only=True)  # Platt's; None leaves the head's scores
    min_score: float = field(default=0.0, kw_only=True)  # after calibration
    metric_prefix: str = field(default="", kw_only=True)  # where another target has metrics of the same names
    rules: Rules | None = field(default=None, kw_only=True)  # the types that they add come last among the `labels`

    @property
    def model_labels(self) -> Sequence[str]:
        return self.labels[: len(self.labels) - len(self.rules.added)] if self.rules else self.labels

    @property
    def may_overlap(self) -> bool:
        return False

    @abstractmethod
    def label_rows(self, encoded: EncodedText, mentions: list[Mention]) -> tuple[list[Arrays], list[str]]:
        """Return the labels of each row, and a message for each mention that cannot be learnt."""

    def encode(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> RowLabels:
        labels = []
        for example, each in zip(examples, encoded, strict=True):
            rows, _ = self.label_rows(each, self._mentions(example.spans, each.units)[0])
            missed = np.where(np.isin(self.labels, example.types or ()), example.missed, 1).astype(np.float32)
            unmarked = {} if example.types is None else {UNMARKED: missed}
            labels.append([{**row, **unmarked} for row in rows])
        return lambda example, row: labels[example][row]

    def unmarked_types(self, rows: Sequence[Arrays]) -> Array:
        """Return `[rows, types]`: the chance that the row's labels miss an entity of the type."""
        none = np.zeros(len(self.labels), np.float32)
        return np.array([row.get(UNMARKED, none) for row in rows])

    def notes(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> list[Note]:
        lines = defaultdict(list)
        for example, each in zip(examples, encoded, strict=True):
            if example.spans:
                mentions, cut_short = self._mentions(example.spans, each.units)
                faults = [_CUT] * cut_short + self.label_rows(each, mentions)[1]
                for message in faults + [_ACROSS] * _count_across(each.sentences, mentions):
                    lines[message].append(example.origin)
        return [Note(message, where) for message, where in lines.items()]

    def tuned(self, held_out: HeldOutAnswers) -> "Entities":
        if self.calibration is None:
            return self
        answers = list(held_out(replace(self, calibration=Platt(), min_score=0)))
        found = [
            (score, span in each.spans)
            for each, answer in answers
            for span, score in self.found_in(each, answer).items()
        ]
        return replace(self, calibration=Platt.fit(found), min_score=self.best_threshold(answers))

    def with_more_types(self, example: NerExample, entities: Array, types: Sequence[str]) -> NerExample:
        """Add a model's `entities` of those `types` that the example does not mark.

        Each entity is a start, an end and an index into `types`. The example's own win where two may not overlap.
        """
        if example.types is None:
            return example
        taken = np.zeros(len(example.text), bool)
        for start, end, _ in () if self.may_overlap else example.spans:
            taken[start:end] = True
        added = [
            Span(start, end, types[kind])
            for start, end, kind in entities.tolist()
            if types[kind] not in example.types and not taken[start:end].any()
        ]
        return replace(example, spans=tuple(sorted([*example.spans, *added])), types=sorted({*example.types, *types}))

    def answer_with(self, encoded: EncodedText, scored: Scored) -> Answer:
        entities = []
        for (first, stop, kind), score in scored:
            start, end = encoded.units.item(first, 0), encoded.units.item(stop - 1, 1)
            text = encoded.text[start:end]
            if not (text.isprintable() or self.crosses_blank_lines) and BLANK_LINE.search(text):
                return self.answer_with(encoded, _within_paragraphs(encoded, scored))
            if self.calibration is not None:
                score = Platt(*self.calibration).applied(min(score, self.surest))
            if score >= self.min_score:
                entities.append({"start": start, "end": end, "label": self.labels[kind], "text": text, "score": score})
        return {"entities": entities}

    def with_rules(self, rules: Rules | None) -> "Entities":
        rules = rules and rules.for_model(self.model_labels)
        return replace(self, labels=[*self.model_labels, *(rules.added if rules else ())], rules=rules)

    def given_rules(self) -> Rules | None:
        return self.rules

    def add_answer(self, answer: Answer, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        entities = self.answer(encoded, outputs)["entities"]
        return {**answer, "entities": self.rules.applied(encoded.text, entities) if self.rules else entities}

    def without_unsure_items(self, answer: Answer, keeps: Callable[[float], bool]) -> Answer:
        return {**answer, "entities": [each for each in answer["entities"] if keeps(each["score"])]}

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        return 1 - min((float(each["chances"].min(initial=1)) for each in outputs), default=1)

    def gold(self, example: NerExample) -> set[Item]:
        return {*example.spans, *spans_before_text(example.unplaced_types)}

    def found(self, answer: Answer) -> dict[Item, float]:
        return {Span(each["start"], each["end"], each["label"]): each["score"] for each in answer["entities"]}

    def found_in(self, example: NerExample, answer: Answer) -> dict[Item, float]:
        """Return the entities of an answer. With `--partial`, only the types that the example's file marks count."""
        found, types = self.found(answer), example.types
        return found if types is None else {span: score for span, score in found.items() if span[-1] in types}

    def scores(self, counts: Array) -> dict[str, float]:
        return {self.metric_prefix + name: each for name, each in precision_recall_f1(counts.sum(axis=0)).items()}

    def details(self, labels: Sequence[str], counts: Array, examples: int) -> dict[str, Any]:
        return {"entities": int(counts[:, 2].sum()), "per_type": per_label(labels, counts, "entities")}

    def suspects(
        self, example: NerExample, encoded: EncodedText, answer: Answer, outputs: Sequence[Arrays]
    ) -> list[Suspect]:
        chances = np.zeros(len(encoded.units))
        for window, output in zip(encoded.windows, outputs, strict=True):
            chances[window] = np.maximum(chances[window], output["gold_chances"])
        return _suspects(example, self.found_in(example, answer), encoded.units, chances)

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "rules": self.rules and self.rules.describe()}

    @cached_property
    def _kinds(self) -> dict[str, int]:
        return {label: kind for kind, label in enumerate(self.labels)}

    def _mentions(self, spans: Sequence[Span], offsets: Array) -> tuple[list[Mention], int]:
        """Return the units that each span touches, the longest span first, and how many spans end inside a unit."""
        starts, ends = offsets.T.tolist()
        mentions, cut_short = [], 0
        for span in sorted(spans, key=lambda span: (span.start - span.end, span.start)):
            first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
            cut_short += first >= stop or (starts[first], ends[stop - 1]) != (span.start, span.end)
            if first < stop and span.label in self._kinds:
                mentions.append(Mention(first, stop, self._kinds[span.label]))
        return mentions, cut_short


def spans_before_text(labels: Sequence[str]) -> list[Span]:
    """Return the gold of what has no place in its text: spans with negative offsets, which no answer has."""
    return [Span(-at, -at, label) for at, label in enumerate(labels, 1)]


def types_in(examples: Sequence[NerExample]) -> list[str]:
    return sorted({span.label for example in examples for span in example.spans})


def entities_as_array(answer: Answer, types: Sequence[str]) -> Array:
    """Return the start, the end and the index of the type of each entity that has one of these types."""
    entities = [
        (each["start"], each["end"], types.index(each["label"]))
        for each in answer["entities"]
        if each["label"] in types
    ]
    return np.array(entities, np.int32).reshape(-1, 3)


def _count_across(sentences: Sequence[range], mentions: Sequence[Mention]) -> int:
    stops = [each.stop for each in sentences]
    return sum(stops[bisect_right(stops, first)] < stop for first, stop, _ in mentions)


def _within_paragraphs(encoded: EncodedText, scored: Scored) -> Scored:
    """Cut each entity that crosses a blank line into one on each side."""
    breaks = encoded.units[:, 0].searchsorted([match.end() for match in BLANK_LINE.finditer(encoded.text)]).tolist()
    parts: dict[tuple[int, int, int], float] = {}
    for (first, stop, kind), score in scored:
        inner = breaks[bisect_right(breaks, first) : bisect_left(breaks, stop)]
        for part in pairwise(dict.fromkeys([first, *inner, stop])):
            parts[(*part, kind)] = max(score, parts.get((*part, kind), 0))
    return sorted(parts.items(), key=lambda each: (each[0][0], -each[0][1], each[0][2]))


def _suspects(example: NerExample, found: Mapping[Item, float], units: Array, chances: Array) -> list[Suspect]:
    """Pair each missed entity with a found one that it overlaps. `chances` are those of each unit's given label."""
    text, (starts, ends), suspects = example.text, units.reshape(-1, 2).T, []
    unexpected = [Span(*item) for item in found if item not in example.spans]
    for span in (span for span in example.spans if span not in found):
        touched = (starts < span.end) & (ends > span.start)
        rival = next((each for each in unexpected if each.start < span.end and span.start < each.end), None)
        quoted = _quoted(text, span)
        if rival is not None:
            unexpected.remove(rival)
            quoted += "" if rival[:2] == span[:2] else f" (suggested edges: [{text[rival.start : rival.end]}])"
        score = 1 - float(chances[touched].min(initial=1))
        suspects.append(
            Suspect(span.label, rival.label if rival else "", score, quoted, found[rival] if rival else None)
        )
    return suspects + [Suspect("", span.label, found[span], _quoted(text, span), found[span]) for span in unexpected]


def _quoted(text: str, span: Span) -> str:
    first, last = max(0, span.start - _CONTEXT), span.end + _CONTEXT
    marked = f"{text[first : span.start]}[{text[span.start : span.end]}]{text[span.end : last]}"
    return "…" * (first > 0) + marked + "…" * (last < len(text))
