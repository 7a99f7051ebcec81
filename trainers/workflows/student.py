"""Compares a student's export with its teacher's: score, agreement, size and speed."""

import time
from pathlib import Path
from typing import Any

from trainers.engine.distillation import Distillation
from trainers.engine.pipeline import Experiment
from trainers.inference.exported import ExportedModel
from trainers.inference.exports import VARIANTS
from trainers.onnx.files import size_on_disk
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import MANIFEST, read_json
from trainers.storage import files
from trainers.tasks.costs import with_costs
from trainers.tasks.scoring import f1_of_sets, predict_outcomes, score_of
from trainers.utils.console import show
from trainers.utils.sequences import evenly

_MOST_OF_TRAIN = 1000


def compare_with_teacher(experiment: Experiment, folder: RunFolder) -> None:
    """If the run has a teacher, add the comparison to its review. It is on test, or dev, or else some of train."""
    teacher_model = next((each.teacher for each in experiment.supervision if isinstance(each, Distillation)), None)
    if teacher_model is None or not folder.review.exists() or "teacher" in (review := read_json(folder.review)):
        return
    split = next(name for name in ("test", "dev", "train") if name in experiment.splits.by_name)
    examples = experiment.splits.by_name[split].examples
    examples = evenly(examples, _MOST_OF_TRAIN) if split == "train" else examples
    variant = teacher_model.variant
    variant = variant if variant in read_json(folder.export / MANIFEST)["variants"] else "fp32"
    (theirs, teacher), (ours, student) = (
        _measured(export, variant, examples) for export in (teacher_model.export, folder.export)
    )
    compared = {
        "split": split,
        "variant": variant,
        "metric": experiment.task.metric,
        "agreement": f1_of_sets(ours, theirs),
    }
    compared |= {"teacher": teacher, "student": student}
    files.replace_file(folder.review, files.json_lines([{**review, "teacher": compared}]))
    size, speed = (student[name] / teacher[name] for name in ("bytes", "per_second"))
    show(
        f"against the teacher, on {split} in {variant}: {experiment.task.metric} {student['score']:.4f} to its "
        f"{teacher['score']:.4f}, agreement {compared['agreement']:.4f}, {size:.0%} of its size, "
        f"{speed:.1f} times its speed"
    )


def _measured(export: Path, variant: str, examples: Any) -> tuple[list[set[Any]], dict[str, float]]:
    """Return what the export finds, without abstaining, costs or rules, and its figures."""
    model = ExportedModel.open(export, variant)
    task, started = with_costs(model.task, {}).with_rules(None), time.perf_counter()
    outcomes = predict_outcomes(task, task.sample(examples), model.outputs)
    figures = {
        "per_second": len(examples) / (time.perf_counter() - started),
        "score": score_of(task, outcomes),
        "bytes": size_on_disk(export / VARIANTS[variant]),
    }
    return [set(outcome.found) for outcome in outcomes], figures
