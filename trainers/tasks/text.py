"""A text, or a pair of texts, to one class."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal

import numpy as np
from tokenizers import Tokenizer

from trainers.config.reading import TextOptions
from trainers.data import text
from trainers.data.examples import Columns, Note, TextExample
from trainers.models.encoders.encoder import Encoder
from trainers.tasks.classification import Classification
from trainers.tasks.task import Encoded, Reader, one_by_one, pad_and_stack
from trainers.tasks.tokenized import Tokenized
from trainers.tasks.tokenizing import Frame, WordCache
from trainers.tasks.windows import cut_windows
from trainers.utils.arrays import Array, Arrays

LongText = Literal["windows", "truncate"]


@dataclass(frozen=True, slots=True)
class EncodedTexts(Encoded):
    too_long: bool


@dataclass(frozen=True)
class TextTask(Tokenized, Classification):
    """Each window of a long text is trained on its label, and their logits are averaged."""

    name: ClassVar[str] = "text"
    has_notices: ClassVar[bool] = False
    reader: ClassVar[Reader] = Reader(TextOptions, text.read, text.stream, one_by_one(text.example))
    base_rate = 5e-5

    tokenizer: Tokenizer
    max_length: int
    long_text: LongText

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.tokenizer, texts=1 if self.columns.pair is None else 2)

    @cached_property
    def _words(self) -> WordCache:
        return WordCache(self.tokenizer)

    @cached_property
    def _mask_and_segments(self) -> Callable[..., Arrays]:
        """They follow from the texts' lengths alone, so rows share them."""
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
        return [self._encode(texts, self.target(example)) for example, *texts in zip(examples, *sides, strict=True)]

    def notes(self, examples: Sequence[TextExample], encoded: Sequence[EncodedTexts]) -> list[Note]:
        lines = [example.line for example, each in zip(examples, encoded, strict=True) if each.too_long]
        handling = "read in overlapping windows" if self.long_text == "windows" else "truncated"
        return [Note(f"Examples longer than --max-length {self.max_length}, {handling}", lines)] if lines else []

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        return {**pad_and_stack(rows, leave_out="labels"), **self.collate_labels(rows)}

    def made_up_example(self, encoder: Encoder, random: np.random.Generator) -> TextExample:
        return TextExample(self._made_up_text(random), self.columns.pair and self._made_up_text(random))

    def example_from_json(self, saved: dict[str, Any]) -> TextExample:
        return TextExample(**saved)

    def to_json(self) -> dict[str, Any]:
        fitted = {"labels": self.labels, "columns": dataclasses.asdict(self.columns)}
        return {**fitted, "max_length": self.max_length, "long_text": self.long_text}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer) -> "TextTask":
        return cls(saved["labels"], Columns(**saved["columns"]), tokenizer, saved["max_length"], saved["long_text"])

    def _encode(self, texts: list[list[int]], target: Array) -> EncodedTexts:
        room = self.max_length - self._frame.special_tokens
        if sum(map(len, texts)) <= room:
            return EncodedTexts([self._row(texts, target)], too_long=False)
        rooms = [room]
        if len(texts) == 2:  # half each, and what one does not need goes to the other
            first = min(len(texts[0]), max(room // 2, room - len(texts[1])))
            rooms = [first, room - first]
        cuts = [
            [ids[window.start : window.stop] for window in cut_windows([1] * len(ids), size)] or [ids]
            for ids, size in zip(texts, rooms, strict=True)
        ]
        count = max(map(len, cuts)) if self.long_text == "windows" else 1
        rows = [self._row([cut[index * len(cut) // count] for cut in cuts], target) for index in range(count)]
        return EncodedTexts(rows, too_long=True)

    def _row(self, texts: list[list[int]], target: Array) -> Arrays:
        return {"input_ids": self._frame.around(*texts), **self._mask_and_segments(*map(len, texts)), "labels": target}
