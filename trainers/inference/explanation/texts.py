"""Explains a text's answer by occlusion: a piece's weight is how far the log-odds fall when it is deleted.

A long text is first cut into passages of about one window, so that a deletion needs only its own passage to be read
again. The heaviest pieces are then split, down to words, until the budget is used.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import regex

from trainers.inference.explanation.log_odds import DECIMALS, Explanation, LogOdds
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.featurizers.tokens import TokenFeaturizer
from trainers.utils.arrays import Array

_BUDGET = 100  # windows that are read with a piece deleted
_PARTS = 4  # of a piece that has too many words for the budget
_LONGEST_KNOWN = 8  # characters of a word that is looked up in the vocabulary

# Scripts that put no space between words. There a run of characters stands for a word, until it is split.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_CHARACTER = regex.compile(rf"[{_UNSPACED}]\p{{M}}*")
_RUN = regex.compile(rf"(?:{_CHARACTER.pattern}){{1,24}}")
_LETTER = rf"(?![{_UNSPACED}])[\p{{L}}\p{{N}}]\p{{M}}*"
_SIGN = rf"[^\p{{White_Space}}\p{{L}}\p{{N}}{_UNSPACED}]"
_WORD = regex.compile(rf"{_RUN.pattern}|{_LETTER}(?:['’]?{_LETTER}|(?<=[0-9])[.,][0-9]){{0,63}}|(?:{_SIGN}){{1,64}}")

Span = tuple[int, int]


class _Passage(NamedTuple):
    field: str  # "text" or "pair"
    offset: int
    text: str


class _Piece(NamedTuple):
    passage: _Passage
    start: int  # within the passage
    end: int

    @property
    def text(self) -> str:
        return self.passage.text[self.start : self.end]


_Window = tuple[_Passage, ...]  # a passage of each text of the input


def explain_text(featurizer: TokenFeaturizer, example: Any, log_odds: LogOdds) -> Explanation:
    """Return pieces that cover all but the white space of the text, each with its weight."""
    texts = example.named_inputs()
    windows = _windows(texts, count=len(featurizer.encode([example])[0].rows))
    occlusion = _Occlusion(featurizer, example, windows, log_odds)

    def described(piece: _Piece) -> dict[str, Any]:
        field, offset, _ = piece.passage
        place = {"text": piece.text, "start": offset + piece.start, "end": offset + piece.end}
        return place if len(texts) == 1 else {**place, "field": field}

    pieces = sorted(occlusion.pieces(), key=lambda piece: (piece.passage.field == "pair", piece))
    return log_odds.explanation((described(piece), occlusion.weights[piece]) for piece in pieces)


class _Occlusion:
    def __init__(
        self, featurizer: TokenFeaturizer, example: Any, windows: Sequence[_Window], log_odds: LogOdds
    ) -> None:
        self._featurizer, self._example, self._windows, self._log_odds = featurizer, example, windows, log_odds
        self._windows_with: dict[_Passage, list[int]] = {}
        for at, window in enumerate(windows):
            for passage in window:
                self._windows_with.setdefault(passage, []).append(at)
        self._logits = self._read([{each.field: each.text for each in window} for window in windows])
        self._total = self._logits.sum(axis=0)
        self._budget = _BUDGET
        self.weights: dict[_Piece, Array] = {}

    def pieces(self) -> list[_Piece]:
        """Split the heaviest piece, again and again, and return those that are left."""
        words = {passage: _words(passage.text) for passage in self._windows_with}
        waiting = self._weigh([_Piece(passage, own[0][0], own[-1][1]) for passage, own in words.items() if own])
        done = []
        while waiting:
            piece = max(waiting, key=self._size)
            waiting.remove(piece)
            if parts := self._split(piece):
                waiting += parts
            else:
                done += self._split_run(piece)
        return done

    def _size(self, piece: _Piece) -> float:
        return round(float(np.abs(self.weights[piece]).max()), DECIMALS)

    def _room(self, piece: _Piece) -> int:
        """Return how many parts of the piece can still be weighed."""
        return self._budget // len(self._windows_with[piece.passage])

    def _split(self, piece: _Piece) -> list[_Piece]:
        """Return the piece's words, or groups of them. There are none if it is one word, or if the budget is used."""
        room, text = self._room(piece), piece.text
        words = _cut_around(text, _known_words(text, self._featurizer)) if _RUN.fullmatch(text) else _words(text)
        if room < 2 or len(words) < 2:
            return []
        size = 1 if len(words) <= room else math.ceil(len(words) / min(room, _PARTS))
        groups = (words[at : at + size] for at in range(0, len(words), size))
        return self._parts(piece, [(group[0][0], group[-1][1]) for group in groups])

    def _split_run(self, run: _Piece) -> list[_Piece]:
        """Cut Chinese that the vocabulary lacks into pieces of two to four characters. Any other piece stays whole.

        Most words have two characters, so all pairs are weighed and the heaviest are taken first. Deleting half of a
        word may do as much as deleting it all, so half of each overlapping pair counts too, or at an end, of the last
        character alone. A character that is left over joins its lighter neighbour.
        """
        characters = [match.span() for match in _CHARACTER.finditer(run.text)]
        is_too_long = len(characters) * 4 // 3 + 2 > self._room(run)  # the pairs, the ends, and joined pieces
        if len(characters) < 4 or is_too_long or _known_words(run.text, self._featurizer):
            return [run]
        pairs = [(first[0], second[1]) for first, second in pairwise(characters)]
        sizes = list(map(self._size, self._parts(run, [characters[0], *pairs, characters[-1]])))
        scores = [sizes[at + 1] + (sizes[at] + sizes[at + 2]) / 2 for at in range(len(pairs))]
        taken: list[int] = []
        for at in sorted(range(len(pairs)), key=lambda at: -scores[at]):
            if at - 1 not in taken and at + 1 not in taken:
                taken.append(at)
        cuts = [right if scores[left] <= scores[right] else left + 2 for left, right in pairwise(sorted(taken))]
        edges = [0, *(characters[at][0] for at in cuts), len(run.text)]
        return self._parts(run, list(pairwise(edges)))

    def _parts(self, piece: _Piece, spans: Sequence[Span]) -> list[_Piece]:
        parts = [_Piece(piece.passage, piece.start + start, piece.start + end) for start, end in spans]
        new = [part for part in parts if part not in self.weights]
        self._budget -= len(new) * len(self._windows_with[piece.passage])
        self._weigh(new)
        return parts

    def _weigh(self, pieces: list[_Piece]) -> list[_Piece]:
        """Find the weights of the pieces, in one call of the model. Return the pieces."""
        altered = [self._altered_windows(piece) for piece in pieces]
        logits = iter(self._read([window for own in altered for window in own]))
        for piece, own in zip(pieces, altered, strict=True):
            removed = self._logits[self._windows_with[piece.passage]]
            total = self._total - removed.sum(axis=0) + sum(next(logits) for _ in own)
            means = [self._total / len(self._windows), total / (len(self._windows) - len(removed) + len(own))]
            whole, without = self._log_odds.of(np.array(means))
            self.weights[piece] = whole - without
        return pieces

    def _altered_windows(self, piece: _Piece) -> list[dict[str, str]]:
        """Return the windows that have the piece, with it deleted. An emptied one is dropped, unless all would be."""
        places, rest = self._windows_with[piece.passage], _without(piece)
        if not _WORD.search(rest) and len(places) < len(self._windows):
            return []
        return [{each.field: each.text for each in self._windows[at]} | {piece.passage.field: rest} for at in places]

    def _read(self, windows: Sequence[dict[str, str]]) -> Array:
        """Return `[windows, labels]`. A window that is a little too long gets the mean of its rows."""
        if not windows:
            return np.empty(0)
        encoded = self._featurizer.encode([replace(self._example, **texts) for texts in windows])
        logits = self._log_odds.logits(rows_of(encoded))
        edges = accumulate((len(each.rows) for each in encoded), initial=0)
        return np.array([logits[start:end].mean(axis=0) for start, end in pairwise(edges)])


def _words(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(text, concurrent=False)]


def _known_words(run: str, featurizer: TokenFeaturizer) -> list[Span]:
    """Return the longest words of two characters or more that the vocabulary has, from left to right."""
    words, start, id_of = [], 0, featurizer.tokenizer.model.token_to_id
    while start < len(run):
        ends = range(min(start + _LONGEST_KNOWN, len(run)), start + 1, -1)
        if end := next((end for end in ends if id_of(run[start:end]) is not None), None):
            words.append((start, end))
        start = end or start + 1
    return words


def _cut_around(run: str, words: Sequence[Span]) -> list[Span]:
    """Cut a run of Chinese into these words and what lies between them. A lone character joins its neighbour."""
    edges = [len(run)]
    for cut in reversed([edge for word in words for edge in word]):
        if cut > 1 and edges[0] - cut > 1 and _CHARACTER.match(run, cut):
            edges.insert(0, cut)
    return list(pairwise([0, *edges]))


def _windows(texts: dict[str, str], count: int) -> list[_Window]:
    """Cut the longer text into about `count` passages, and pair them with like passages of the other text."""
    words = {field: _words(text) for field, text in texts.items()}
    size = max(1, math.ceil(max(map(len, words.values())) / count))
    sides = []
    for field, text in texts.items():
        edges = [0, *(start for start, _ in words[field][size::size]), len(text)]
        sides.append([_Passage(field, start, text[start:end]) for start, end in pairwise(edges)])
    count = max(map(len, sides))
    return [tuple(side[at * len(side) // count] for side in sides) for at in range(count)]


def _without(piece: _Piece) -> str:
    """Return the passage without the piece. A word's copies go too, or each would seem not to matter."""
    text, deleted = piece.passage.text, piece.text
    if _RUN.fullmatch(deleted):
        return text.replace(deleted, "")
    spans = [(piece.start, piece.end)]
    if _WORD.fullmatch(deleted):
        spans = [(start, end) for start, end in _words(text) if text[start:end].lower() == deleted.lower()]
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    kept = (text[start:end].strip(" ") for start, end in zip(edges[::2], edges[1::2], strict=True))
    return " ".join(filter(None, kept))
