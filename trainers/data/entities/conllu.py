"""What CoNLL-U adds to a column file: rows for multiword tokens and empty nodes, and tags among other attributes."""

import re
from collections import defaultdict
from collections.abc import Sequence

from trainers.data.entities import schemes
from trainers.data.entities.tokens import Sentence

MISC = 9  # the last of the ten columns
_TAG_KEYS = ("ner", "ne", "name")
_EXTRA = re.compile(r"(\d{1,9})([-.])(\d{1,9})")  # 3-4 is a token of two words, and 3.1 a word that the text lacks


def is_numbered(column: Sequence[str]) -> bool:
    """Return whether a column counts words. WebAnno writes 3-4 too, but on every row, for a sentence's fourth word."""
    return sum(value.isdigit() for value in column) > len(column) / 2


def is_conllu(columns: Sequence[Sequence[str]]) -> bool:
    return len(columns) == MISC + 1 and is_numbered(columns[0]) and any("_" in column for column in columns)


def is_extra(number: str) -> bool:
    return bool(_EXTRA.fullmatch(number))


def attributes(misc: str) -> dict[str, str]:
    """Parse the MISC column. A tag that stands without a key is under ""."""
    pairs = (part.rpartition("=") for part in misc.split("|") if part != "_")
    return {key: value for key, _, value in pairs if key or schemes.parse(value)}


def tag_keys(column: Sequence[str]) -> list[str]:
    """Return the keys that hold tags, with the usual ones first."""
    values = defaultdict(set)
    for misc in set(column):
        for key, value in attributes(misc).items():
            values[key].add(value)
    usual = [key for key in sorted(values) if key.lower() in _TAG_KEYS or not key]
    typed = (key for key in sorted(values) if all(tag == "O" or schemes.is_typed(tag) for tag in values[key]))
    return sorted(usual, key=lambda key: not key) + [key for key in typed if values[key] != {"O"}]


def tag_in(misc: str, key: str) -> str:
    if key:
        return attributes(misc).get(key, "O")
    return next((part for part in misc.split("|") if part != "_" and "=" not in part), "O")


def as_written(rows: Sentence, numbers: Sequence[str]) -> Sentence:
    """Return the text's own tokens: "del" and not "de el", unless an entity starts or ends between those words."""
    kept: list[tuple[int, str]] = []  # a row, and its tag
    index = 0
    while index < len(numbers):
        if not (extra := _EXTRA.fullmatch(numbers[index])):
            kept.append((index, rows.tags[index]))
        elif extra[2] == "-":
            after = index + 1
            while after < len(numbers) and numbers[after].isdecimal() and int(numbers[after][:9]) <= int(extra[3]):
                after += 1
            if tag := _shared_tag(rows.tags[index], rows.tags[index + 1 : after]):
                kept.append((index, tag))
                index = after - 1
        index += 1
    return Sentence([rows.tokens[at] for at, _ in kept], [tag for _, tag in kept], [rows.lines[at] for at, _ in kept])


def _shared_tag(own: str, of_words: Sequence[str]) -> str | None:
    """Return the tag for a multiword token, if one says all that its words' tags say."""
    if set(of_words) <= {"O", "_"}:
        return "O" if own == "_" else own
    first, *rest = map(schemes.parse, of_words)
    inside = first and all(tag and tag.type == first.type and tag.prefix in "IM" for tag in rest)
    return of_words[0] if inside else None
