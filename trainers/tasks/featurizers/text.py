"""A text, or a pair of texts, as tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from trainers.data.examples import Note, TextExample
from trainers.models.encoders.encoder import Encoder
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.featurizers.tokens import Frame, TokenFeaturizer, WordCache, cut_windows, pad_and_stack
from trainers.utils.arrays import Arrays

LongText = Literal["windows", "truncate"]


@dataclass(frozen=True, slots=True)
class EncodedTexts(Encoded):
    too_long: bool


@dataclass(frozen=True)
class TextFeaturizer(TokenFeaturizer):
    """A text that is longer than `max_length` is read in overlapping windows, or truncated."""

    kind = "text"
    base_rate = 5e-5

    long_text: LongText

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.tokenizer, texts=1 if self.columns.pair is None else 2)

    @cached_property
    def _words(self) -> WordCache:
        return WordCache(self.tokenizer)

    @cached_property
    def _mask_and_segments(self) -> Callable[..., Arrays]:
        """These arrays follow from the texts' lengths alone, so rows share them."""
        frame = self._frame

        @lru_cache(maxsize=1024)
        def of_lengths(*lengths: int) -> Arrays:
            segments = frame.segments(*lengths)
            return {"attention_mask": np.ones(len(segments), bool), "token_type_ids": segments}

        return of_lengths

    def encode(self, examples: Sequence[TextExample]) -> list[EncodedTexts]:
        sides = [self._words.tokenize([example.text for example in examples])]
        if self.columns.pair is not None:
            sides.append(self._words.tokenize([example.pair or "" for example in examples]))
        return [self._encode(texts) for texts in zip(*sides, strict=True)]

    def notes(self, examples: Sequence[TextExample], encoded: Sequence[EncodedTexts]) -> list[Note]:
        lines = [example.origin for example, each in zip(examples, encoded, strict=True) if each.too_long]
        handling = "read in overlapping windows" if self.long_text == "windows" else "truncated"
        return [Note(f"Examples longer than --max-length {self.max_length}, {handling}", lines)] if lines else []

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        return pad_and_stack(rows, ["input_ids", "attention_mask", "token_type_ids"])

    def made_up_example(self, encoder: Encoder, random: np.random.Generator) -> TextExample:
        return TextExample(self.made_up_text(random), self.columns.pair and self.made_up_text(random))

    def _encode(self, texts: Sequence[list[int]]) -> EncodedTexts:
        room = self.max_length - self._frame.special_tokens
        if sum(map(len, texts)) <= room:
            return EncodedTexts([self._row(texts)], too_long=False)
        rooms = [room]
        if len(texts) == 2:  # half each, and what one does not need goes to the other
            first = min(len(texts[0]), max(room // 2, room - len(texts[1])))
            rooms = [first, room - first]
        cuts = [
            [ids[window.start : window.stop] for window in cut_windows([1] * len(ids), size)] or [ids]
            for ids, size in zip(texts, rooms, strict=True)
        ]
        count = max(map(len, cuts)) if self.long_text == "windows" else 1
        rows = [self._row([cut[index * len(cut) // count] for cut in cuts]) for index in range(count)]
        return EncodedTexts(rows, too_long=True)

    def _row(self, texts: Sequence[list[int]]) -> Arrays:
        return {"input_ids": self._frame.around(*texts), **self._mask_and_segments(*map(len, texts))}
