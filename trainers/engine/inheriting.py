"""What a head keeps of an earlier run's, label by label."""

from collections.abc import Sequence

import numpy as np

from trainers.data.report import listed
from trainers.engine import log
from trainers.models.heads.head import HEAD_PREFIXES, NEW
from trainers.runs.saved_model import SavedModel
from trainers.tasks.task import Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError

_MOST_NAMED = 10


def inherited_head(earlier: SavedModel, labels: Sequence[str], new: Arrays) -> dict[str, Array]:
    """The head's `new` weights, with the earlier run's in place of those of the labels that stay."""
    sources = np.array(earlier.architecture.head.logits_for(earlier.task.labels, labels))
    kept, weights = np.flatnonzero(sources != NEW), {}
    # A step that a converted model's scheme forbids, as from B to O, may be one that BIO needs.
    prefixes = "head." if getattr(earlier.architecture.head, "tags", None) else HEAD_PREFIXES
    for name in filter(new.__contains__, earlier.weights):
        if name.startswith(HEAD_PREFIXES):
            weights[name], axes = new[name].copy(), 2 if name == "crf.transitions" else 1
            if name.startswith(prefixes):
                weights[name][np.ix_(*[kept] * axes)] = earlier.weights[name][np.ix_(*[sources[kept]] * axes)]
    return weights


def check_labels_stay(earlier: Task, task: Task) -> None:
    """A classifier that shares no class with the earlier one is for another job, and takes only its encoder."""
    lost = sorted(set(earlier.labels) - set(task.labels))
    if lost and earlier.name == task.name and (task.name == "ner" or len(lost) < len(earlier.labels)):
        keep = "Give --partial" if task.name == "ner" else "Add examples of them to --train"
        raise InputError(
            f"Train lacks labels of --init-from, so the model would lose them: {listed(lost, _MOST_NAMED)}. "
            f"{keep} to keep them, or give --drop-labels."
        )


def say_what_changes(earlier: Task, task: Task, keeps_head: bool) -> None:
    if not keeps_head:
        log.info("The head starts anew, since that of --init-from is of another kind, or has none of these labels.")
    elif new := sorted(set(task.labels) - set(earlier.labels)):
        log.info(
            f"The head keeps its weights for the labels of --init-from that stay. New: {listed(new, _MOST_NAMED)}."
        )
