"""Tells how a stream of inputs was read, since a wrong guess gives answers that look sound."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from trainers.data.cells import peek
from trainers.data.examples import E
from trainers.data.formats.sources import Content, Part
from trainers.data.report import Report
from trainers.utils.console import say


def announced(parts: Iterable[Part], whole: Report, inputs: Callable[[Content, Report], Iterable[E]]) -> Iterator[E]:
    for content, report in parts:
        _, examples = peek(inputs(content, report), 1)  # the layout is known once there is an example
        say(f"input: {report.name} ({report.describe()})")
        yield from (
            examples if report is whole else (replace(each, origin=report.located(each.origin)) for each in examples)
        )
    for note in whole.notes():
        say(f"{whole.name}: {note}")
