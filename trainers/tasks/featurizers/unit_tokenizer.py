"""The units that get a tag, which are words or characters, with their tokens and spellings."""

import json
from array import array
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import regex
from tokenizers import Regex, Tokenizer, pre_tokenizers

from trainers.models.encoders.encoder import Spelling
from trainers.tasks.featurizers.segmentation import LINE_BREAK
from trainers.tasks.featurizers.tokens import plain
from trainers.utils.arrays import Array

UnitRule = Literal["words", "characters"]

# Scripts that put no space between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_CHARACTER = r"[^\s\p{Cc}\p{Cf}\p{Cs}]\p{M}*"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*"
# A soft hyphen or a joiner inside a word does not end it.
_WORD = rf"{_LETTERS}(?:[\xad\u200c\u200d]+{_LETTERS})*"
PATTERNS = {"words": regex.compile(f"{_WORD}|{_CHARACTER}", regex.V1), "characters": regex.compile(_CHARACTER)}
# The first choice only saves time, on ASCII that no other character follows.
_SPLITTERS = {
    rule: regex.compile(rf"((?>{ascii_word}[!-~])(?![^\0-\x7f])|{PATTERNS[rule].pattern})", regex.V1)
    for rule, ascii_word in (("words", "[A-Za-z0-9]+|"), ("characters", ""))
}
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
_SPACED_WORD = regex.compile(_WORD, regex.V1)


def cut_units(text: str, rule: UnitRule) -> tuple[list[str], Array]:
    """Return the units and their offsets. A word is a run of letters and digits, and any other sign stands alone."""
    # What lies between the units, and the units, in turn. Left to itself, regex gives up the GIL at every match.
    parts = _SPLITTERS[rule].split(text, concurrent=False)
    ends = np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()
    return parts[1::2], ends[:-1].reshape(-1, 2)


def choose_rule(texts: Iterable[str]) -> UnitRule:
    """Choose characters for Chinese and its like, where an entity may end inside a run of Latin letters or digits."""
    balance = sum(len(_UNSPACED_CHARACTER.findall(text)) - len(_SPACED_WORD.findall(text)) for text in texts)
    return "characters" if balance > 0 else "words"


def cutting_units(tokenizer: Tokenizer, rule: UnitRule) -> Tokenizer:
    """Return a copy whose words are the units that get a tag."""
    units = pre_tokenizers.Split(Regex(_pattern(rule)), "removed", invert=True)
    copy = plain(tokenizer)
    copy.pre_tokenizer = pre_tokenizers.Sequence([units, *filter(None, [tokenizer.pre_tokenizer])])
    return copy


def without_units(tokenizer: Tokenizer) -> Tokenizer:
    """Undo `cutting_units`, for a run that starts from an hf export and cuts its text in its own way."""
    saved = json.loads(tokenizer.to_str())
    first, *others = (saved["pre_tokenizer"] or {}).get("pretokenizers") or [{}]
    if first.get("pattern", {}).get("Regex") not in map(_pattern, PATTERNS):
        return tokenizer
    return Tokenizer.from_str(json.dumps(saved | {"pre_tokenizer": next(iter(others), None)}))


def _pattern(rule: str) -> str:
    return PATTERNS[rule].pattern.replace("]--[", "]&&[^")  # Oniguruma cannot subtract sets


_HANDLE = regex.compile(r"[@#][\p{L}\p{N}_]+")
_ATTACHED_STOP = regex.compile(r"(?<=[\p{L}\p{N}])\.")
_CAPITAL, _SMALL = regex.compile(r"[\p{Lu}\p{Lt}]"), regex.compile(r"\p{Ll}")


def with_handles(cases: Array, text: str, starts: Array) -> Array:
    """Return the spelling of each unit, from its case and from where it starts.

    Tokens hide it: an uncased vocabulary has no capitals, and no vocabulary tells "@ada" from "@ ada".
    """
    edges = np.array([match.span() for match in _HANDLE.finditer(text, concurrent=False)], np.int64).ravel()
    return np.where(edges.searchsorted(starts, "right") % 2, Spelling.HANDLE, cases).astype(np.int8)


def with_attached_stops(spellings: Array, text: str, starts: Array) -> Array:
    """Mark each full stop that follows a word without a space. It may be part of a name, as in "Acme Inc."."""
    stops = [match.start() for match in _ATTACHED_STOP.finditer(text, concurrent=False)]
    return np.where(np.isin(starts, stops), Spelling.MIXED, spellings).astype(np.int8)


def case_of(unit: str) -> Spelling:
    if _CAPITAL.search(unit, 1, concurrent=False):
        return Spelling.MIXED if _SMALL.search(unit, concurrent=False) else Spelling.UPPER
    return Spelling.CAPITALISED if _CAPITAL.match(unit, concurrent=False) else Spelling.PLAIN


_REMEMBERED_UNITS = 1 << 16
_BARE_SPACE = ("\u2581", "\u0120")  # as SentencePiece and byte-level vocabularies spell it


class Units(NamedTuple):
    """The units of several texts, one text after the other. A unit that has no token is left out."""

    offsets: Array  # [units, 2], each in its own text
    spellings: Array
    ids: Array  # the tokens
    token_edges: Array  # [units + 1], where each unit's tokens start
    unit_edges: Array  # [texts + 1], where each text's units start


class UnitTokenizer:
    """A unit is tokenized alone and after a space, so "Oslo." in a text reads as "Oslo ." in a column file."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        rule: UnitRule,
        most_tokens: int,
        line_break: int | None = None,
        marks_stops: bool = False,
    ) -> None:
        """`line_break` is a token that follows the last unit of a line, and twice that of a paragraph."""
        self._tokenizer, self._rule, self._most_tokens, self._line_break = tokenizer, rule, most_tokens, line_break
        self._marks_stops = marks_stops
        self._bare_spaces = set(map(tokenizer.token_to_id, _BARE_SPACE))
        self._known: dict[str, bytes] = {}  # a unit's case and then its tokens, as int32, which bytes join quickly

    def __call__(self, texts: Sequence[str]) -> Units:
        whole = " ".join(texts)  # no unit reaches over white space
        units, offsets = cut_units(whole, self._rule)
        records = list(map(self._cache_with(units).__getitem__, units))
        values = np.frombuffer(b"".join(records), np.int32)
        lengths = np.fromiter(map(len, records), np.int64, len(records)) // values.itemsize
        firsts, kept = lengths.cumsum() - lengths, lengths > 1
        offsets, spellings = offsets[kept], with_handles(values[firsts], whole, offsets[:, 0])[kept]
        if self._marks_stops:
            spellings = with_attached_stops(spellings, whole, offsets[:, 0])

        text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        unit_edges = offsets[:, 0].searchsorted(text_starts)
        ids, sizes = np.delete(values, firsts), lengths[kept] - 1
        if self._line_break is not None:
            breaks = _breaks_after(whole, offsets[:, 0], unit_edges)
            ids, sizes = np.insert(ids, sizes.cumsum().repeat(breaks), self._line_break), sizes + breaks
        offsets -= text_starts[:-1].repeat(np.diff(unit_edges))[:, None]
        return Units(offsets.astype(np.int32), spellings, ids, np.append(0, sizes.cumsum()), unit_edges)

    def _cache_with(self, units: Sequence[str]) -> dict[str, bytes]:
        """Return the cache with these units. A full one is replaced, not cleared, since a thread may be reading it."""
        known = self._known = self._known if len(self._known) < _REMEMBERED_UNITS else {}
        new = list(set(units).difference(known))
        tokenized = self._tokenizer.encode_batch_fast([" " + unit for unit in new], add_special_tokens=False)
        for unit, ids in zip(new, (each.ids for each in tokenized), strict=True):
            ids = ids[1:] if ids and ids[0] in self._bare_spaces else ids
            known[unit] = array("i", [case_of(unit), *ids[: self._most_tokens]]).tobytes()
        return known


def line_break_token(tokenizer: Tokenizer) -> int | None:
    """Return the token for a line break, or else the one that ends a text, or None if there is neither."""
    own = [token for token in tokenizer.encode("\n", add_special_tokens=False).ids if "\n" in tokenizer.decode([token])]
    return next(reversed(own or tokenizer.encode("").ids), None)


def _breaks_after(text: str, starts: Array, unit_edges: Array) -> Array:
    """Count the line breaks between each unit and the next one of its text, up to two."""
    following = starts.searchsorted(np.fromiter((match.start() for match in LINE_BREAK.finditer(text)), np.int64))
    before_each = np.bincount(following, minlength=len(starts) + 1)
    before_each[unit_edges] = 0
    return before_each[1:].clip(max=2)
