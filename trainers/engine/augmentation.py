"""Altered copies of examples.

A copy that a teacher labels need not keep its meaning, so it is altered much. One that keeps its labels takes words
and cells only from examples of its own class, and entities only from others of their own type.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from trainers.config.training import SwapRates
from trainers.data.examples import NerExample, Relation, Span, TableExample
from trainers.tasks.featurizers.featurizer import Featurizer
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.featurizers.unit_tokenizer import cut_units
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.utils import seeds
from trainers.utils.errors import look_up
from trainers.utils.sequences import Mapped, evenly

# The chance of each change, in a copy for a teacher.
_SPLICED = 0.5  # a text goes on as another
_OTHER_MENTION, _NAME_FROM_VOCABULARY = 0.7, 0.5  # of an entity, and of each of its words, up to about one
_DROPPED, _FROM_DATA, _FROM_VOCABULARY = 0.05, 0.15, 0.15  # of any other word
_COMPOUND, _LONG_WORD = 0.7, 8  # a word of so many letters is replaced by two in one
_OTHER_CELL = 0.2  # in any copy of a row
_MOST_DONORS = 20_000  # texts that the others take words from


def altered_inputs(featurizer: Featurizer, examples: Sequence[Any], copies: int, seed: int) -> list[tuple[Any, ...]]:
    """Return the inputs of so many copies of each example, for a teacher to label."""
    return _augmenter(featurizer, seed, SwapRates()).altered_inputs(examples, copies) if copies and examples else []


def example_with_inputs(like: Any, inputs: Sequence[Any]) -> Any:
    """Return an unlabelled example of the same kind, from one of the `altered_inputs`."""
    if isinstance(like, TableExample):
        return TableExample(dict(zip(like.cells, inputs, strict=True)))
    return type(like)(*inputs)


def labelled_copies(
    featurizer: Featurizer, examples: Sequence[Any], copies: int, seed: int, rates: SwapRates
) -> list[Any]:
    """Return so many copies of each example, which keep its labels."""
    augmenter, by_class = _augmenter(featurizer, seed, rates), defaultdict(list)
    for example in examples:
        by_class[augmenter.class_of(example)].append(example)
    return [copy for alike in by_class.values() for copy in augmenter.labelled_copies(alike, copies)]


class _Augmenter:
    def __init__(self, featurizer: Any, random: Random, rates: SwapRates) -> None:
        self.featurizer, self.random, self.rates = featurizer, random, rates

    def class_of(self, example: Any) -> object:
        """Return what examples must share to give each other their parts."""
        return example.label

    def altered_inputs(self, examples: Sequence[Any], copies: int) -> list[tuple[Any, ...]]:
        raise NotImplementedError

    def labelled_copies(self, alike: Sequence[Any], copies: int) -> Iterator[Any]:
        raise NotImplementedError


class _RowAugmenter(_Augmenter):
    def altered_inputs(self, examples: Sequence[TableExample], copies: int) -> list[tuple[Any, ...]]:
        return [copy.inputs for copy in self.labelled_copies(examples, copies)]

    def labelled_copies(self, alike: Sequence[TableExample], copies: int) -> Iterator[TableExample]:
        names = list(alike[0].cells)
        for example in alike:
            for _ in range(copies):
                donors = (self.random.choice(alike) if self.random.random() < _OTHER_CELL else example for _ in names)
                cells = {name: donor.cells.get(name) for name, donor in zip(names, donors, strict=True)}
                yield replace(example, cells=cells)


class _TextAugmenter(_Augmenter):
    def spans_of(self, example: Any) -> Sequence[Span]:
        return ()

    def altered_inputs(self, examples: Sequence[Any], copies: int) -> list[tuple[Any, ...]]:
        vocabulary, spans = _words_by_script(self.featurizer.tokenizer), list(map(self.spans_of, examples))
        altered = []
        for texts in zip(*(each.inputs for each in examples), strict=True):  # the first texts, and then the second
            if texts[0] is not None:
                parsed = Mapped(lambda pair: _phrases(*pair), list(zip(texts, spans, strict=True)))
                rewriter = _Rewriter(evenly(parsed, _MOST_DONORS), vocabulary, self.random)
                altered.append([rewriter.altered(text) for text in parsed for _ in range(copies)])
        return list(zip(*altered, strict=True))

    def labelled_copies(self, alike: Sequence[Any], copies: int) -> Iterator[Any]:
        """Of a pair, only the first text is altered."""
        return (replace(example, text=text) for example, text, _ in self.swapped(alike, copies))

    def may_stand_for(self, donor: "_Piece", piece: "_Piece", example: Any) -> bool:
        return True

    def swapped(self, alike: Sequence[Any], copies: int) -> Iterator[tuple[Any, str, tuple[Span, ...]]]:
        """Yield for each copy its example, its new text and its entities."""
        parsed = [list(_pieces(each.text, self.spans_of(each))) for each in alike]
        donors = defaultdict(list)
        for _, piece in (each for pieces in evenly(parsed, _MOST_DONORS) for each in pieces):
            donors[piece.kind].append(piece)
        for example, pieces in zip(alike, parsed, strict=True):
            for _ in range(copies):
                text, spans = "", []
                for gap, piece in pieces:
                    if not piece.spans and text and self.random.random() < self.rates.dropped:
                        continue
                    if self.random.random() < (self.rates.mention if piece.spans else self.rates.word):
                        donor = self.random.choice(donors.get(piece.kind, [piece]))
                        piece = donor if self.may_stand_for(donor, piece, example) else piece
                    if self.rates.attached and piece.text == "." and self.random.random() < self.rates.attached:
                        gap = ""
                    start = len(text) + len(gap)
                    spans += [Span(start + each.start, start + each.end, each.label) for each in piece.spans]
                    text += gap + piece.text
                yield example, text, tuple(spans)


class _EntityAugmenter(_TextAugmenter):
    def class_of(self, example: NerExample) -> object:
        """A word from a file that leaves other types open may be an entity that is not marked."""
        return example.label, None if example.types is None else tuple(example.types)

    def spans_of(self, example: NerExample) -> Sequence[Span]:
        return example.spans

    def labelled_copies(self, alike: Sequence[NerExample], copies: int) -> Iterator[NerExample]:
        for example, text, spans in self.swapped(alike, copies):
            # The new spans stand in the order of the old ones, if there are relations to move.
            new = dict(zip(_in_order(example.spans), spans, strict=False))
            relations = sorted(Relation(new[head], new[tail], label) for head, tail, label in example.relations)
            yield replace(example, text=text, spans=spans, relations=tuple(relations))

    def may_stand_for(self, donor: "_Piece", piece: "_Piece", example: NerExample) -> bool:
        """A relation needs both of its ends, so nested entities stay."""
        return not example.relations or len(donor.spans) == len(piece.spans) <= 1


_AUGMENTERS: dict[type, type[_Augmenter]] = {
    TableFeaturizer: _RowAugmenter,
    TextFeaturizer: _TextAugmenter,
    UnitFeaturizer: _EntityAugmenter,
}


def _augmenter(featurizer: Featurizer, seed: int, rates: SwapRates) -> _Augmenter:
    random = Random(int(seeds.generator(seed, "augmentation").integers(2**63)))
    return look_up(_AUGMENTERS, type(featurizer), "--augment")(featurizer, random, rates)


class _Piece(NamedTuple):
    """A word outside of any entity, or an entity with all those that overlap it."""

    text: str
    spans: tuple[Span, ...] = ()  # from the start of its own text

    @property
    def kind(self) -> tuple[str, ...]:
        """Pieces of one kind may stand for each other. A sign must not become a word, which would join the next."""
        script = _script(self.text) if self.text[0].isalnum() else "sign"
        return (self.spans[0].label,) if self.spans else ("", script)


def _in_order(spans: Sequence[Any]) -> list[Any]:
    """Sort by the start, and the longer first."""
    return sorted(spans, key=lambda each: (each[0], -each[1]))


def _pieces(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, _Piece]]:
    """Yield each piece of the text, after what stands before it."""
    words = [(start, end, None) for start, end in cut_units(text, "words")[1].tolist()]
    groups: list[tuple[int, int, list[Span]]] = []
    for start, end, label in _in_order([*spans, *words]):
        if not groups or start >= groups[-1][1]:
            groups.append((start, end, []))
        first, last, inside = groups[-1]
        groups[-1] = first, max(last, end), inside
        if label is not None:
            inside.append(Span(start - first, end - first, label))
    before = 0
    for start, end, inside in groups:
        yield text[before:start], _Piece(text[start:end], tuple(inside))
        before = end


class _Unit(NamedTuple):
    gap: str  # what stands before it
    text: str


class _Phrase(NamedTuple):
    """An entity, or a unit outside of any."""

    units: Sequence[_Unit]
    label: str | None


class _Rewriter:
    """Alters a text without regard to its meaning."""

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
