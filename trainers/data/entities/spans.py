"""Texts with spans, to examples. Where the offsets do not fit, a refusal names a flag only if all fit with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trainers.config.reading import NerOptions
from trainers.config.settings import flag
from trainers.data.entities import cut_words, offsets, token_spans
from trainers.data.entities.counting import Document, MisfitError
from trainers.data.examples import NerExample
from trainers.data.report import Report
from trainers.utils.errors import InputError

_WAYS_TO_COUNT: dict[str, tuple[Any, ...]] = {
    "offset_unit": ("code-points", "utf-16", "utf-8", "tokens"),
    "offset_end": ("exclusive", "inclusive"),
    "offset_newline": ("as-written", "lf", "crlf"),
}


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
        way_out = f"All spans fit with {' or '.join(fitting)}." if fitting else misfit.way_out
        raise report.error(f"{misfit.fault}. {way_out}", misfit.line) from None


def _read(documents: Sequence[Document], options: NerOptions, report: Report) -> list[NerExample]:
    if token_spans.counts_tokens(documents, options, report):
        examples = token_spans.to_examples(documents, options, report)
    else:
        examples = offsets.to_examples(token_spans.with_texts(documents), options, report)
    if not options.allow_cut_words:
        cut_words.check(examples)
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
    return kept_all and len(cut_words.cutting(examples)) <= count / 10
