"""Finds a list of names in a text, at the edges of its words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from marisa_trie import Trie

from trainers.tasks.featurizers.segmentation import BLANK_LINE
from trainers.tasks.featurizers.unit_tokenizer import UNSPACED
from trainers.utils.arrays import Array

_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
_JOINER = r"[\xad\u200c\u200d]?"
_INSIDE_WORD = regex.compile(rf"(?<={_LETTER}\p{{M}}{{0,8}}{_JOINER}){_JOINER}{_LETTER}", regex.V1)
_UNSPACED_CHARACTER, _MARK = regex.compile(f"[{UNSPACED}]"), regex.compile(r"\p{M}")
_SPACES, _SPACES_OR_CHARACTER = regex.compile(r"\s+"), regex.compile(r"\s+|\S")
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+|[^ ]")


@dataclass(frozen=True)
class Names:
    """A trie, which loads in no time. An Aho-Corasick automaton of 100,000 names would take most of a second."""

    trie: Trie
    kinds: Array  # the index of each name's label, by its id in the trie
    longest: int

    @classmethod
    def of(cls, kinds: Mapping[str, int]) -> "Names":
        """Each name must be `plain`. An accent may be a character of its own, so both forms are stored."""
        forms = {unicodedata.normalize(form, name): kinds[name] for form in ("NFC", "NFD") for name in kinds}
        forms.update(kinds)
        trie, by_id = Trie(forms, num_tries=1), np.zeros(len(forms), np.int32)
        by_id[list(map(trie.key_id, forms))] = list(forms.values())
        return cls(trie, by_id, max(map(len, forms), default=0))

    def items(self) -> list[tuple[str, int]]:
        return sorted((name, self.kinds.item(at)) for name, at in self.trie.items())

    def find(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Yield the start, the end and the kind of every match, also of those that overlap."""
        searched = plain(text)
        places: Sequence[int] = range(len(text))
        if len(searched) < len(text):
            places = [match.start() for match in _SPACES_OR_CHARACTER.finditer(text)]
        starts: Iterable[int] = range(len(searched))
        if not _has_unspaced(searched):  # skipping the inside of words only saves time
            starts = map(re.Match.start, _ASCII_WORD.finditer(searched))
        prefixes, longest = self.trie.prefixes, self.longest
        for first in starts:
            for name in prefixes(searched[first : first + longest]):
                start, end = places[first], places[first + len(name) - 1] + 1
                if _stands_alone(text, start, end):
                    yield start, end, self.kinds.item(self.trie[name])


def plain(text: str) -> str:
    """Return the text with one space for any white space, and with straight apostrophes."""
    is_plain = text.isprintable() and "  " not in text
    return (text if is_plain else _SPACES.sub(" ", text)).replace("’", "'")


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Return whether a match cuts no word. A name in a script without spaces may stand anywhere."""
    name = text[start:end]
    if (_INSIDE_WORD.match(text, end) or _INSIDE_WORD.match(text, start)) and not _has_unspaced(name):
        return False
    return not _MARK.match(text, end) and (name.isprintable() or not BLANK_LINE.search(name))


def _has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_UNSPACED_CHARACTER.search(text))
