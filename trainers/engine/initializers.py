"""Where a model's first weights come from, if not from the seed: a pretrained encoder, an earlier run, or the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from trainers.engine import log
from trainers.engine.model import Model
from trainers.models.architecture import Architecture
from trainers.models.heads.head import HEAD_PREFIXES, NEW, Head
from trainers.models.heads.pooled import PooledHead, SigmoidHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained.loader import Pretrained
from trainers.models.weights import fit_weights
from trainers.runs.saved_model import SavedModel
from trainers.tasks.prediction import run_rows
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.target import Target
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError
from trainers.utils.sequences import evenly

_POOLER = ("pooler.weight", "pooler.bias")  # BERT's, which a model may lack
_MOST_ROWS = 500


class Initializer:
    """Replaces some of the weights that were drawn from the seed. Of several, the later one wins."""

    def stored_weights(self, task: Task, architecture: Architecture, drawn: Arrays) -> Arrays:
        """Return weights that are read from files. A resumed run must find them unchanged."""
        return {}

    def fitted_weights(self, model: Model, train: Sample) -> Arrays:
        """Return weights that follow from the training data. The model has all the stored weights by now."""
        return {}


@dataclass(frozen=True)
class PretrainedWeights(Initializer):
    pretrained: Pretrained

    def stored_weights(self, task: Task, architecture: Architecture, drawn: Arrays) -> Arrays:
        return _completed(self.pretrained.read_weights(), self.pretrained, drawn)


@dataclass(frozen=True)
class LabelFrequencies(Initializer):
    """Starts each label's bias at its log-odds. From 0, epochs would go to learning that most labels are rare."""

    examples: Sequence[Any]

    def fitted_weights(self, model: Model, train: Sample) -> Arrays:
        head, target = cast(SigmoidHead, model.architecture.head), cast(Classes, model.task.targets[0])
        return head.from_label_counts(target.has_label(self.examples))


@dataclass(frozen=True)
class ClassMeans(Initializer):
    """Starts a cosine head at the mean vector of each class, so that it is good before the first step."""

    more_examples: Sequence[Any] = ()

    def fitted_weights(self, model: Model, train: Sample) -> Arrays:
        head, target = cast(PooledHead, model.architecture.head), cast(Classes, model.task.targets[0])
        examples, encoded = train.followed_by(model.task.sample(self.more_examples))
        return head.from_class_means(model.mean_vectors(encoded), target.has_label(examples))


class TypeMeans(Initializer):
    """Starts a tagging head from the mean vector of each entity type, so that early steps do not upset the encoder."""

    def fitted_weights(self, model: Model, train: Sample) -> Arrays:
        def of_units(row: Arrays, outputs: Arrays) -> Arrays:
            places = np.flatnonzero(row["unit_mask"])
            return {"vectors": outputs["vectors"][places], "tags": row["gold_tags"][places]}

        rows = evenly(model.task.labelled_rows(train), _MOST_ROWS)
        found = [
            each
            for _, each in run_rows(model.task, rows, lambda batch: {"vectors": model.backend.vectors(batch)}, of_units)
        ]
        vectors, tags = (np.concatenate([each[name] for each in found]) for name in ("vectors", "tags"))
        return cast(TaggingHead, model.architecture.head).from_type_means(vectors, tags)


class KeptHead(NamedTuple):
    """A head that goes on from one of an earlier run."""

    head: Head
    target: Target
    earlier_head: Head
    earlier_target: Target


@dataclass(frozen=True)
class EarlierRun(Initializer):
    """Takes the encoder of `--init-from`, and of its heads the weights of each label that stays."""

    earlier: SavedModel
    pretrained: Pretrained | None = None  # what `--model` names, which must be the same encoder

    def kept_heads(self, task: Task, architecture: Architecture) -> Iterator[KeptHead]:
        """Yield each head for which the earlier run has a like one, with at least one of the same labels."""
        earlier = list(zip(self.earlier.architecture.heads, self.earlier.task.targets, strict=True))
        for head, target in zip(architecture.heads, task.targets, strict=True):
            for earlier_head, earlier_target in earlier:
                if head.is_like(earlier_head) and not set(target.labels).isdisjoint(earlier_target.labels):
                    yield KeptHead(head, target, earlier_head, earlier_target)

    def stored_weights(self, task: Task, architecture: Architecture, drawn: Arrays) -> Arrays:
        self._check_same_encoder(task, {**drawn, **(self.pretrained.read_weights() if self.pretrained else {})})
        stored = {name: value for name, value in self.earlier.weights.items() if not name.startswith(HEAD_PREFIXES)}
        for kept in self.kept_heads(task, architecture):
            self._check_same_width(kept, drawn)
            if set(kept.target.labels) == set(kept.earlier_target.labels):
                stored |= self._inherited(kept, drawn)
        return _completed(stored, self.pretrained, drawn)

    def fitted_weights(self, model: Model, train: Sample) -> Arrays:
        """New labels keep what other initializers have given them."""
        weights: dict[str, Array] = {}
        for kept in self.kept_heads(model.task, model.architecture):
            weights |= self._inherited(kept, model.head_weights)
        return weights

    def _inherited(self, kept: KeptHead, new: Arrays) -> Arrays:
        """Return the head's `new` weights, with the earlier run's in place of those of the labels that stay."""
        sources = np.array(kept.earlier_head.logits_for(kept.earlier_target.labels, kept.target.labels))
        places, weights = np.flatnonzero(sources != NEW), {}
        for name, earlier_name in kept.head.weights_to_inherit(kept.earlier_head).items():
            weights[name] = new[name].copy()
            if earlier_name is not None:
                axes = 2 if name == "crf.transitions" else 1
                earlier = self.earlier.weights[earlier_name][np.ix_(*[sources[places]] * axes)]
                weights[name][np.ix_(*[places] * axes)] = earlier
        return weights

    def _check_same_encoder(self, task: Task, needed: Arrays) -> None:
        def body(weights: Arrays) -> Arrays:
            return {name: value for name, value in weights.items() if name.startswith(("encoder.", "hidden."))}

        try:
            fit_weights(body(self.earlier.weights), {name: value.shape for name, value in body(needed).items()})
        except InputError as error:
            raise InputError(f"--init-from names a run of another model. {error}") from None
        if task.featurizer.vocabulary() != self.earlier.task.featurizer.vocabulary():
            raise InputError("--model has another vocabulary than the run of --init-from. Leave out --model.")

    def _check_same_width(self, kept: KeptHead, drawn: Arrays) -> None:
        then = self.earlier.weights[f"{kept.earlier_head.name}.weight"].shape[1]
        now = drawn[f"{kept.head.name}.weight"].shape[1]
        if then != now:
            raise InputError(
                f"The head of --init-from reads vectors of {then} numbers, not of {now}. Leave out --pool."
            )


def _completed(stored: Arrays, pretrained: Pretrained | None, drawn: Arrays) -> Arrays:
    """Add the layers after a sentence encoder's pooling, and leave out the weights that the model has no use for."""
    lacking = {name for name in drawn if name.startswith("pooler.")} - {*stored, *_POOLER}
    if pretrained and lacking:
        weights = pretrained.read_module_weights()
        try:
            stored = {**stored, **fit_weights(weights, {name: drawn[name].shape for name in lacking})}
        except InputError as error:
            raise InputError(f"The modules of --model do not match their own configuration. {error}") from None
    if "pooler.weight" in drawn and "pooler.weight" not in stored:
        log.warning("There is no pretrained pooler for --pool pooler to use, so it starts from new weights.")
    return {name: value for name, value in stored.items() if name in drawn or name.startswith("encoder.")}
