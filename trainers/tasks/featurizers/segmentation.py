"""Where a document is cut, so that a model that was trained on sentences is asked about sentences."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, cast

import regex

from trainers.data.examples import NerExample

Segmentation = Literal["sentences", "documents", "none"]

_BREAKS = r"\n\r\x0b\x0c\x85\u2028\u2029"
LINE_BREAK = regex.compile(rf"\r\n|[{_BREAKS}]")
BLANK_LINE = regex.compile(rf"\u2029|(?>{LINE_BREAK.pattern})\s*?[{_BREAKS}]")

_ITEM = regex.compile(r"\s*(?:[-*•·–—▪◦●]\s|[0-9]{1,3}(?:[.)]\s|、)|[a-z]\)\s)")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\u3000-\u303f\uff01-\uff60]")
_FIRST_WORD = regex.compile(r"\s*([!-~\p{Latin}\p{Cyrillic}\p{Greek}]*)")
_SMALL, _CAPITAL = regex.compile(r"\p{Ll}"), regex.compile(r"\p{Lu}")
# Columns. Text is wrapped within these widths, and a line is full if the next word would take it near the longest.
_NARROWEST, _WIDEST, _NEARLY_FULL = 20, 132, 0.85

_TITLES = "Mr|Mrs|Ms|Dr|Prof|Rev|Fr|Sr|Jr|St|Mt|Ft|Gen|Col|Capt|Lt|Sgt|Sen|Rep|Gov|Pres|Hon|Mme|Mlle|Hr|Sra"
_ABBREVIATIONS = "Inc|Ltd|Co|Corp|Bros|Dept|Univ|Ave|Rd|Blvd|No|vs|etc|approx|Jan|Feb|Aug|Sept|Oct|Nov|Dec"
# A column file puts a space before the full stop. A lone letter is an initial.
_NOT_AN_END = rf"(?<!(?<![\p{{L}}\p{{N}}'’])(?:\p{{L}}|{_TITLES}|{_ABBREVIATIONS}) ?)"
_CLOSING = r"""["'”’)\]」』）》]*"""
_SENTENCE_END = regex.compile(rf"[。！？]+{_CLOSING}|(?:{_NOT_AN_END}\.|[!?…।؟]){_CLOSING}(?=\s+[^\s.!?…])")

_WITH_LINE_BREAKS, _CUT_ENTITIES = 0.1, 0.01  # above these fractions of the texts and entities, they are documents
_USUAL = 0.99


def cuts(text: str, longest: int) -> list[int]:
    """Return where to cut: after each paragraph and unwrapped line, and if that is over `longest`, each sentence."""
    if len(text) <= longest and text.isprintable():
        return []
    blocks = pairwise([0, *_block_ends(text), len(text)])
    return [
        cut
        for start, end in blocks
        for cut in (*(_sentence_ends(text, start, end) if end - start > longest else ()), end)
    ]


def usual_length(examples: Sequence[NerExample]) -> int:
    """Return a length in characters that almost no text passes."""
    return sorted(len(example.text) for example in examples)[int(_USUAL * len(examples))]


def choose_segmentation(examples: Sequence[NerExample]) -> Segmentation:
    with_breaks = [example for example in examples if LINE_BREAK.search(example.text.strip())]
    cut = sum(map(_count_cut, with_breaks))
    entities = sum(len(example.spans) for example in examples)
    is_common = len(with_breaks) > _WITH_LINE_BREAKS * len(examples) or cut > _CUT_ENTITIES * entities
    return "documents" if is_common or cross_blank_lines(with_breaks) else "sentences"


def cross_blank_lines(examples: Sequence[NerExample]) -> bool:
    return any(BLANK_LINE.search(each.text, start, end) for each in examples for start, end, _ in each.spans)


def _count_cut(example: NerExample) -> int:
    at = list(_block_ends(example.text))
    return sum(bisect_right(at, start) < bisect_left(at, end) for start, end, _ in example.spans)


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    return (start + match.end() for match in _SENTENCE_END.finditer(text[start:end], concurrent=False))


def _block_ends(text: str) -> Iterator[int]:
    ends = [match.end() for match in LINE_BREAK.finditer(text, concurrent=False)]
    lines = [text[start:end].rstrip() for start, end in pairwise([0, *ends, len(text)])]
    first = 0
    for last, line in enumerate(lines):
        if not line or last == len(ends) or text[ends[last] - 1] == "\u2029":  # a paragraph is complete
            wrapped = [*_wrapped(lines[first : last + 1]), False]
            yield from (end for end, goes_on in zip(ends[first : last + 1], wrapped, strict=False) if not goes_on)
            first = last + 1


def _wrapped(lines: Sequence[str]) -> Iterator[bool]:
    """Yield for each line but the last whether it ends only because the next word did not fit."""
    widths = list(map(_width, lines))
    # An address cannot be wrapped, and says nothing of the width.
    widest = max((width for line, width in zip(lines, widths, strict=True) if "://" not in line), default=0)
    has_two_full = sum(width >= _NEARLY_FULL * widest for width in widths) > 1
    for (line, following), width in zip(pairwise(lines), widths, strict=False):
        word = cast("regex.Match[str]", _FIRST_WORD.match(following))[1]
        is_full = width + 1 + len(word) >= _NEARLY_FULL * widest
        # The likelier it is that a new line begins, the wider the paragraph must be.
        doubt = 1 if _SMALL.match(word) else 3 if _CAPITAL.match(word) and not has_two_full else 2
        is_item = not following or line.endswith((":", "：")) or _ITEM.match(following)
        yield is_full and not is_item and doubt * _NARROWEST <= widest <= _WIDEST


def _width(line: str) -> int:
    return len(line) + (0 if line.isascii() else len(_WIDE.findall(line)))
