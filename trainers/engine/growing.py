"""`--partial` with `--init-from`: the earlier model marks the types that a file leaves open, or they would fade."""

from dataclasses import replace
from typing import cast

from trainers.backends.placement import Placement, open_backend, reference_framework
from trainers.config.data import DataConfig
from trainers.config.run import RunConfig
from trainers.engine import log
from trainers.engine.cross_validation import Store
from trainers.engine.evaluation import framework_outputs
from trainers.engine.experiment import Experiment
from trainers.engine.held_out import HeldOut
from trainers.engine.starting import Start, earlier_model
from trainers.tasks.entities import EntityTask
from trainers.tasks.running import answers_of
from trainers.tasks.teaching import completed, entities_as_array

_ANSWERS = "the earlier model"


def grown_task(config: RunConfig, start: Start) -> EntityTask | None:
    """That of the earlier model, if the new one is to keep its types."""
    if getattr(config, "partial", False) and start.earlier and start.earlier.task.name == EntityTask.name:
        return cast(EntityTask, start.earlier.task)
    return None


def can_complete(experiment: Experiment) -> bool:
    grown, train = grown_task(experiment.config, experiment.start), experiment.splits.train.examples
    return grown is not None and any(set(grown.labels) - set(example.types) for example in train)


def with_earlier_types(experiment: Experiment, store: Store) -> Experiment:
    """The earlier model is asked only if the `store` lacks its answers."""
    assert experiment.start.earlier
    labels, examples = experiment.start.earlier.task.labels, experiment.splits.train.examples
    if _ANSWERS not in store:
        log.info("The model of --init-from marks the types that the training files leave open.")
        # Read anew, since --layers may have cut the one that the experiment starts from.
        earlier = earlier_model(cast(DataConfig, experiment.config))
        assert earlier
        placement = experiment.placement()
        framework = reference_framework(earlier.architecture, placement.backend)
        backend = open_backend(
            placement if framework == placement.backend else Placement(framework, "cpu"), earlier.architecture
        )
        backend.load_weights(earlier.weights)
        answers = answers_of(
            earlier.task, earlier.task.encode(examples), framework_outputs(earlier.architecture, backend)
        )
        store[_ANSWERS] = HeldOut([[{"entities": entities_as_array(each, labels)}] for each in answers]).packed()
    found = (rows[0]["entities"] for rows in HeldOut.unpacked(store[_ANSWERS]).outputs)
    encoded = experiment.task.encode(
        [completed(*pair, labels, experiment.task) for pair in zip(examples, found, strict=True)]
    )
    return replace(experiment, encoded={**experiment.encoded, "train": encoded})
