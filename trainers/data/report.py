"""What a reader has to tell the user about one source: notes, or a refusal."""

import reprlib
from collections.abc import Iterable
from dataclasses import replace

from trainers.data.examples import Note, Origin, Position
from trainers.utils.errors import InputError


class Report:
    """Collects the notes on one source, and builds errors that name its file and line."""

    def __init__(self, name: str, unit: str = "line") -> None:
        self.name = name
        self.unit = unit  # what positions count in this source
        self.format: list[str] = []  # each layer adds what it recognised
        self.folder = ""  # of a source of several files, in which notes name each by its place in here
        self._file = ""
        self._lines: dict[str, list[Position]] = {}

    def part(self, path: str) -> "Report":
        """Return the report for one of several files. Its notes join this report's."""
        part = Report(path)
        part.folder, part._file, part._lines = self.folder, path.removeprefix(self.folder), self._lines
        return part

    @property
    def is_part(self) -> bool:
        return bool(self._file)

    def located(self, line: Position) -> Origin:
        """Return the origin of a line, which names its file if this is one of several."""
        origin = Origin.of(line)
        return replace(origin, file=self._file) if self._file and not origin.file else origin

    def note(self, message: str, *lines: Position) -> None:
        positions = map(self.located, lines or [0]) if self._file else lines
        self._lines.setdefault(message, []).extend(positions)

    def notes(self) -> tuple[Note, ...]:
        return tuple(Note(message, tuple(lines)) for message, lines in self._lines.items())

    def describe(self) -> str:
        return ", ".join(self.format)

    def error(self, message: str, line: Position = 0) -> InputError:
        origin = Origin.of(line)
        name = self.folder + origin.file if origin.file else self.name
        place = f"{name}, {self.unit} {origin.line}" if origin.line else name
        return InputError(f"{place}: {message}")


def shown(value: object) -> str:
    """Return a value as a message quotes it: on one line, and short."""
    if isinstance(value, str):
        return repr(value[:60]) + ("..." if len(value) > 60 else "")
    return reprlib.repr(value)


def listed(values: Iterable[object], most: int = 12) -> str:
    quoted = [shown(value) for value in values]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
