"""Where a document is cut, so that a model that was trained on sentences is asked about sentences."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import regex

from trainers.data.examples import NerExample

Segmentation = Literal["sentences", "documents", "none"]

_BREAKS = r"\n\r\x0b\x0c\x85\u2028\u2029"
LINE_BREAK = regex.compile(rf"\r\n|[{_BREAKS}]")
BLANK_LINE = regex.compile(rf"\u2029|(?>{LINE_BREAK.pattern})\s*?[{_BREAKS}]")

_ITEM = regex.compile(r"\s*(?:[-*•·–—▪◦●]\s|[0-9]{1,3}(?:[.)]\s|、)|[a-z]\)\s)")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\u3000-\u303f\uff01-\uff60]")
_FIRST_WORD = regex.compile(r"\s*([!-~\p{Latin}\p{Cyrillic}\p{Greek}]*)")
_CONTINUES = regex.compile(r"\s*\p{Ll}")
# Columns. Text is wrapped within these widths, and a line is full if the next word would take it near the longest.
_NARROWEST, _WIDEST, _NEARLY_FULL = 40, 132, 0.85

_TITLES = "Mr|Mrs|Ms|Dr|Prof|Rev|Fr|Sr|Jr|St|Mt|Ft|Gen|Col|Capt|Lt|Sgt|Sen|Rep|Gov|Pres|Hon|Mme|Mlle|Hr|Sra"
_ABBREVIATIONS = "Inc|Ltd|Co|Corp|Bros|Dept|Univ|Ave|Rd|Blvd|No|vs|etc|approx|Jan|Feb|Aug|Sept|Oct|Nov|Dec"
# A column file puts a space before the full stop. A lone letter is an initial.
_NOT_AN_END = rf"(?<!(?<![\p{{L}}\p{{N}}'’])(?:\p{{L}}|{_TITLES}|{_ABBREVIATIONS}) ?)"
_CLOSING = r"""["'”’)\]」』）》]*"""
_SENTENCE_END = regex.compile(rf"[。！？]+{_CLOSING}|(?:{_NOT_AN_END}\.|[!?…।؟]){_CLOSING}(?=\s+[^\s.!?…])")

_WITH_LINE_BREAKS, _CUT_ENTITIES = 0.1, 0.01  # above these fractions of the texts and entities, they are documents
_USUAL = 0.99


def cuts(text: str, longest: int) -> list[int]:
    """After each paragraph and each line that was not wrapped, and each sentence of one that is over `longest`."""
    if len(text) <= longest and text.isprintable():
        return []
    blocks = pairwise([0, *_block_ends(text), len(text)])
    return [
        cut
        for start, end in blocks
        for cut in (*(_sentence_ends(text, start, end) if end - start > longest else ()), end)
    ]


def usual_length(examples: Sequence[NerExample]) -> int:
    """In characters. Next to none of them is longer."""
    return sorted(len(example.text) for example in examples)[int(_USUAL * len(examples))]


def choose_segmentation(examples: Sequence[NerExample]) -> Segmentation:
    with_breaks = [example for example in examples if LINE_BREAK.search(example.text.strip())]
    cut = sum(count_cut(example, list(_block_ends(example.text))) for example in with_breaks)
    entities = sum(len(example.spans) for example in examples)
    is_common = len(with_breaks) > _WITH_LINE_BREAKS * len(examples) or cut > _CUT_ENTITIES * entities
    return "documents" if is_common or cross_blank_lines(with_breaks) else "sentences"


def cross_blank_lines(examples: Sequence[NerExample]) -> bool:
    return any(BLANK_LINE.search(each.text, start, end) for each in examples for start, end, _ in each.spans)


def count_cut(example: NerExample, at: Sequence[int]) -> int:
    return sum(any(start < cut < end for cut in at) for start, end, _ in example.spans)


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    return (start + match.end() for match in _SENTENCE_END.finditer(text[start:end], concurrent=False))


def _block_ends(text: str) -> Iterator[int]:
    ends = [match.end() for match in LINE_BREAK.finditer(text, concurrent=False)]
    lines = [text[start:end].rstrip() for start, end in pairwise([0, *ends, len(text)])]
    widths, first = list(map(_width, lines)), 0
    for last, line in enumerate(lines):
        if not line or last == len(ends) or text[ends[last] - 1] == "\u2029":  # a paragraph is complete
            widest = max(widths[first : last + 1])
            for at in range(first, min(last + 1, len(ends))):
                if at == last or lines[at].endswith((":", "：")) or not _is_wrapped(widths[at], lines[at + 1], widest):
                    yield ends[at]
            first = last + 1


def _is_wrapped(width: int, following: str, widest: int) -> bool:
    if not following or _ITEM.match(following) or widest > _WIDEST:
        return False
    word = _FIRST_WORD.match(following)
    is_full = width + 1 + len(word[1] if word else "") >= _NEARLY_FULL * widest
    return is_full and (widest >= _NARROWEST or (2 * widest >= _NARROWEST and bool(_CONTINUES.match(following))))


def _width(line: str) -> int:
    return len(line) + (0 if line.isascii() else len(_WIDE.findall(line)))
