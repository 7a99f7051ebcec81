"""Refuses a file in which most entities cut through words, as they do when offsets are misread."""

import re
from collections.abc import Sequence

from trainers.data.cells import UNSPACED
from trainers.data.entities.counting import MisfitError
from trainers.data.examples import NerExample, Span
from trainers.data.report import shown

_FEWEST_SPANS = 5
# More scripts without spaces: Tibetan, Myanmar, Khmer, Yi, and the rarer blocks of Chinese and Japanese.
_ALSO_UNSPACED = re.compile(
    r"[\u0f00-\u109f\u1780-\u17ff\u3005-\u3007\u3100-\u31ff\ua000-\ua48f\uf900-\ufaff\uff10-\uff9f\U00020000-\U0003ffff]"
)
_HANGUL = re.compile(r"[\u1100-\u11ff\uac00-\ud7a3]")  # Korean joins particles to the end of a name
_HEBREW_OR_ARABIC = re.compile(r"[\u0590-\u06ff]")  # these join them to its start


def check(examples: Sequence[NerExample]) -> None:
    count, cut = sum(len(example.spans) for example in examples), cutting(examples)
    if count >= _FEWEST_SPANS and len(cut) > count / 2:
        example, (start, end, _) = cut[0]
        raise MisfitError(
            f"{len(cut):,} of {count:,} entities start or end inside a word, such as {shown(example.text[start:end])} "
            f"in {shown(example.text[max(0, start - 12) : end + 12])}",
            example.origin,
            "Fix the offsets, or give --allow-cut-words if the entities are meant so.",
        )


def cutting(examples: Sequence[NerExample]) -> list[tuple[NerExample, Span]]:
    return [(example, span) for example in examples for span in example.spans if _cuts(example.text, span)]


def _cuts(text: str, span: Span) -> bool:
    before, after = text[max(0, span.start - 1) : span.start + 1], text[span.end - 1 : span.end + 1]
    return (_is_in_word(before) and not _HEBREW_OR_ARABIC.match(before)) or (
        _is_in_word(after) and not _HANGUL.match(after[1])
    )


def _is_in_word(pair: str) -> bool:
    """Return whether two adjacent characters are in one word. A number may touch its unit, as in 500mg."""
    alike = len(pair) == 2 and (pair.isalpha() or pair.isdigit())
    return alike and not UNSPACED.search(pair) and not _ALSO_UNSPACED.search(pair)
