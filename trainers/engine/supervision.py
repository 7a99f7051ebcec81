"""What a model learns from. The gold labels come first, and each source of supervision adds to them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, cast

from trainers.backends.placement import Placement, reference_framework
from trainers.backends.protocol import Workers
from trainers.config.training import SwapRates
from trainers.data.examples import NerExample
from trainers.engine import log
from trainers.engine.augmentation import labelled_copies
from trainers.engine.held_out import Store, pack, unpack
from trainers.engine.model import Model
from trainers.runs.saved_model import SavedModel
from trainers.tasks.prediction import predict_in_chunks
from trainers.tasks.targets.entities import Entities, entities_as_array
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Arrays

_EARLIER_MODEL = "the earlier model"  # in the store


@dataclass(frozen=True)
class TrainingSet:
    task: Task
    gold: Sample  # as the files give it
    labelled: Sample  # with what has been added
    unlabelled: Sequence[Any] = ()
    soft_rows: Sequence[Arrays] = ()  # rows with soft labels; if there are any, they stand for `labelled`

    def rows(self) -> Sequence[Arrays]:
        return self.soft_rows or self.task.labelled_rows(self.labelled)

    def with_examples(self, examples: Sequence[Any]) -> "TrainingSet":
        return replace(self, labelled=self.labelled.followed_by(self.task.sample(examples))) if examples else self


class Supervision(ABC):
    """A source of labels. It is applied anew for each fold, so it never sees what the fold holds out."""

    @abstractmethod
    def apply(self, data: TrainingSet, store: Store, workers: Workers) -> TrainingSet:
        """Return the data with this source's part. What is slow to compute belongs in the `store`."""

    @property
    def added_examples(self) -> int:
        """How many examples it adds, whatever the data is."""
        return 0

    @property
    def uses_unlabelled(self) -> bool:
        return False

    @property
    def embedded_texts(self) -> Sequence[Any]:
        """The examples that it passes through the model's own encoder, once for the whole run."""
        return ()

    @property
    def temperature(self) -> float:
        """How much it flattens the classes' probabilities, which the model's head must undo."""
        return 1.0

    def seconds_per_example(self, examples: Sequence[Any]) -> float:
        """Return how long it takes to label an example like these, if it asks a model."""
        return 0.0

    def fingerprints(self) -> dict[str, str]:
        """Return hashes of what a resumed run must find unchanged."""
        return {}

    def review(self, train: Sample) -> dict[str, Any]:
        """Return entries for review.json, which the report shows."""
        return {}


@dataclass(frozen=True)
class ExtraExamples(Supervision):
    """Examples that are trained on and never scored, such as the labels' names, or pseudo-labelled texts."""

    examples: Sequence[Any]

    def apply(self, data: TrainingSet, store: Store, workers: Workers) -> TrainingSet:
        return data.with_examples(self.examples)

    @property
    def added_examples(self) -> int:
        return len(self.examples)


@dataclass(frozen=True)
class RuleLabels(Supervision):
    """Texts with what rules find in them, as partial labels. The gold examples teach what is no entity."""

    examples: Sequence[NerExample]

    def apply(self, data: TrainingSet, store: Store, workers: Workers) -> TrainingSet:
        # One more gold example goes with each text, or the many would drown the few.
        return data.with_examples([*self.examples, *islice(cycle(data.gold.examples), len(self.examples))])

    @property
    def added_examples(self) -> int:
        return 2 * len(self.examples)

    @property
    def uses_unlabelled(self) -> bool:
        return True


@dataclass(frozen=True)
class Augmentation(Supervision):
    """Altered copies of the gold examples, which keep their labels."""

    copies: int
    seed: int
    rates: SwapRates = SwapRates()
    only_with: Collection[str] | None = None  # if given, only examples with one of these labels are copied

    def apply(self, data: TrainingSet, store: Store, workers: Workers) -> TrainingSet:
        wanted = self.only_with
        examples = [each for each in data.gold.examples if wanted is None or any(x in wanted for x in each.labels)]
        return data.with_examples(labelled_copies(data.task.featurizer, examples, self.copies, self.seed, self.rates))


@dataclass(frozen=True)
class EarlierEntities(Supervision):
    """With `--partial`, an earlier model marks the types that a file leaves open. Otherwise they would fade."""

    model_folder: Path
    types: Sequence[str]  # the earlier model's
    placement: Placement

    def apply(self, data: TrainingSet, store: Store, workers: Workers) -> TrainingSet:
        examples = data.labelled.examples
        if _EARLIER_MODEL not in store:
            log.info("The model of --init-from marks the types that the training files leave open.")
            earlier = SavedModel.load(self.model_folder)
            can_run_there = reference_framework(earlier.architecture, self.placement.backend) == self.placement.backend
            model = Model.open(earlier, self.placement.backend, self.placement.device if can_run_there else "cpu")
            answers = predict_in_chunks(model.task, model.task.encode(examples), model.outputs)
            store[_EARLIER_MODEL] = pack([[{"entities": entities_as_array(each, self.types)}] for each in answers])
        target = cast(Entities, data.task.targets[0])
        completed = [
            target.with_more_types(example, found["entities"], self.types)
            for example, (found,) in zip(examples, unpack(store[_EARLIER_MODEL]), strict=True)
        ]
        return replace(data, labelled=data.labelled._replace(examples=completed))
