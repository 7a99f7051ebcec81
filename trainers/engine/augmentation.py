"""New texts from given ones, for a teacher to answer. They need not keep their meaning, since they get no label."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from trainers.data.examples import Span
from trainers.tasks.units import cut_units
from trainers.utils import seeds
from trainers.utils.sampling import evenly
from trainers.utils.sequences import Mapped

# The chance of each change.
_SPLICED = 0.5  # a text goes on as another
_OTHER_MENTION, _NAME_FROM_VOCABULARY = 0.7, 0.5  # of an entity, and of each of its words, up to about one
_DROPPED, _FROM_DATA, _FROM_VOCABULARY = 0.05, 0.15, 0.15  # of any other word
_COMPOUND, _LONG_WORD = 0.7, 8  # a word of so many letters is replaced by two in one
_MOST_DONORS = 20_000  # texts that the others take words from


class _Unit(NamedTuple):
    gap: str  # what stands before it
    text: str


class _Phrase(NamedTuple):
    """An entity, or a unit outside of any."""

    units: Sequence[_Unit]
    label: str | None


def augmented(examples: Sequence[Any], copies: int, tokenizer: Tokenizer, seed: int) -> list[tuple[str, ...]]:
    """The inputs of so many altered copies of each example."""
    random = Random(int(seeds.generator(seed, "augmentation").integers(2**63)))
    vocabulary, spans = _words_by_script(tokenizer), [getattr(each, "spans", ()) for each in examples]
    altered = []
    for texts in zip(*(each.inputs for each in examples), strict=True):
        if copies and texts[0] is not None:
            parsed = Mapped(lambda pair: _phrases(*pair), list(zip(texts, spans, strict=True)))
            augmenter = _Augmenter(evenly(parsed, _MOST_DONORS), vocabulary, random)
            altered.append([augmenter.altered(text) for text in parsed for _ in range(copies)])
    return list(zip(*altered, strict=True))


class _Augmenter:
    def __init__(self, donors: Sequence[list[_Phrase]], vocabulary: dict[str, list[str]], random: Random) -> None:
        self._donors, self._vocabulary, self._random = list(donors), vocabulary, random
        self._by_label = defaultdict(list)
        for phrase in (phrase for text in self._donors for phrase in text):
            self._by_label[phrase.label].append(phrase)

    def altered(self, text: list[_Phrase]) -> str:
        random = self._random
        if random.random() < _SPLICED:
            other, cut = random.choice(self._donors), random.random()
            text = text[: round(cut * len(text))] + other[round(cut * len(other)) :]
        return "".join(part for phrase in text for part in self._parts(phrase)).strip()

    def _parts(self, phrase: _Phrase) -> Iterator[str]:
        random, units = self._random, phrase.units
        if not phrase.label and random.random() < _DROPPED:
            return
        if random.random() < (_OTHER_MENTION if phrase.label else _FROM_DATA):
            first, *others = random.choice(self._by_label.get(phrase.label, [phrase])).units
            units = [_Unit(units[0].gap, first.text), *others]
        chance = min(_NAME_FROM_VOCABULARY, 1 / len(units)) if phrase.label else _FROM_VOCABULARY
        for gap, text in units:
            is_new = text[0].isalpha() and random.random() < chance
            yield gap + (self._new_word(text) if is_new else text)

    def _new_word(self, old: str) -> str:
        """Words that the data lacks pass on what the teacher knows of them, and compounds what it knows of pieces."""
        random, words = self._random, self._vocabulary.get(_script(old), [old])
        count = 2 if len(old) >= _LONG_WORD and random.random() < _COMPOUND else 1
        return "".join(_cased_like(old, word) for word in random.choices(words, k=count))


def _phrases(text: str, spans: Sequence[Span]) -> list[_Phrase]:
    units, offsets = cut_units(text, "words")
    phrases: list[_Phrase] = []
    starting = {span.start: span for span in sorted(spans)}  # the longest, where several start together
    entity_end = 0
    for unit, ((_, before), (start, _)) in zip(units, pairwise([(0, 0), *offsets.tolist()]), strict=True):
        # A first unit may come to follow another.
        found = _Unit(text[before:start] if phrases else " " * (" " in text), unit)
        if start < entity_end:
            phrases[-1] = phrases[-1]._replace(units=[*phrases[-1].units, found])
        else:
            _, entity_end, label = starting.get(start, (0, 0, None))
            phrases.append(_Phrase([found], label))
    return phrases


def _words_by_script(tokenizer: Tokenizer) -> dict[str, list[str]]:
    words = defaultdict(list)
    for word in map(str.strip, tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])):
        if word.isalpha():
            words[_script(word)].append(word)
    return words


def _script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]


def _cased_like(model: str, word: str) -> str:
    return word.upper() if model[1:].isupper() else word.capitalize() if model[0].isupper() else word.lower()
