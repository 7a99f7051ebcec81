"""Learning from the classes' names and a pool of unlabelled texts, by the vectors of the pretrained encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from trainers.backends.protocol import Workers
from trainers.data.examples import Origin, TextExample
from trainers.data.provenance import LABELLED_BY_MODEL
from trainers.engine import log
from trainers.engine.held_out import Store
from trainers.engine.initializers import Initializer
from trainers.engine.model import Model
from trainers.engine.prototypes import Labelled, Prototypes, fit_prototypes
from trainers.engine.supervision import Supervision, TrainingSet
from trainers.models.heads.pooled import SoftmaxHead
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Sample
from trainers.utils.arrays import Array, Arrays, ranks_within, unit_length

_PSEUDO_LABELS = "the pool's labels"  # in the store
_MOST_PSEUDO_LABELS = 2000
_SUREST = 0.7  # of the texts that get each label
_TYPICAL_TEXTS, _LONGEST_TEXT = 3, 300
_PSEUDO_LABELLED = Origin(kept={LABELLED_BY_MODEL: "the prototypes"})


@dataclass(frozen=True)
class PoolPrototypes(Supervision, Initializer):
    """Fits a prototype for each class. The head starts at them, and their surest answers join the training set."""

    target: Classes
    names: Sequence[TextExample]  # texts that stand for the classes
    labelled: Sequence[TextExample]  # all that a fold or the model itself may learn from
    pool: Sequence[TextExample]
    open_encoder: Callable[[], Model]
    _fitted: dict[Sequence[TextExample], Prototypes] = field(default_factory=dict, init=False)  # by the gold examples

    @property
    def uses_unlabelled(self) -> bool:
        return True

    @property
    def added_examples(self) -> int:
        return min(int(_SUREST * len(self.pool)), _MOST_PSEUDO_LABELS)

    @property
    def embedded_texts(self) -> Sequence[TextExample]:
        return [*self.names, *self.labelled, *self.pool]

    def fitted_weights(self, model: Model, train: Sample) -> Arrays:
        prototypes = self._prototypes(train)
        return cast(SoftmaxHead, model.architecture.head).with_weights(prototypes.weight, prototypes.bias)

    def apply(self, data: TrainingSet, store: Store, workers: Workers) -> TrainingSet:
        if not self.added_examples:
            return data
        if workers.all_reduce_number(_PSEUDO_LABELS not in store):  # if one worker lacks them, all must take part
            places, labels = workers.broadcast(self._surest(data.gold)).astype(np.int64)
            store[_PSEUDO_LABELS] = {"places": places, "labels": labels}
        chosen = zip(store[_PSEUDO_LABELS]["places"], store[_PSEUDO_LABELS]["labels"], strict=True)
        return data.with_examples(
            [replace(self.pool[at], label=self.target.labels[label], origin=_PSEUDO_LABELLED) for at, label in chosen]
        )

    def review(self, train: Sample) -> dict[str, Any]:
        """Return each class's share of the pool, and its surest texts."""
        if not self.pool:
            return {}
        probabilities = self._probabilities(train)
        answers, classes = probabilities.argmax(axis=1), []
        for index, label in enumerate(self.target.labels):
            own = np.flatnonzero(answers == index)
            surest = own[np.argsort(-probabilities[own, index], kind="stable")[:_TYPICAL_TEXTS]]
            texts = [self.pool[at].text[: _LONGEST_TEXT + 1] for at in surest]
            classes.append({"label": label, "share": len(own) / len(answers), "texts": texts})
        return {"pool": {"texts": len(answers), "classes": sorted(classes, key=lambda each: -each["share"])}}

    def _surest(self, train: Sample) -> Array:
        """Return the places in the pool of the texts to train on, and their labels."""
        probabilities = self._probabilities(train)
        labels = probabilities.argmax(axis=1)
        ranks = ranks_within(labels, probabilities.max(axis=1))  # or the easy classes would crowd out the others
        surest = ranks.argsort(kind="stable")[: int(_SUREST * len(ranks))]
        places = surest[np.linspace(0, len(surest) - 1, self.added_examples).astype(np.int64)]
        return np.stack([places, labels[places]])

    def _probabilities(self, train: Sample) -> Array:
        return self._prototypes(train).probabilities(self._vectors_of(self.pool))

    def _prototypes(self, train: Sample) -> Prototypes:
        known = set(self.labelled)  # without labels, train has only the names
        gold = tuple(each for each in train.examples if each in known)
        if gold not in self._fitted:
            names, labelled = self._labelled(self.names), self._labelled(gold)
            self._fitted[gold] = fit_prototypes(names, labelled, self._vectors_of(self.pool))
        return self._fitted[gold]

    def _labelled(self, examples: Sequence[TextExample]) -> Labelled:
        return Labelled(self._vectors_of(examples), self.target.has_label(examples))

    def _vectors_of(self, examples: Sequence[TextExample]) -> Array:
        places, vectors = self._embedded
        return vectors[[places[each.text] for each in examples]]

    @cached_property
    def _embedded(self) -> tuple[dict[str, int], Array]:
        """The place of each text, and the vectors. The encoder has seen no label, so all folds share them."""
        texts = list(dict.fromkeys(each.text for each in self.embedded_texts))
        log.info(f"Embedding {len(texts):,} texts.")
        model = self.open_encoder()
        vectors = model.mean_vectors(model.task.encode([TextExample(text) for text in texts]))
        return {text: at for at, text in enumerate(texts)}, unit_length(vectors)
