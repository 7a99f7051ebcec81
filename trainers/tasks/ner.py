"""Text to entities, by a tag for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from trainers.models.heads import bio
from trainers.models.heads.other_tags import OtherTags
from trainers.tasks.entities import EntityTask
from trainers.tasks.entity_encoding import EncodedText, Mention
from trainers.tasks.task import Answer, pad_and_stack
from trainers.tasks.windows import choose_seams
from trainers.utils.arrays import Array, Arrays

_OVERLAPPING = (
    "Entities that overlap one at least as long, which count as gold but, without --head span, cannot be learnt"
)


@dataclass(frozen=True)
class NerTask(EntityTask):
    tags: Sequence[str] | None = None  # those of a converted model

    @cached_property
    def _other_tags(self) -> OtherTags | None:
        return OtherTags(self.tags) if self.tags else None

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        batch, unmarked = pad_and_stack(rows), self._unmarked(rows)
        if not unmarked.any():
            return batch
        # What is marked as no entity may be part of one whose type is not marked.
        for_outside = np.hstack([np.ones((len(rows), 1), bool), unmarked.repeat(2, axis=1)])
        labels = batch["labels"][..., None]
        allowed = np.where(labels == bio.OUTSIDE, for_outside[:, None], labels == np.arange(for_outside.shape[1]))
        return {**batch, "allowed": allowed}

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        (places,) = row["unit_mask"].nonzero()
        tags = outputs["tags"][places]
        chances = outputs["marginals"][places, tags]
        return {"tags": self._other_tags.translate(tags) if self._other_tags else tags, "chances": chances}

    def answer(self, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        if not outputs:
            return self._answer(encoded, [])
        tags, chance = outputs[0]["tags"], outputs[0]["chances"]
        if len(outputs) > 1:
            parts = choose_seams(encoded.windows, [output["tags"] for output in outputs])
            tags, chance = (
                np.concatenate([output[name][part] for output, part in zip(outputs, parts, strict=True)])
                for name in ("tags", "chances")
            )
        # An entity is no likelier than the least likely of its tags.
        chances = chance.tolist()
        return self._answer(encoded, [(each, min(chances[each[0] : each[1]])) for each in bio.entities(tags)])

    def to_json(self) -> dict[str, Any]:
        meanings = {"as_bio": other.ours, "closing": other.closing} if (other := self._other_tags) else {}
        return {**super().to_json(), "tags": self.tags or bio.names(self.labels), **meanings}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer) -> "NerTask":
        return replace(super().from_json(saved, tokenizer), tags=saved["tags"] if "as_bio" in saved else None)

    def _gold_chances(self, row: Arrays, outputs: Arrays) -> Array:
        places = np.flatnonzero(row["unit_mask"])
        return outputs["marginals"][places, row["labels"][places]]

    def _label_rows(
        self, rows: list[Arrays], windows: list[range], mentions: list[Mention]
    ) -> tuple[list[Array], list[str]]:
        if not mentions:  # as in all prediction
            return [np.zeros(len(row["unit_mask"]), np.int32) for row in rows], []
        tags, faults = [bio.OUTSIDE] * (windows[-1].stop if windows else 0), []
        for first, stop, kind in mentions:
            if any(tags[first:stop]):
                faults.append(_OVERLAPPING)
            else:
                tags[first:stop] = [bio.begin(kind)] + [bio.inside(kind)] * (stop - first - 1)
        labels = []
        for row, window in zip(rows, windows, strict=True):
            opening, *others = tags[window.start : window.stop]
            # A window may start inside an entity, and a path may not.
            opening = opening and bio.begin(bio.kinds(opening))
            labels.append(np.zeros(len(row["unit_mask"]), np.int32))
            labels[-1][row["unit_mask"]] = [opening, *others]
        return labels, faults
