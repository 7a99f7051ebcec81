"""Text to token ids, and the base of the featurizers that feed a transformer."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import regex
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from trainers.models.encoders.encoder import Encoder
from trainers.tasks.featurizers.featurizer import Featurizer, TrainingDefaults
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError

SURROGATE = re.compile(r"[\ud800-\udfff]")
_NOT_WORDS = regex.compile(r"[\W_]+")
_CHUNK = 1024  # the tokenizer's own records are large, so few are held at once
_REMEMBERED_CHARACTERS = 1 << 18
_TOKENIZER = "tokenizer.json"
# BERT's base size, and about the fewest steps in which it converges.
_BASE_WIDTH, _BASE_STEPS = 768, 350
HIGHEST_RATE, _MOST_EPOCHS, _MOST_COPIES = 1e-3, 20, 50
_TIMED_LENGTH = 128


@dataclass(frozen=True)
class TokenFeaturizer(Featurizer):
    """Turns texts into the tokens of a transformer."""

    file_names = (_TOKENIZER,)
    compares_by_angle = True
    base_rate: ClassVar[float]  # for an encoder of BERT's base size

    tokenizer: Tokenizer
    max_length: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokenizer", plain(self.tokenizer))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, since the caches cannot be pickled."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @property
    def input_names(self) -> list[str]:
        return ["text"] if self.columns.pair is None else ["text", "pair"]

    def training_defaults(self, encoder: Encoder) -> TrainingDefaults:
        """Return the defaults for the encoder's width. A narrower one needs a higher rate and more steps."""
        narrowness = _BASE_WIDTH / encoder.output_size
        rate = float(f"{min(self.base_rate * narrowness**2, HIGHEST_RATE):.1g}")
        reason = f"an encoder of width {encoder.output_size} and {{:,}} texts or windows"
        return TrainingDefaults(rate, _BASE_STEPS * narrowness, _MOST_EPOCHS, reason, _MOST_COPIES)

    def made_up_text(self, random: np.random.Generator) -> str:
        return self.tokenizer.decode(random.choice(self.tokenizer.get_vocab_size(), random.integers(2, 40)).tolist())

    def random_batch(self, rows: int, length: int | None, random: np.random.Generator) -> Arrays:
        if length and length > self.max_length:
            raise InputError(f"--length must be at most {self.max_length}, the run's --max-length, not {length}.")
        ones = np.ones((rows, length or min(_TIMED_LENGTH, self.max_length)), np.int64)
        ids = np.asarray(random.integers(0, self.tokenizer.get_vocab_size(), ones.shape))
        masks = {"attention_mask": ones, "unit_mask": ones}
        return {"input_ids": ids, **masks, "token_type_ids": 0 * ones, "spelling": 0 * ones}

    def duplicate_key(self, example: Any) -> object:
        """Texts that differ only in case, spacing or punctuation are duplicates."""
        return _NOT_WORDS.sub(" ", str(example)).strip().casefold() or str(example).strip()

    def vocabulary(self) -> dict[str, int]:
        return dict(self.tokenizer.get_vocab())

    def save(self, folder: Path) -> None:
        (folder / _TOKENIZER).write_bytes(self.tokenizer.to_str().encode())

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_json().items() if name != "tokenizer"}

    @classmethod
    def load(cls, saved: Mapping[str, Any], folder: Path) -> Featurizer:
        return super().load({**saved, "tokenizer": Tokenizer.from_buffer((folder / _TOKENIZER).read_bytes())}, folder)


def pad_and_stack(rows: Sequence[Arrays], names: Sequence[str]) -> Arrays:
    """Return a batch of the named arrays, which have a value for each token. Shorter rows get zeros on the right."""
    lengths = np.array([len(row["input_ids"]) for row in rows])
    real = np.arange(lengths.max(initial=1)) < lengths[:, None]
    batch = {name: np.zeros(real.shape, np.int64) for name in names}
    for name, padded in batch.items():
        padded[real] = np.concatenate([row[name] for row in rows])
    return batch


def plain(tokenizer: Tokenizer) -> Tokenizer:
    """Return a copy that neither pads nor truncates, and that reads "[SEP]" in a text as ordinary text."""
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.no_padding()
    copy.no_truncation()
    copy.encode_special_tokens = True
    return copy


def tokenize(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[list[int]]:
    for start in range(0, len(texts), _CHUNK):
        # A lone surrogate, as a cut emoji leaves in JSON, is no UTF-8 and would stop the tokenizer.
        chunk = [text if text.isascii() else SURROGATE.sub("\ufffd", text) for text in texts[start : start + _CHUNK]]
        yield from (each.ids for each in tokenizer.encode_batch_fast(chunk, add_special_tokens=False))


class WordCache:
    """Tokenizes as `tokenize` does. BERT's tokenizer reads each word alone, so there a word is tokenized only once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._reads_words_alone = (
            isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
            and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
            and all(token.special for token in tokenizer.get_added_tokens_decoder().values())
        )
        self._known: dict[str, list[int]] = {}
        self._characters = 0

    def tokenize(self, texts: Sequence[str]) -> Iterator[list[int]]:
        if not self._reads_words_alone:
            return tokenize(self._tokenizer, texts)
        return chain.from_iterable(self._by_words(texts[at : at + _CHUNK]) for at in range(0, len(texts), _CHUNK))

    def _by_words(self, texts: Sequence[str]) -> list[list[int]]:
        if self._characters > _REMEMBERED_CHARACTERS:  # replaced and not cleared, since another thread may be reading
            self._known, self._characters = {}, 0
        known, split = self._known, [text.split(" ") for text in texts]
        new = list(set(chain.from_iterable(split)).difference(known))
        known.update(zip(new, list(tokenize(self._tokenizer, new)), strict=True))
        self._characters += sum(map(len, new))
        return [list(chain.from_iterable(map(known.__getitem__, words))) for words in split]


class Frame:
    """The special tokens that a tokenizer puts around one text or two, and the segment of each position."""

    def __init__(self, tokenizer: Tokenizer, texts: int) -> None:
        sample = tokenizer.encode("a", "a" if texts == 2 else None)
        # A part is a special token, or the place of a text.
        self._parts: list[tuple[int | None, int, int]] = []
        for text, token, segment in zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True):
            if text is None or all(text != placed for placed, _, _ in self._parts):
                self._parts.append((text, token, segment))
        self.special_tokens = len(self._parts) - texts
        self.text_start = [text for text, _, _ in self._parts].index(0)

    def around(self, *texts: Sequence[int]) -> Array:
        """Return the token ids of a row that holds these texts."""
        ids: list[int] = []
        for text, token, _ in self._parts:
            ids += [token] if text is None else texts[text]
        return np.array(ids, np.int32)

    def segments(self, *lengths: int) -> Array:
        """Return the segment ids of a row whose texts have these lengths."""
        sizes = [1 if text is None else lengths[text] for text, _, _ in self._parts]
        return np.array([segment for _, _, segment in self._parts], np.int8).repeat(sizes)


def cut_windows(sizes: Sequence[int], room: int) -> list[range]:
    """Cut units with these numbers of tokens into windows of at most `room` tokens.

    The windows overlap by a quarter of the room, or by two units.
    """
    edges = list(accumulate(sizes, initial=0))
    windows: list[range] = []
    first = end = 0
    while end < len(sizes):
        end = max(first + 1, bisect_right(edges, edges[first] + room) - 1)
        windows.append(range(first, end))
        if end < len(sizes):
            overlapping = min(bisect_left(edges, edges[end] - room // 4), end - 2)
            reaching_on = bisect_left(edges, edges[end + 1] - room)
            first = min(end, max(first + 1, overlapping, reaching_on))
    return windows
