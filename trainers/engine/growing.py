"""`--partial` with `--init-from`: the earlier model marks the types that a file leaves open, or they would fade."""

from dataclasses import replace

from trainers.backends.placement import open_backend
from trainers.engine import log
from trainers.engine.cross_validation import Store
from trainers.engine.evaluation import framework_outputs
from trainers.engine.experiment import Experiment
from trainers.engine.held_out import HeldOut
from trainers.tasks.running import answers_of
from trainers.tasks.teaching import completed, entities_as_array

_ANSWERS = "the earlier model"


def can_complete(experiment: Experiment) -> bool:
    earlier = experiment.start.earlier
    if not getattr(experiment.config, "partial", False) or earlier is None or earlier.task.name != experiment.task.name:
        return False
    return any(set(earlier.task.labels) - set(example.types) for example in experiment.splits.train.examples)


def with_earlier_types(experiment: Experiment, store: Store) -> Experiment:
    """The earlier model is asked only if the `store` lacks its answers."""
    earlier, examples = experiment.start.earlier, experiment.splits.train.examples
    assert earlier
    labels = earlier.task.labels
    if _ANSWERS not in store:
        log.info("The model of --init-from marks the types that the training files leave open.")
        backend = open_backend(experiment.placement(), earlier.architecture)
        backend.load_weights(earlier.weights)
        answers = answers_of(
            earlier.task, earlier.task.encode(examples), framework_outputs(earlier.architecture, backend)
        )
        store[_ANSWERS] = HeldOut([[{"entities": entities_as_array(each, labels)}] for each in answers]).packed()
    found = (rows[0]["entities"] for rows in HeldOut.unpacked(store[_ANSWERS]).outputs)
    encoded = experiment.task.encode([completed(*pair, labels) for pair in zip(examples, found, strict=True)])
    return replace(experiment, encoded={**experiment.encoded, "train": encoded})
