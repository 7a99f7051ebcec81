"""All that other models contribute before an experiment's own is trained."""

from trainers.backends.protocol import Workers
from trainers.engine.cross_validation import CrossValidation
from trainers.engine.distillation import taught
from trainers.engine.experiment import Experiment
from trainers.engine.growing import can_complete, with_earlier_types


def needs_preparing(experiment: Experiment) -> bool:
    splits = experiment.splits
    return bool(splits.folds or splits.unlabelled or experiment.teacher or can_complete(experiment)) or _stays_smoothed(
        experiment
    )


def prepared(experiment: Experiment, validation: CrossValidation, workers: Workers) -> Experiment:
    if experiment.teacher:
        return taught(experiment, validation.store, workers)
    if can_complete(experiment):
        experiment = with_earlier_types(experiment, validation.store)
    if _stays_smoothed(experiment):
        return validation.calibrated_without_dev(experiment)
    return validation.prepared(experiment)


def _stays_smoothed(experiment: Experiment) -> bool:
    """Whether nothing that is held out would take the label smoothing out of the probabilities."""
    is_held_out = experiment.splits.has_held_out_dev or experiment.splits.folds
    return experiment.smooths_labels and experiment.architecture.head.pools and not is_held_out
