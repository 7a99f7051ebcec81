"""Entities, found by a tag for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from trainers.models.heads import bio
from trainers.models.heads.tagging import OtherTags
from trainers.tasks.featurizers.tokens import pad_and_stack
from trainers.tasks.featurizers.units import EncodedText
from trainers.tasks.targets.classes import smoothed_and_weighted
from trainers.tasks.targets.entities import Entities, Mention
from trainers.tasks.targets.target import Answer, BatchTransform, balanced_weights
from trainers.utils.arrays import Array, Arrays

_OVERLAPPING = "Entities that overlap one at least as long, which count as gold but only NER's --head span can learn"


@dataclass(frozen=True)
class Tags(Entities):
    kind = "tags"

    converted_tags: Sequence[str] | None = None  # those of a model that was trained elsewhere

    @property
    def num_tags(self) -> int:
        return 2 * len(self.labels) + 1

    def label_rows(self, encoded: EncodedText, mentions: list[Mention]) -> tuple[list[Arrays], list[str]]:
        tags, faults = [bio.OUTSIDE] * len(encoded.units), []
        for first, stop, kind in mentions:
            if any(tags[first:stop]):
                faults.append(_OVERLAPPING)
            else:
                tags[first:stop] = [bio.begin(kind)] + [bio.inside(kind)] * (stop - first - 1)
        labels: list[Arrays] = []
        for row, window in zip(encoded.rows, encoded.windows, strict=True):
            own = tags[window.start : window.stop]
            if own and own[0] != bio.OUTSIDE:  # a window may start inside an entity, and a path may not
                own[0] = bio.begin(bio.kinds(own[0]))
            by_token = np.zeros(len(row["unit_mask"]), np.int32)
            by_token[row["unit_mask"]] = own
            labels.append({"gold_tags": by_token})
        return labels, faults

    def collate(self, rows: Sequence[Arrays], inputs: Arrays) -> Arrays:
        """Return `gold_tags`, with `tag_targets` for soft labels and `allowed_tags` for partly marked rows."""
        batch = dict(pad_and_stack(rows, ["gold_tags"]))
        if "tag_targets" in rows[0]:
            batch["tag_targets"] = np.zeros((*batch["gold_tags"].shape, self.num_tags), np.float32)
            batch["tag_targets"][inputs["unit_mask"] > 0] = np.concatenate([row["tag_targets"] for row in rows])
        if (unmarked := self.unmarked_types(rows)).any():
            # What is marked as no entity may be part of one that was missed. Each tag has the chance of that.
            for_outside = np.hstack([np.ones((len(rows), 1), np.float32), unmarked.repeat(2, axis=1)])
            is_outside = batch["gold_tags"][..., None] == bio.OUTSIDE
            batch["allowed_tags"] = np.where(is_outside, for_outside[:, None], self._one_hot(batch["gold_tags"]))
            if "tag_targets" in batch:  # the loss over the allowed tags has no use for soft labels
                batch["tag_targets"] = self._one_hot(batch["gold_tags"]).astype(np.float32)
        return batch

    def smoothing_and_weighting(self, rows: Sequence[Arrays], smoothing: float, balanced: bool) -> BatchTransform:
        weights = None
        if balanced and "tag_targets" in rows[0]:
            weights = balanced_weights(np.concatenate([row["tag_targets"] for row in rows]).sum(0, np.float64))
        elif balanced:
            tags = np.concatenate([row["gold_tags"][row["unit_mask"]] for row in rows])
            weights = balanced_weights(np.bincount(tags, minlength=self.num_tags))

        def transform(batch: Arrays) -> Arrays:
            targets = batch["tag_targets"] if "tag_targets" in batch else self._one_hot(batch["gold_tags"])
            return {"tag_targets": smoothed_and_weighted(targets, smoothing, weights, None)}

        return transform

    def reduce_outputs(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Keep the tag of each unit, its probability as `chances`, and the row's own `mentions`."""
        reduced = dict(outputs)
        (places,) = row["unit_mask"].nonzero()
        tags, marginals = outputs["tags"][places], reduced.pop("marginals")
        # Near 1, fp32 has lost the digits that calibration needs. The other tags' small probabilities still have them.
        reduced["chances"] = marginals[places, tags] / marginals[places].sum(axis=1, dtype=np.float64)
        reduced["tags"] = self._other_tags.translate(tags) if self._other_tags else tags
        reduced["mentions"] = np.array(bio.entities(reduced["tags"]), np.int64).reshape(-1, 3)
        return reduced

    def reduce_held_out(self, row: Arrays, outputs: Arrays) -> Arrays:
        places = np.flatnonzero(row["unit_mask"])
        gold_chances = outputs["marginals"][places, row["gold_tags"][places]]
        return {**self.reduce_outputs(row, outputs), "gold_chances": gold_chances}

    def answer(self, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        if not outputs:
            return self.answer_with(encoded, [])
        tags, chance = outputs[0]["tags"], outputs[0]["chances"]
        if len(outputs) > 1:
            parts = choose_seams(encoded.windows, [output["tags"] for output in outputs])
            tags, chance = (
                np.concatenate([output[name][part] for output, part in zip(outputs, parts, strict=True)])
                for name in ("tags", "chances")
            )
        # An entity is no likelier than the least likely of its tags.
        chances = chance.tolist()
        return self.answer_with(encoded, [(each, min(chances[each[0] : each[1]])) for each in bio.entities(tags)])

    def to_json(self) -> dict[str, Any]:
        """Add the names of the graph's tags, and for a converted model what they mean, for other programs to read."""
        meanings = {"as_bio": other.ours, "closing": other.closing} if (other := self._other_tags) else {}
        return {**super().to_json(), "tags": self.converted_tags or bio.names(self.model_labels), **meanings}

    @cached_property
    def _other_tags(self) -> OtherTags | None:
        return OtherTags(self.converted_tags) if self.converted_tags else None

    def _one_hot(self, tags: Array) -> Array:
        return tags[..., None] == np.arange(self.num_tags)


def choose_seams(windows: Sequence[range], tags: Sequence[Array]) -> list[slice]:
    """Return the part of each window that goes into the joined path.

    A unit is best classified far from a window's edge, so a seam lies near the middle of an overlap. It lies after a
    unit to which both windows give the same type, so that an entity across it comes out whole.
    """
    seams = [0]
    for (left, left_tags), (right, right_tags) in pairwise(zip(windows, tags, strict=True)):
        shared = np.arange(max(right.start, seams[-1]), left.stop)
        agreed = shared[bio.kinds(left_tags[shared - left.start]) == bio.kinds(right_tags[shared - right.start])]
        candidates = (agreed if len(agreed) else shared) + 1
        middle = (right.start + left.stop) / 2
        seams.append(int(min(candidates, key=lambda seam: abs(seam - middle), default=left.stop)))
    seams.append(windows[-1].stop)
    return [slice(a - window.start, b - window.start) for window, (a, b) in zip(windows, pairwise(seams), strict=True)]
