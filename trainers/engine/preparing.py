"""All that other models contribute before an experiment's own is trained."""

from dataclasses import replace
from typing import Any, cast

from trainers.backends.protocol import Workers
from trainers.engine.cross_validation import CrossValidation
from trainers.engine.distillation import taught
from trainers.engine.experiment import Experiment
from trainers.engine.growing import can_complete, with_earlier_types


def needs_preparing(experiment: Experiment) -> bool:
    splits = experiment.splits
    learns_from_others = splits.unlabelled or experiment.teacher or can_complete(experiment)
    return bool(splits.folds or learns_from_others or _lacks_calibration(experiment))


def prepared(experiment: Experiment, validation: CrossValidation, workers: Workers) -> Experiment:
    if experiment.teacher:
        return taught(experiment, validation.store, workers)
    if can_complete(experiment):
        experiment = with_earlier_types(experiment, validation.store)
    if _lacks_calibration(experiment):
        experiment = _calibrated_as_earlier(experiment)
        experiment = validation.calibrated_without_dev(experiment) if experiment.smooths_labels else experiment
    return validation.prepared(experiment)


def _lacks_calibration(experiment: Experiment) -> bool:
    """Whether nothing is held out to calibrate on, where a temperature of 1 is known to be wrong."""
    if experiment.splits.holds_out or experiment.splits.by_row or not experiment.architecture.head.pools:
        return False
    return experiment.smooths_labels or experiment.start.earlier is not None


def _calibrated_as_earlier(experiment: Experiment) -> Experiment:
    """A head that goes on from an earlier one keeps its temperature and its thresholds."""
    earlier, (task, head) = experiment.start.earlier, experiment.calibration
    if earlier is None or not experiment.start.keeps_head(task.labels, head.kind):
        return experiment
    fitted: dict[str, Any] = earlier.architecture.head.calibration()
    if thresholds := earlier.task.to_json().get("thresholds"):
        task = replace(cast(Any, task), thresholds=thresholds)
    return replace(experiment, task=task, architecture=replace(experiment.architecture, head=replace(head, **fitted)))
