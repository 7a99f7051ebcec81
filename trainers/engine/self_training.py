"""Learning from unlabelled texts, through a first model's surest answers for them."""

from collections import defaultdict
from dataclasses import replace

from trainers.engine.experiment import Experiment
from trainers.tasks.task import Encoded
from trainers.utils.arrays import Array
from trainers.utils.sampling import evenly

_SUREST = 0.6  # of the texts that get each answer
_FOR_EACH_LABELLED, _FEWEST = 4, 500  # bound the time that it takes


def pseudo_labelled(experiment: Experiment, logits: Array) -> Experiment:
    """With more to train on. `logits` are those of the unlabelled texts."""
    task, head = experiment.task, experiment.architecture.head
    by_label = defaultdict(list)
    for example, each in zip(experiment.splits.unlabelled, logits, strict=True):
        answer = task.answer(Encoded([]), [head.decode(each, {}, {})])
        label = answer["label"] if "label" in answer else tuple(sorted(answer["labels"]))
        by_label[label].append((task.confidence(answer) or 0, replace(example, label=label)))
    # Label by label, or the easy classes would crowd out the others.
    ranked = [
        ((rank + 0.5) / len(scored), example)
        for scored in by_label.values()
        for rank, (_, example) in enumerate(sorted(scored, key=lambda each: -each[0]))
    ]
    surest = [example for rank, example in sorted(ranked, key=lambda each: each[0]) if rank <= _SUREST]
    most = max(_FEWEST, _FOR_EACH_LABELLED * len(experiment.encoded["train"]))
    return replace(experiment, extra=[*experiment.extra, *task.encode(evenly(surest, most))])
