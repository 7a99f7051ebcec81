"""Entities that may nest and overlap, found by a score for every run of units."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trainers.data.examples import NerExample
from trainers.tasks.featurizers.unit_tokenizer import cut_units
from trainers.tasks.featurizers.units import EncodedText, UnitFeaturizer
from trainers.tasks.targets.entities import UNMARKED, Entities, Mention
from trainers.tasks.targets.target import LOWEST_THRESHOLD, Answer, HeldOutAnswers
from trainers.utils.arrays import Array, Arrays

_SPARE_UNITS = 4  # beyond the longest entity in train
_THRESHOLD = 0.38  # in training, and without a dev set: as for an F1 of 0.76
_TOO_WIDE = "Entities that are much longer than any in train, which count as gold but cannot be found"
_TOO_LONG = "Entities that no one window holds, which count as gold but cannot be found without a higher --max-length"


@dataclass(frozen=True)
class Spans(Entities):
    """A row's `gold_spans` are its entities' types, and the places of their first and last units among the tokens."""

    kind = "spans"
    surest = 1 - 1e-3  # beyond it, the runtimes' sigmoids differ too much in their log-odds

    # The defaults are GlobalPointer's.
    width: int | None = None  # the most units in an entity
    threshold: float = 0.5
    overlaps: bool = True  # whether entities may

    @property
    def may_overlap(self) -> bool:
        return self.overlaps

    def fitted(self, train: Sequence[NerExample], featurizer: UnitFeaturizer, earlier: Entities | None) -> "Spans":
        """Return the target for the span head. It can find all that train has, and all that `earlier` could."""
        texts = {each.text[start:end] for each in train for start, end, _ in each.spans}
        width = _SPARE_UNITS + max(len(cut_units(text, featurizer.units)[0]) for text in texts)
        if isinstance(earlier, Spans):
            width = max(width, earlier.width or 0)
        overlaps = have_overlaps(train) or bool(earlier and earlier.may_overlap)
        return replace(self, width=min(width, featurizer.max_length), threshold=_THRESHOLD, overlaps=overlaps)

    def tuned(self, held_out: HeldOutAnswers) -> Entities:
        # GlobalPointer's scores are no calibrated probabilities.
        spans = self if self.width is None else replace(self, threshold=self.best_threshold(held_out()))
        return Entities.tuned(spans, held_out)

    def label_rows(self, encoded: EncodedText, mentions: list[Mention]) -> tuple[list[Arrays], list[str]]:
        windows, places = encoded.windows, [np.flatnonzero(row["unit_mask"]) for row in encoded.rows]
        spans: list[list[tuple[int, ...]]] = [[] for _ in windows]
        too_wide = [each for each in mentions if self.width and each.stop - each.first > self.width]
        mentions = [each for each in mentions if each not in too_wide]
        for mention in mentions:
            for index in _holding(windows, mention):
                first, last = (unit - windows[index].start for unit in (mention.first, mention.stop - 1))
                spans[index].append((mention.kind, places[index][first], places[index][last]))
        labels: list[Arrays] = [{"gold_spans": np.array(each, np.int32).reshape(-1, 3)} for each in spans]
        faults = [_TOO_LONG for mention in mentions if not _holding(windows, mention)]
        return labels, faults + [_TOO_WIDE] * len(too_wide)

    def collate(self, rows: Sequence[Arrays], inputs: Arrays) -> Arrays:
        """Return `gold_spans` as `[batch, first token, width, types]`.

        For GlobalPointer it is `[batch, types, first token, last token]`.
        """
        count, length = inputs["unit_mask"].shape
        row = np.arange(count).repeat([len(each["gold_spans"]) for each in rows])
        kind, first, last = np.concatenate([each["gold_spans"] for each in rows]).T
        if self.width is None:
            gold = np.zeros((count, len(self.labels), length, length), bool)
            gold[row, kind, first, last] = True
        else:
            gold, ranks = np.zeros((count, length, self.width, len(self.labels)), bool), inputs["unit_mask"].cumsum(1)
            gold[row, first, ranks[row, last] - ranks[row, first], kind] = True
        return {"gold_spans": gold, UNMARKED: self.unmarked_types(rows)}

    def reduce_outputs(self, row: Arrays, outputs: Arrays) -> Arrays:
        return _spans_above(self.threshold, row, outputs)

    def reduce_held_out(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Keep the spans for any threshold that may yet be chosen."""
        lowest = self.threshold if self.width is None else LOWEST_THRESHOLD
        return {**_spans_above(lowest, row, outputs), "gold_chances": _gold_chances(row, outputs)}

    def answer(self, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        """Return the entities in the order of their starts, the longer first."""
        scored = []
        for window, output in zip(encoded.windows, outputs, strict=True):
            for (first, stop, kind), chance in zip(
                output["mentions"].tolist(), output["chances"].tolist(), strict=True
            ):
                mention = Mention(window.start + first, window.start + stop, kind)
                if chance > self.threshold and _best_window(encoded.windows, mention) == window:
                    scored.append((mention, chance))
        scored.sort(key=lambda each: (each[0].first, -each[0].stop, each[0].kind))
        return self.answer_with(encoded, scored if self.overlaps else _likeliest_apart(scored, len(encoded.units)))


def _spans_above(threshold: float, row: Arrays, outputs: Arrays) -> Arrays:
    """Replace the output `spans` by the `mentions` whose probability is above the threshold, and their `chances`."""
    reduced = dict(outputs)
    spans = reduced.pop("spans")
    kinds, firsts, lasts = np.nonzero(spans > threshold)
    units_so_far = row["unit_mask"].cumsum()
    reduced["mentions"] = np.stack([units_so_far[firsts] - 1, units_so_far[lasts], kinds], axis=1)
    reduced["chances"] = spans[kinds, firsts, lasts]
    return reduced


def _gold_chances(row: Arrays, outputs: Arrays) -> Array:
    """Return for each unit the lowest probability among the gold spans that cover it."""
    chances = np.ones(len(row["unit_mask"]))
    for kind, first, last in row["gold_spans"].tolist():
        chances[first : last + 1] = chances[first : last + 1].clip(max=outputs["spans"][kind, first, last])
    return chances[row["unit_mask"]]


def have_overlaps(examples: Sequence[NerExample]) -> bool:
    """Tell whether any entities nest or overlap."""
    return any(a.end > b.start for each in examples for a, b in pairwise(sorted(each.spans)))


def _likeliest_apart(scored: Sequence[tuple[Mention, float]], units: int) -> list[tuple[Mention, float]]:
    """Keep each mention that overlaps no likelier one that is kept, in the order of their starts."""
    taken, kept = [False] * units, []
    for mention, chance in sorted(scored, key=lambda each: -each[1]):
        if not any(taken[mention.first : mention.stop]):
            taken[mention.first : mention.stop] = [True] * (mention.stop - mention.first)
            kept.append((mention, chance))
    return sorted(kept)


def _holding(windows: Sequence[range], mention: Mention) -> range:
    """Return the indices of the windows that hold the whole mention."""
    first = bisect_left(windows, mention.stop, key=lambda window: window.stop)
    return range(first, bisect_right(windows, mention.first, key=lambda window: window.start))


def _best_window(windows: Sequence[range], mention: Mention) -> range:
    """Return the window in which the mention lies furthest from a cut. It alone decides, so no half entity is found."""

    def margin(window: range) -> float:
        before = mention.first - window.start if window.start else math.inf
        return min(before, window.stop - mention.stop if window.stop < windows[-1].stop else math.inf)

    return max((windows[index] for index in _holding(windows, mention)), key=margin)
