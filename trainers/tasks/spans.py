"""Text to entities that may nest and overlap, by a score for every run of units."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from trainers.models.heads.span import THRESHOLD
from trainers.tasks.entities import EncodedText, EntityTask, Mention
from trainers.tasks.task import UNMARKED, Answer, pad_and_stack
from trainers.utils.arrays import Array, Arrays

_TOO_LONG = "Entities that no one window holds, which count as gold but cannot be found without a higher --max-length"


class SpanTask(EntityTask):
    """A row's labels are its entities' types and their first and last units' places among the tokens."""

    head: ClassVar[str | None] = "span"

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        batch = pad_and_stack(rows, leave_out="labels")
        length = batch["input_ids"].shape[1]
        labels = np.zeros((len(rows), len(self.labels), length, length), bool)
        for entities, row in zip(labels, rows, strict=True):
            entities[tuple(row["labels"].T)] = True
        return {**batch, "labels": labels, UNMARKED: self._unmarked(rows)}

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        kinds, firsts, lasts = np.nonzero(outputs["spans"] > THRESHOLD)
        units_so_far = row["unit_mask"].cumsum()
        mentions = np.stack([units_so_far[firsts] - 1, units_so_far[lasts], kinds], axis=1)
        return {"mentions": mentions, "chances": outputs["spans"][kinds, firsts, lasts]}

    def answer(self, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        """Entities come by their start, the longer first."""
        scored = []
        for window, output in zip(encoded.windows, outputs, strict=True):
            for (first, stop, kind), chance in zip(
                output["mentions"].tolist(), output["chances"].tolist(), strict=True
            ):
                mention = Mention(window.start + first, window.start + stop, kind)
                if _best_window(encoded.windows, mention) == window:
                    scored.append((mention, chance))
        return self._answer(encoded, sorted(scored, key=lambda each: (each[0].first, -each[0].stop, each[0].kind)))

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
        for mention in mentions:
            for index in _holding(windows, mention):
                first, last = (unit - windows[index].start for unit in (mention.first, mention.stop - 1))
                labels[index].append((mention.kind, places[index][first], places[index][last]))
        faults = [_TOO_LONG for mention in mentions if not _holding(windows, mention)]
        return [np.array(each, np.int32).reshape(-1, 3) for each in labels], faults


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
