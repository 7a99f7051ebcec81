"""The training labels that the folds doubt: all of them in suspects.csv, and the first in the report."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from trainers.data.examples import Origin
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import read_json
from trainers.storage import files, spreadsheets
from trainers.tasks.targets.target import Suspect

_COLUMNS = ("file", "line", "label", "suggested", "score", "input")
_LONGEST_CELL = 32_000  # Excel's limit is a little higher
_MOST_SHOWN = 30


def write_suspects(folder: RunFolder, train_name: str, found: Iterable[tuple[Origin, Suspect]]) -> None:
    """Write the suspects, the most doubtful first, each with its example's file and line."""
    ranked = [
        (origin.file or Path(train_name).name, origin.line, each._replace(input=_shortened(each.input)))
        for origin, each in sorted(found, key=lambda each: -each[1].score)
    ]
    if folder.review.exists() and "median_right_score" in (review := read_json(folder.review)):
        review["suspects"] = {
            "count": len(ranked),
            "model_errors": likely_model_errors([each for *_, each in ranked], review["median_right_score"]),
            "first": [{"file": file, "line": line, **each._asdict()} for file, line, each in ranked[:_MOST_SHOWN]],
        }
        files.replace_file(folder.review, files.json_lines([review]))
    rows = ((file, line, each.label, each.suggested, f"{each.score:.6f}", each.input) for file, line, each in ranked)
    with (
        files.replacing_file(folder.suspects) as partial,
        partial.open("w", encoding=spreadsheets.ENCODING, errors="backslashreplace", newline="") as file,
    ):
        spreadsheets.write_rows(file, [_COLUMNS, *rows])


def likely_model_errors(suspects: Sequence[Suspect], median_right_score: float) -> int:
    """Return about how many of the suspects, at least, have a right label and a wrong answer.

    Where only the label is wrong, the answer is as sure as other right answers, so half of those reach their median.
    """
    scores = (each.score if each.suggested_score is None else each.suggested_score for each in suspects)
    return max(0, len(suspects) - 2 * sum(score >= median_right_score for score in scores))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
