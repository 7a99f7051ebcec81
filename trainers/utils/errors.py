"""The failures that a user is told about in one message, without a traceback."""

from collections.abc import Mapping
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class RecipeError(Exception):
    """A failure whose message is all that the user needs."""

    exit_status = 1


class InputError(RecipeError, ValueError):
    """A file, a setting or a folder that cannot be used as given."""

    exit_status = 2


class RunError(RecipeError):
    """A run that started and could not finish."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. Like Ctrl-C, it passes through `except Exception`."""

    def __init__(self, signal_number: int, message: str = "Interrupted.") -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def look_up(table: Mapping[K, V], kind: K, owner: str) -> V:
    """Return the entry for `kind`, or raise an InputError. A subclass does not get the entry of its parent."""
    if kind not in table:
        raise InputError(f"{owner} does not support {getattr(kind, '__name__', kind)}.")
    return table[kind]
