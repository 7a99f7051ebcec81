"""The labels that the folds doubt most, for a person to check."""

import csv
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from trainers.data.examples import file_of
from trainers.storage import files, spreadsheets
from trainers.tasks.targets.target import Suspect

_HEADER = ("file", "line", "label", "suggested", "score", "input")
_LONGEST_CELL = 32_000  # Excel's limit is a little higher


def write_suspects(path: Path, train_name: str, suspects: Iterable[tuple[Any, Suspect]]) -> None:
    """Each suspect comes with its example."""
    found = [(example.line, suspect) for example, suspect in suspects]
    rows = (
        (file_of(line) or Path(train_name).name, int(line), label, suggested, f"{score:.6f}", _shortened(text))
        for line, (label, suggested, score, text) in sorted(found, key=lambda each: -each[1].score)
    )
    with (
        files.replacing_file(path) as partial,
        partial.open("w", encoding=spreadsheets.ENCODING, errors="backslashreplace", newline="") as file,
    ):
        spreadsheets.write_rows(file, [_HEADER, *rows])


def first_suspects(path: Path, count: int) -> list[dict[str, str]]:
    """None of a file that was saved again in another form."""
    with path.open(encoding=spreadsheets.ENCODING, errors="replace", newline="") as file:
        rows = csv.DictReader(file, restval="")
        if not set(_HEADER) <= set(rows.fieldnames or ()):
            return []
        return [{name: spreadsheets.unescaped(row[name]) for name in _HEADER} for row in islice(rows, count)]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
