"""Texts with spans, to examples. If the offsets do not fit, the error names any flag with which all of them do."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trainers.config.reading import NerOptions
from trainers.config.settings import flag
from trainers.data.cells import UNSPACED
from trainers.data.entities import offsets, token_spans
from trainers.data.entities.offsets import Document, MisfitError
from trainers.data.examples import NerExample, Span
from trainers.data.report import Report, shown
from trainers.utils.errors import InputError

_WAYS_TO_COUNT: dict[str, tuple[Any, ...]] = {
    "offset_unit": ("code-points", "utf-16", "utf-8", "tokens"),
    "offset_end": ("exclusive", "inclusive"),
    "offset_newline": ("as-written", "lf", "crlf"),
}

_FEWEST_SPANS = 5
# More scripts without spaces: Tibetan, Myanmar, Khmer, Yi, and the rarer blocks of Chinese and Japanese.
_ALSO_UNSPACED = re.compile(
    r"[\u0f00-\u109f\u1780-\u17ff\u3005-\u3007\u3100-\u31ff\ua000-\ua48f\uf900-\ufaff\uff10-\uff9f\U00020000-\U0003ffff]"
)
_HANGUL = re.compile(r"[\u1100-\u11ff\uac00-\ud7a3]")  # Korean joins particles to the end of a name
_HEBREW_OR_ARABIC = re.compile(r"[\u0590-\u06ff]")  # these join them to its start


def to_examples(documents: Sequence[Document], options: NerOptions, report: Report) -> list[NerExample]:
    try:
        return _read(documents, options, report)
    except MisfitError as misfit:
        fitting = [
            f"{flag(setting)} {value}"
            for setting, values in _WAYS_TO_COUNT.items()
            for value in values
            if _fits(documents, replace(options, **{setting: value}), report)
        ]
        advice = f"All spans fit with {' or '.join(fitting)}." if fitting else misfit.advice
        raise report.error(f"{misfit.fault}. {advice}", misfit.line) from None


def _read(documents: Sequence[Document], options: NerOptions, report: Report) -> list[NerExample]:
    if token_spans.counts_tokens(documents, options, report):
        examples = token_spans.to_examples(documents, options, report)
    else:
        examples = offsets.to_examples(token_spans.with_texts(documents), options, report)
    if not options.allow_cut_words:
        _check_cut_words(examples)
    return examples


def _fits(documents: Sequence[Document], options: NerOptions, report: Report) -> bool:
    trial = Report(report.name)
    trial.format = list(report.format)
    try:
        examples = _read(documents, options, trial)
    except (InputError, MisfitError):
        return False
    count = sum(len(each.spans) for each in examples)
    kept_all = count >= sum(len(set(each.marks)) for each in documents)
    return kept_all and len(spans_cutting_words(examples)) <= count / 10


def _check_cut_words(examples: Sequence[NerExample]) -> None:
    """Refuse examples in which most entities cut through words, as they do when offsets are misread."""
    count, cut = sum(len(example.spans) for example in examples), spans_cutting_words(examples)
    if count >= _FEWEST_SPANS and len(cut) > count / 2:
        example, (start, end, _) = cut[0]
        raise MisfitError(
            f"{len(cut):,} of {count:,} entities start or end inside a word, such as {shown(example.text[start:end])} "
            f"in {shown(example.text[max(0, start - 12) : end + 12])}",
            example.origin,
            "Fix the offsets, or give --allow-cut-words if the entities are meant so.",
        )


def spans_cutting_words(examples: Sequence[NerExample]) -> list[tuple[NerExample, Span]]:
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


def places_of(text: str, label: str, value: str) -> list[Span]:
    """Return where the value stands as whole words. Places in another letter case come last."""
    spellings = dict.fromkeys([value, *(unicodedata.normalize(form, value) for form in ("NFKC", "NFD"))])
    pattern = "|".join(r"\s+".join(map(re.escape, each.split())) for each in spellings)
    matches = re.finditer(f"(?=({pattern}))", text, re.IGNORECASE)
    places = [Span(*match.span(1), label) for match in matches]
    whole = [place for place in places if not _cuts(text, place)]
    if not whole and UNSPACED.search(text):  # nothing parts the words there, as in CCTV7 and 4月 in "CCTV74月"
        whole = places
    return sorted(whole, key=lambda place: text[place.start : place.end] != value)


def with_quote(text: str, span: Span) -> dict[str, Any]:
    """Return the span with its words, so that nothing has to be guessed about what its offsets count."""
    return {**span._asdict(), "text": text[span.start : span.end]}
