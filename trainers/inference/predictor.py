"""`Predictor`, the public way to use a trained model from Python."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trainers.inference.exported import ExportedModel
from trainers.inference.reading import InputReader
from trainers.runs.learnt import load_learnt
from trainers.tasks.targets.target import Answer
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.errors import InputError


class Predictor:
    """Answers inputs with an exported model. Make one with `Predictor.load`. Threads may share it."""

    def __init__(self, model: ExportedModel) -> None:
        self._model, self._reader = model, InputReader(model.task)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], variant: str = "fp32") -> "Predictor":
        """Load the model in `folder`, which is a run or its `export/` alone."""
        return cls(ExportedModel.open(Path(folder).expanduser(), variant))

    @property
    def labels(self) -> list[str]:
        """The classes, or the types of entity. For intents and slots, these are the intents."""
        return list(self._model.task.labels)

    def predict(self, inputs: Any, **options: Any) -> list[Answer]:
        """Return one answer for each input, in order. `options` are the reading flags, such as `encoding`."""
        return [answer for _, answer in self._model.answered(self._reader.values(inputs, options))]

    def predict_file(self, path: str | os.PathLike[str], **options: Any) -> Iterator[Answer]:
        """Yield an answer for each input of a file, as the file is read."""
        return (answer for _, answer in self._model.answered(self._reader.stream(path, options)))

    def explain(self, inputs: Any, **options: Any) -> list[Answer]:
        """Return the answers of `predict`, each with an "explanation": the words or columns that moved it."""
        return [answer for _, answer in self._model.explained(self._reader.values(inputs, options))]

    def embed(self, inputs: Any, **options: Any) -> Array:
        """Return `[inputs, size]`: the vectors that the first head reads.

        A long text gets the mean over its windows. For NER, the mean over the tokens is taken too.
        """
        vectors = [vector for *_, vector in self._model.with_vectors(self._reader.values(inputs, options))]
        return np.array(vectors, np.float32).reshape(len(vectors), self._model.vector_size)

    def evaluate(self, data: Any, *, out_of_scope: Any = None, **options: Any) -> dict[str, Any]:
        """Return the scores on labelled data, with the keys of `test` in a run's metrics.json.

        `out_of_scope` has inputs that belong to no class, in any form that `data` may have.
        """
        model = self._model
        if out_of_scope is not None and "familiarity" not in model.session.outputs:
            raise InputError(
                "--out-of-scope needs a model that abstains on whole inputs. "
                "`python -m recipes export RUN --target-precision P` makes one."
            )
        learnt = load_learnt(model.folder)
        dataset = self._reader.labelled(data, options, learnt.group_columns)
        encoded = model.task.encode(dataset.examples)
        for note in model.task.notes(dataset.examples, encoded):
            say(f"{dataset.name}: {note}")
        alike: dict[str, Any] = {
            name: options[name] for name in ("encoding", "decimal", "date_order") if name in options
        }
        others = None if out_of_scope is None else self._reader.stream(out_of_scope, alike)
        return model.scores(dataset, encoded, learnt, others)
