"""The units that get a tag. One rule cuts them from the text, in training, in prediction and in an hf export."""

import json
from collections.abc import Iterable
from typing import Literal

import numpy as np
import regex
from tokenizers import Regex, Tokenizer, pre_tokenizers

from trainers.tasks.tokenizing import plain
from trainers.utils.arrays import Array

UnitRule = Literal["words", "characters"]

# Scripts that put no space between words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_CHARACTER = r"[^\s\p{Cc}\p{Cf}\p{Cs}]\p{M}*"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
# A soft hyphen or a joiner inside a word does not end it.
_WORD = rf"{_LETTERS}(?:[\xad\u200c\u200d]+{_LETTERS})*"
PATTERNS = {"words": regex.compile(f"{_WORD}|{_CHARACTER}", regex.V1), "characters": regex.compile(_CHARACTER)}
# The first choice only saves time, on ASCII that no other character follows.
_SPLITTERS = {
    rule: regex.compile(rf"((?>{ascii_word}[!-~])(?![^\0-\x7f])|{PATTERNS[rule].pattern})", regex.V1)
    for rule, ascii_word in (("words", "[A-Za-z0-9]+|"), ("characters", ""))
}
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
_SPACED_WORD = regex.compile(_WORD, regex.V1)


def cut_units(text: str, rule: UnitRule) -> tuple[list[str], Array]:
    """The units and their offsets. Words are runs of letters and digits; any other visible character stands alone."""
    # What lies between the units, and the units, in turn. Left to itself, regex gives up the GIL at every match.
    parts = _SPLITTERS[rule].split(text, concurrent=False)
    ends = np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()
    return parts[1::2], ends[:-1].reshape(-1, 2)


def choose_rule(texts: Iterable[str]) -> UnitRule:
    """Characters for Chinese and its like, where an entity may end inside a run of Latin letters or digits."""
    balance = sum(len(_UNSPACED_CHARACTER.findall(text)) - len(_SPACED_WORD.findall(text)) for text in texts)
    return "characters" if balance > 0 else "words"


def cutting_units(tokenizer: Tokenizer, rule: UnitRule) -> Tokenizer:
    """A copy whose words are the units that get a tag."""
    units = pre_tokenizers.Split(Regex(_pattern(rule)), "removed", invert=True)
    copy = plain(tokenizer)
    copy.pre_tokenizer = pre_tokenizers.Sequence([units, *filter(None, [tokenizer.pre_tokenizer])])
    return copy


def without_units(tokenizer: Tokenizer) -> Tokenizer:
    """As it was before `cutting_units`, for a run that starts from such a folder and cuts its text in its own way."""
    saved = json.loads(tokenizer.to_str())
    first, *others = (saved["pre_tokenizer"] or {}).get("pretokenizers") or [{}]
    if first.get("pattern", {}).get("Regex") not in map(_pattern, PATTERNS):
        return tokenizer
    return Tokenizer.from_str(json.dumps(saved | {"pre_tokenizer": next(iter(others), None)}))


def _pattern(rule: str) -> str:
    return PATTERNS[rule].pattern.replace("]--[", "]&&[^")  # Oniguruma cannot subtract sets
