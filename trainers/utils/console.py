"""Results go to standard output, progress and warnings to standard error. Of several workers, one speaks."""

import logging
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

from trainers.utils.launch import is_follower

# Beyond ASCII's controls: more of them, marks of direction, line separators, and lone surrogates.
UNSAFE_CHARACTERS = r"\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff"
_CONTROL = re.compile(rf"[\x00-\x08\x0b-\x1f{UNSAFE_CHARACTERS}]")
_held_warnings: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)
_SECONDS_BETWEEN_LINES = 30
T = TypeVar("T")


@contextmanager
def warning_in_python() -> Iterator[None]:
    """Within the block nothing is printed. Its warnings become Python's own."""
    held: list[str] = []
    token = _held_warnings.set(held)
    try:
        yield
    finally:
        _held_warnings.reset(token)
    for message in dict.fromkeys(held):
        warnings.warn(message, stacklevel=4)


def on_terminal() -> bool:
    """Whether a person watches the progress, rather than a log."""
    return sys.stderr.isatty()


def with_progress(items: Iterable[T], unit: str) -> Iterator[T]:
    """Counts them in place on a terminal. Into a log it writes a line now and then."""
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
    with tqdm(items, unit=f" {unit}", leave=False, disable=not on_terminal()) as bar:
        for count, item in enumerate(bar, 1):
            yield item
            if bar.disable and time.monotonic() >= next_line:
                say(f"{count:,} {unit} so far")
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES


def printable(text: str) -> str:
    """Spell out control and direction characters, so that users' text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def on_one_line(text: str) -> str:
    """So that a label or a text cannot pass for a line of ours."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def say(message: str) -> None:
    if not is_follower() and _held_warnings.get() is None:
        tqdm.write(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    if (held := _held_warnings.get()) is not None:
        held.append(message)
    say(f"warning: {message}")


def show(result: str) -> None:
    if not is_follower():
        encoding = sys.stdout.encoding or "utf-8"  # which may lack a label's characters
        print(printable(result).encode(encoding, "backslashreplace").decode(encoding), flush=True)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else say)(record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    """Within the block, what the engine logs is printed, and only here."""
    logger = logging.getLogger("trainers")
    earlier = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [_Console()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, level, logger.propagate = earlier
        logger.setLevel(level)
