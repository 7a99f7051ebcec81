"""The labels that the folds doubt most, for a person to check."""

import csv
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from trainers.data.examples import Origin
from trainers.storage import files, spreadsheets
from trainers.tasks.targets.target import Suspect

_HEADER = ("file", "line", "label", "suggested", "score", "input")
_LONGEST_CELL = 32_000  # Excel's limit is a little higher


def write_suspects(path: Path, train_name: str, found: Iterable[tuple[Origin, Suspect]]) -> None:
    """Each comes with the line of its example."""
    rows = (
        (origin.file or Path(train_name).name, origin.line, label, suggested, f"{score:.6f}", _shortened(text))
        for origin, (label, suggested, score, text) in sorted(found, key=lambda each: -each[1].score)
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
