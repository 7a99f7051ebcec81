"""Asks a run's export which words or columns led to its most confident mistakes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainers.tasks.prediction import predict
from trainers.tasks.registry import reader_of

# The time of an explanation grows with the size of its input, and a report must be quick.
_MOST_MISTAKES, _MOST_CHARACTERS, _LONGEST_TEXT = 5, 1000, 400
_MOST_PARTS = 6


def with_explanations(mistakes: Sequence[dict[str, Any]], export: Path) -> list[dict[str, Any]]:
    """Return the mistakes, the first few with `why`: a label that was given or missed, and the `parts` behind it.

    A mistake may be a fold's. If the export does not repeat it, nothing can explain it, and it gets the export's
    labels as `now` instead.
    """
    from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import

    model, result, sizes = ExportedModel.open(export), list(mistakes), list[int]()
    task = model.task
    for at, mistake in enumerate(mistakes):
        if len(sizes) == _MOST_MISTAKES or sum(sizes) > _MOST_CHARACTERS:
            break
        if len(mistake["text"]) > _LONGEST_TEXT and not task.columns.is_table:
            continue
        example = reader_of(task).example_class.from_json(mistake["example"])
        (answer,) = predict(task, task.encode([example]), model.outputs)
        now = [label for (label,) in task.targets[0].found(answer)]
        found, gold = ([label for (label,) in mistake[side]] for side in ("found", "gold"))
        differing = [each for each in (*found, *gold) if (each in found) != (each in gold) and each in task.labels]
        if not differing:  # it missed only labels that the model lacks
            continue
        label = differing[0]
        if (label in now) == (label in found):
            parts = model.explanation(example, answer | {"labels": [label]})[:_MOST_PARTS]
            result[at] = mistake | {"why": {"label": label, "parts": parts}}
            sizes.append(len(mistake["text"]))
        else:
            result[at] = mistake | {"now": now}
    return result
