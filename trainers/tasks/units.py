"""The units that get a tag. One rule cuts them from the text, in training and in prediction."""

from collections.abc import Iterable
from typing import Literal

import regex

UnitRule = Literal["words", "characters"]

# Scripts that put no space between words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_CHARACTER = r"[^\s\p{Cc}\p{Cf}\p{Cs}]\p{M}*"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
# A soft hyphen or a joiner inside a word does not end it.
_WORD = rf"{_LETTERS}(?:[\xad\u200c\u200d]+{_LETTERS})*"
PATTERNS = {"words": regex.compile(f"{_WORD}|{_CHARACTER}", regex.V1), "characters": regex.compile(_CHARACTER)}
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
_SPACED_WORD = regex.compile(_WORD, regex.V1)


def cut_units(text: str, rule: UnitRule) -> list[tuple[int, int]]:
    """The offsets of each unit. Words are runs of letters and digits; any other visible character stands alone."""
    return [match.span() for match in PATTERNS[rule].finditer(text)]


def choose_rule(texts: Iterable[str]) -> UnitRule:
    """Characters for Chinese and its like, where an entity may end inside a run of Latin letters or digits."""
    balance = sum(len(_UNSPACED_CHARACTER.findall(text)) - len(_SPACED_WORD.findall(text)) for text in texts)
    return "characters" if balance > 0 else "words"
