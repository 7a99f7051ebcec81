"""What a reader has to tell the user about one source: notes, or a refusal."""

import reprlib
from collections.abc import Iterable

from trainers.data.examples import Line, Note, file_of, kept_of
from trainers.utils.errors import InputError


class Report:
    def __init__(self, name: str, unit: str = "line") -> None:
        self.name = name
        self.unit = unit  # what positions count in this source
        self.format: list[str] = []  # each layer adds what it recognised
        self.folder = ""  # of a source of several files, in which notes name each by its place in here
        self._file = ""
        self._lines: dict[str, list[int]] = {}

    def part(self, path: str) -> "Report":
        """For one of several files. Its notes join this report's."""
        part = Report(path)
        part.folder, part._file, part._lines = self.folder, path.removeprefix(self.folder), self._lines
        return part

    @property
    def is_part(self) -> bool:
        return bool(self._file)

    def located(self, line: int) -> int:
        """The line with its file, where this is one of several."""
        return Line(line, self._file, kept_of(line)) if self._file and not file_of(line) else line

    def note(self, message: str, *lines: int) -> None:
        self._lines.setdefault(message, []).extend(map(self.located, lines or ([0] if self._file else [])))

    def notes(self) -> tuple[Note, ...]:
        return tuple(Note(message, tuple(lines)) for message, lines in self._lines.items())

    def describe(self) -> str:
        return ", ".join(self.format)

    def error(self, message: str, line: int = 0) -> InputError:
        name = self.folder + file_of(line) if file_of(line) else self.name
        place = f"{name}, {self.unit} {line}" if line else name
        return InputError(f"{place}: {message}")


def shown(value: object) -> str:
    """A value as a message quotes it: on one line, and short."""
    if isinstance(value, str):
        return repr(value[:60]) + ("..." if len(value) > 60 else "")
    return reprlib.repr(value)


def listed(values: Iterable[object], most: int = 12) -> str:
    quoted = [shown(value) for value in values]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
