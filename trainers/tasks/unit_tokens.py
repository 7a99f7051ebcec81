"""The units of many texts with their tokens and spellings, on arrays: no Python runs for each unit."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from trainers.tasks.segmentation import LINE_BREAK
from trainers.tasks.spelling import case_of, with_handles
from trainers.tasks.units import UnitRule, cut_units
from trainers.utils.arrays import Array

_REMEMBERED_UNITS = 1 << 16
_BARE_SPACE = ("\u2581", "\u0120")  # as SentencePiece and byte-level vocabularies spell it


class Units(NamedTuple):
    """Those of all the texts, one after the other. A unit that has no token is left out."""

    offsets: Array  # [units, 2], each in its own text
    spellings: Array
    ids: Array  # the tokens
    token_edges: Array  # [units + 1], where each unit's tokens start
    unit_edges: Array  # [texts + 1], where each text's units start


class UnitTokenizer:
    """A unit is tokenized alone and after a space, so "Oslo." in a text reads as "Oslo ." in a column file."""

    def __init__(self, tokenizer: Tokenizer, rule: UnitRule, most_tokens: int, line_break: int | None = None) -> None:
        """`line_break` is a token that follows the last unit of a line, and twice that of a paragraph."""
        self._tokenizer, self._rule, self._most_tokens, self._line_break = tokenizer, rule, most_tokens, line_break
        self._bare_spaces = set(map(tokenizer.token_to_id, _BARE_SPACE))
        self._known: dict[str, bytes] = {}  # a unit's case and then its tokens, as int32, which bytes join quickly

    def __call__(self, texts: Sequence[str]) -> Units:
        whole = " ".join(texts)  # no unit reaches over white space
        units, offsets = cut_units(whole, self._rule)
        records = list(map(self._knowing(units).__getitem__, units))
        values = np.frombuffer(b"".join(records), np.int32)
        lengths = np.fromiter(map(len, records), np.int64, len(records)) // values.itemsize
        firsts, kept = lengths.cumsum() - lengths, lengths > 1
        offsets, spellings = offsets[kept], with_handles(values[firsts], whole, offsets[:, 0])[kept]

        text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        unit_edges = offsets[:, 0].searchsorted(text_starts)
        ids, sizes = np.delete(values, firsts), lengths[kept] - 1
        if self._line_break is not None:
            breaks = _breaks_after(whole, offsets[:, 0], unit_edges)
            ids, sizes = np.insert(ids, sizes.cumsum().repeat(breaks), self._line_break), sizes + breaks
        offsets -= text_starts[:-1].repeat(np.diff(unit_edges))[:, None]
        return Units(offsets.astype(np.int32), spellings, ids, np.append(0, sizes.cumsum()), unit_edges)

    def _knowing(self, units: Sequence[str]) -> dict[str, bytes]:
        """A full cache is replaced and not cleared, since another thread may be reading it."""
        known = self._known = self._known if len(self._known) < _REMEMBERED_UNITS else {}
        new = list(set(units).difference(known))
        tokenized = self._tokenizer.encode_batch_fast([" " + unit for unit in new], add_special_tokens=False)
        for unit, ids in zip(new, (each.ids for each in tokenized), strict=True):
            ids = ids[1:] if ids and ids[0] in self._bare_spaces else ids
            known[unit] = array("i", [case_of(unit), *ids[: self._most_tokens]]).tobytes()
        return known


def line_break_token(tokenizer: Tokenizer) -> int | None:
    """Its own, or else the special token that ends a text. Some have neither."""
    own = [token for token in tokenizer.encode("\n", add_special_tokens=False).ids if "\n" in tokenizer.decode([token])]
    return next(reversed(own or tokenizer.encode("").ids), None)


def _breaks_after(text: str, starts: Array, unit_edges: Array) -> Array:
    """For each unit, the line breaks up to the next one of its text, and at most two."""
    following = starts.searchsorted(np.fromiter((match.start() for match in LINE_BREAK.finditer(text)), np.int64))
    before_each = np.bincount(following, minlength=len(starts) + 1)
    before_each[unit_edges] = 0
    return before_each[1:].clip(max=2)
