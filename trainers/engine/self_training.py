"""Learning from unlabelled inputs through a first model's surest answers, if that gains on held-out examples."""

from dataclasses import replace
from typing import cast

import numpy as np

from trainers.data.column import Column
from trainers.engine import log
from trainers.engine.held_out import HeldOut, Outputs, mean_over_rows
from trainers.engine.pipeline import (
    Context,
    Experiment,
    Trial,
    TrialResult,
    cross_validate,
    dev_outputs,
    folds_of,
    out_of_fold,
    run_trial,
)
from trainers.engine.supervision import ExtraExamples
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.scoring import score_of
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Sample
from trainers.utils.arrays import ranks_within
from trainers.utils.sequences import evenly

_SUREST = 0.6  # of the inputs that get each answer
_FOR_EACH_LABELLED, _FEWEST = 4, 500  # bound the time that it takes


def self_train(experiment: Experiment, context: Context) -> tuple[Experiment, HeldOut | None]:
    """Validate with and without pseudo-labels, and keep them if they gain.

    Each second model learns from its own first model's answers alone, so it has seen no held-out label either.
    """
    train, has_dev = experiment.samples["train"], experiment.splits.has_held_out_dev
    pool = experiment.task.sample(experiment.splits.unlabelled)
    trials = [Trial("a trial", train, experiment.samples["dev"])] if has_dev else folds_of(experiment)
    first, second = [], []
    for trial in trials:
        outputs, diagnostics = run_trial(experiment, trial._replace(unlabelled=pool), context)
        count = len(trial.held_out.examples)
        first.append(TrialResult(outputs[:count], diagnostics))
        on_pool = outputs[count:]
        with_pool = _with_pseudo_labels(experiment, trial.train, on_pool)
        second.append(run_trial(with_pool, trial._replace(name=f"{trial.name}, self-trained"), context))

    without, self_trained = (
        dev_outputs(experiment, results[0].outputs) if has_dev else out_of_fold(experiment, results)
        for results in (first, second)
    )
    before, after = (score_of(experiment.task, each.outcomes(experiment.spec)) for each in (without, self_trained))
    verdict, where = "is used" if after > before else "is not used", "dev" if has_dev else "the folds"
    log.info(f"Self-training {verdict}: on {where} it takes {experiment.task.metric} from {before:.4f} to {after:.4f}.")

    if has_dev:  # any folds go without the pseudo-labels, whose first model has seen every fold
        _, on_folds = cross_validate(experiment, context)
    else:
        on_folds = self_trained if after > before else without
    if after <= before:
        return experiment, on_folds
    if not has_dev:  # as in each fold, the first model has all the labels that the second has
        on_all = Trial("a teacher on all of train", train, Sample([], []), pool)
        on_pool = run_trial(experiment, on_all, context).outputs
    return _with_pseudo_labels(experiment, train, on_pool), on_folds


def most_pseudo_labels(labelled: int) -> int:
    return max(_FEWEST, _FOR_EACH_LABELLED * labelled)


def _with_pseudo_labels(experiment: Experiment, train: Sample, on_pool: Outputs) -> Experiment:
    target, pool = cast(Classes, experiment.task.targets[0]), experiment.splits.unlabelled
    answers = (experiment.spec.answer(Encoded([]), [{"logits": each}]) for each in mean_over_rows(on_pool, "logits"))
    found, confidences = zip(*((target.label_in(each), target.confidence(each)) for each in answers), strict=True)
    labels = Column.of(found)
    ranks = ranks_within(labels.codes, np.array(confidences))  # or the easy classes would crowd out the others
    surest = [at for at in np.lexsort((labels.codes, ranks)) if ranks[at] <= _SUREST]
    chosen = [replace(pool[at], label=labels[at]) for at in evenly(surest, most_pseudo_labels(len(train.examples)))]
    return replace(experiment, supervision=[*experiment.supervision, ExtraExamples(chosen)])
