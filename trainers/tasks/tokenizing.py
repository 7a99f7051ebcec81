"""Text to token ids, and the special tokens around them."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from trainers.utils.arrays import Array

SURROGATE = re.compile(r"[\ud800-\udfff]")
_CHUNK = 1024  # the tokenizer's own records are large, so few are held at once
_REMEMBERED_CHARACTERS = 1 << 18


def plain(tokenizer: Tokenizer) -> Tokenizer:
    """A copy that neither pads nor truncates, whatever its file says, and that reads "[SEP]" in a text as text."""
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
        """The token ids of a row."""
        ids: list[int] = []
        for text, token, _ in self._parts:
            ids += [token] if text is None else texts[text]
        return np.array(ids, np.int32)

    def segments(self, *lengths: int) -> Array:
        """The segment ids of a row whose texts have these lengths."""
        sizes = [1 if text is None else lengths[text] for text, _, _ in self._parts]
        return np.array([segment for _, _, segment in self._parts], np.int8).repeat(sizes)
