"""Prints results to standard output, and progress and warnings to standard error. Only the first worker prints."""

import logging
import os
import re
import shlex
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

from trainers.utils.machine import is_follower

# Beyond ASCII's controls: more of them, marks of direction, line separators, and lone surrogates.
UNSAFE_CHARACTERS = r"\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff"
_CONTROL = re.compile(rf"[\x00-\x08\x0b-\x1f{UNSAFE_CHARACTERS}]")
_held_warnings: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)
_SECONDS_BETWEEN_LINES = 30
T = TypeVar("T")
_ON_WINDOWS = os.name == "nt"


@contextmanager
def python_warnings() -> Iterator[None]:
    """Print no progress within the block, and issue its warnings through `warnings.warn` afterwards."""
    held: list[str] = []
    token = _held_warnings.set(held)
    try:
        yield
    finally:
        _held_warnings.reset(token)
    for message in dict.fromkeys(held):
        warnings.warn(message, stacklevel=4)


def on_terminal() -> bool:
    """Return whether progress goes to a terminal, and not to a log."""
    return sys.stderr.isatty()


def with_progress(items: Iterable[T], unit: str) -> Iterator[T]:
    """Yield the items and show their count: as a progress bar on a terminal, and now and then in a log."""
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
    """Escape line breaks and tabs too, so that a user's text cannot look like a line of our output."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def say(message: str) -> None:
    """Print a line of progress to standard error."""
    if not is_follower() and _held_warnings.get() is None:
        tqdm.write(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    if (held := _held_warnings.get()) is not None:
        held.append(message)
    say(f"warning: {message}")


def show(result: str) -> None:
    """Print a result to standard output."""
    if not is_follower():
        encoding = sys.stdout.encoding or "utf-8"  # which may lack a label's characters
        print(printable(result).encode(encoding, "backslashreplace").decode(encoding), flush=True)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        else:
            say(record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    """Print the records of the `trainers` logger within the block, and pass them to no other handler."""
    logger = logging.getLogger("trainers")
    earlier = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [_Console()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, level, logger.propagate = earlier
        logger.setLevel(level)


def join_command(words: Iterable[str]) -> str:
    """Return a command that the user can paste: quoted for cmd.exe on Windows, and for a POSIX shell elsewhere."""
    return " ".join(map(_quote_for_cmd, words)) if _ON_WINDOWS else shlex.join(words)


def _quote_for_cmd(word: str) -> str:
    """Quote a word for cmd.exe. `subprocess.list2cmdline` would leave & | < > ^ and % unquoted."""
    if re.fullmatch(r"[\w\\/.:=+-]+", word):
        return word
    # cmd expands %NAME% even between quotes, so a percent sign goes outside them, escaped.
    parts = (part.replace('"', '""') for part in word.split("%"))
    # To the program, backslashes before a quote are escapes, unless they are doubled.
    return "^%".join(re.sub(r'(\\+)"', r'\1\1"', f'"{part}"') for part in parts)
