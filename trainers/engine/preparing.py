"""All that other models contribute before an experiment's own is trained."""

from trainers.engine.cross_validation import CrossValidation
from trainers.engine.distillation import taught
from trainers.engine.experiment import Experiment
from trainers.engine.growing import can_complete, with_earlier_types


def needs_preparing(experiment: Experiment) -> bool:
    splits = experiment.splits
    return bool(splits.folds or splits.unlabelled or experiment.teacher or can_complete(experiment))


def prepared(experiment: Experiment, validation: CrossValidation) -> Experiment:
    if experiment.teacher:
        return taught(experiment, validation.store)
    if can_complete(experiment):
        experiment = with_earlier_types(experiment, validation.store)
    return validation.prepared(experiment)
