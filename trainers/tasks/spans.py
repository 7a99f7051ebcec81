"""Text to entities that may nest and overlap, by a score for every run of units."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from tokenizers import Tokenizer

from trainers.data.examples import NerExample
from trainers.tasks.entities import EntityTask
from trainers.tasks.entity_encoding import EncodedText, Mention
from trainers.tasks.scoring import outcomes_of, score_of
from trainers.tasks.task import UNMARKED, Answer, DevAnswers, pad_and_stack
from trainers.tasks.units import cut_units
from trainers.utils.arrays import Array, Arrays

_SETTINGS = ("width", "threshold", "overlaps")
_SPARE_UNITS = 4  # beyond the longest entity in train
_THRESHOLD = 0.38  # in training, and without a dev set: as for an F1 of 0.76
_LOWEST_THRESHOLD = 0.1
_TOO_WIDE = "Entities that are much longer than any in train, which count as gold but cannot be found"
_TOO_LONG = "Entities that no one window holds, which count as gold but cannot be found without a higher --max-length"


@dataclass(frozen=True)
class SpanTask(EntityTask):
    """A row's labels are its entities' types and their first and last units' places among the tokens."""

    head: ClassVar[str | None] = "span"

    # The defaults are GlobalPointer's.
    width: int | None = None  # the most units in an entity
    threshold: float = 0.5
    overlaps: bool = True  # whether entities may

    def suited_to(self, train: Sequence[NerExample], earlier: object = None) -> "SpanTask":
        """For the span head. It can also find all that the task of an `earlier` model could."""
        texts = {each.text[start:end] for each in train for start, end, _ in each.spans}
        width = _SPARE_UNITS + max(len(cut_units(text, self.units)[0]) for text in texts)
        width = max(width, getattr(earlier, "width", None) or 0)
        overlaps = have_overlaps(train) or getattr(earlier, "overlaps", False)
        return replace(self, width=min(width, self.max_length), threshold=_THRESHOLD, overlaps=overlaps)

    def tuned(self, dev: DevAnswers) -> "SpanTask":
        """F1 gains from a span whose probability is above half of that F1 (Lipton, Elkan and Narayanaswamy, 2014)."""
        if self.width is None:  # GlobalPointer's scores are no calibrated probabilities
            return self
        f1 = score_of(self, outcomes_of(self, *zip(*dev(), strict=True)))
        return replace(self, threshold=max(round(f1 / 2, 2), _LOWEST_THRESHOLD))

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        """`labels` is `[batch, first, more units, types]`, or for GlobalPointer `[batch, types, first, last]`."""
        batch = pad_and_stack(rows, leave_out="labels")
        count, length = batch["input_ids"].shape
        row = np.arange(count).repeat([len(each["labels"]) for each in rows])
        kind, first, last = np.concatenate([each["labels"] for each in rows]).T
        if self.width is None:
            labels = np.zeros((count, len(self.labels), length, length), bool)
            labels[row, kind, first, last] = True
        else:
            labels, ranks = np.zeros((count, length, self.width, len(self.labels)), bool), batch["unit_mask"].cumsum(1)
            labels[row, first, ranks[row, last] - ranks[row, first], kind] = True
        return {**batch, "labels": labels, UNMARKED: self._unmarked(rows)}

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        return self._spans_above(self.threshold, row, outputs)

    def _spans_above(self, threshold: float, row: Arrays, outputs: Arrays) -> Arrays:
        kinds, firsts, lasts = np.nonzero(outputs["spans"] > threshold)
        units_so_far = row["unit_mask"].cumsum()
        mentions = np.stack([units_so_far[firsts] - 1, units_so_far[lasts], kinds], axis=1)
        return {"mentions": mentions, "chances": outputs["spans"][kinds, firsts, lasts]}

    def condense_with_gold(self, row: Arrays, outputs: Arrays) -> Arrays:
        """It keeps the spans for any threshold that may yet be chosen."""
        lowest = self.threshold if self.width is None else _LOWEST_THRESHOLD
        return {**self._spans_above(lowest, row, outputs), "gold_chances": self._gold_chances(row, outputs)}

    def answer(self, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        """Entities come by their start, the longer first."""
        scored = []
        for window, output in zip(encoded.windows, outputs, strict=True):
            for (first, stop, kind), chance in zip(
                output["mentions"].tolist(), output["chances"].tolist(), strict=True
            ):
                mention = Mention(window.start + first, window.start + stop, kind)
                if chance > self.threshold and _best_window(encoded.windows, mention) == window:
                    scored.append((mention, chance))
        scored.sort(key=lambda each: (each[0].first, -each[0].stop, each[0].kind))
        return self._answer(encoded, scored if self.overlaps else _likeliest_apart(scored, len(encoded.units)))

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {name: getattr(self, name) for name in _SETTINGS}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer) -> "SpanTask":
        return replace(
            super().from_json(saved, tokenizer), **{name: saved[name] for name in _SETTINGS if name in saved}
        )

    def _gold_chances(self, row: Arrays, outputs: Arrays) -> Array:
        chances = np.ones(len(row["unit_mask"]))
        for kind, first, last in row["labels"].tolist():
            chances[first : last + 1] = chances[first : last + 1].clip(max=outputs["spans"][kind, first, last])
        return chances[row["unit_mask"]]

    def _label_rows(
        self, rows: list[Arrays], windows: list[range], mentions: list[Mention]
    ) -> tuple[list[Array], list[str]]:
        places = [np.flatnonzero(row["unit_mask"]) for row in rows]
        labels: list[list[tuple[int, ...]]] = [[] for _ in rows]
        too_wide = [each for each in mentions if self.width and each.stop - each.first > self.width]
        mentions = [each for each in mentions if each not in too_wide]
        for mention in mentions:
            for index in _holding(windows, mention):
                first, last = (unit - windows[index].start for unit in (mention.first, mention.stop - 1))
                labels[index].append((mention.kind, places[index][first], places[index][last]))
        faults = [_TOO_LONG for mention in mentions if not _holding(windows, mention)]
        return [np.array(each, np.int32).reshape(-1, 3) for each in labels], faults + [_TOO_WIDE] * len(too_wide)


def have_overlaps(examples: Sequence[NerExample]) -> bool:
    """Whether any entities nest or overlap."""
    return any(a.end > b.start for each in examples for a, b in pairwise(sorted(each.spans)))


def _likeliest_apart(scored: Sequence[tuple[Mention, float]], units: int) -> list[tuple[Mention, float]]:
    """Each that overlaps no likelier one that is kept, by their start."""
    taken, kept = [False] * units, []
    for mention, chance in sorted(scored, key=lambda each: -each[1]):
        if not any(taken[mention.first : mention.stop]):
            taken[mention.first : mention.stop] = [True] * (mention.stop - mention.first)
            kept.append((mention, chance))
    return sorted(kept)


def _holding(windows: Sequence[range], mention: Mention) -> range:
    """The numbers of the windows that hold all of it."""
    first = bisect_left(windows, mention.stop, key=lambda window: window.stop)
    return range(first, bisect_right(windows, mention.first, key=lambda window: window.start))


def _best_window(windows: Sequence[range], mention: Mention) -> range:
    """The first in which it lies furthest from a cut. That one alone decides, so the stump of an entity is none."""

    def margin(window: range) -> float:
        before = mention.first - window.start if window.start else math.inf
        return min(before, window.stop - mention.stop if window.stop < windows[-1].stop else math.inf)

    return max((windows[index] for index in _holding(windows, mention)), key=margin)
