"""Answers from an export folder alone. No training framework is imported."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from trainers.console import say
from trainers.data import ner, tabular, text
from trainers.data.options import NerOptions, TableOptions, TextOptions
from trainers.errors import InputError
from trainers.export.session import Session
from trainers.runs.manifest import MANIFEST, DamagedError, unseal
from trainers.settings import flag
from trainers.summary import unknown_labels
from trainers.tasks.saving import load_task
from trainers.tasks.scoring import evaluate
from trainers.tasks.task import Answer, Task, infer

_READERS: dict[str, tuple[Any, Any]] = {
    "ner": (ner, NerOptions),
    "text": (text, TextOptions),
    "tabular": (tabular, TableOptions),
}
_CHUNK = 1024  # inputs that are sorted by length together


class Predictor:
    """Make one with `Predictor.load`. Threads may share it."""

    def __init__(self, task: Task, session: Session) -> None:
        self._task, self._session = task, session
        self._reader, self._options = _READERS[task.name]

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Predictor":
        """`folder` is a run, or its `export/` alone."""
        export = _find_export(Path(folder).expanduser())
        manifest = unseal(export)
        try:
            task = load_task(manifest, export)
        except (KeyError, TypeError) as error:
            raise DamagedError(f"{export / MANIFEST} is damaged: {error!r}.") from error
        return cls(task, Session(export / "model.onnx"))

    @property
    def labels(self) -> list[str]:
        return list(self._task.labels)

    def predict(self, inputs: Any) -> list[Answer]:
        """One answer for each input, in order. A lone string or mapping counts as one input."""
        if hasattr(inputs, "columns") and hasattr(inputs, "to_dict"):  # a DataFrame
            inputs = inputs.to_dict("records")
        elif isinstance(inputs, str | Mapping):
            inputs = [inputs]
        return list(self._answers(self._reader.example(value, self._task.columns) for value in inputs))

    def predict_file(self, path: str | os.PathLike[str], **options: Any) -> Iterator[Answer]:
        """Answers as the file is read. `options` are the reading flags, such as `encoding`."""
        return self._answers(self._reader.stream(path, self._reading(options), self._task.columns))

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        """Scores on labelled data, with the keys of `test` in a run's metrics.json."""
        dataset = self._reader.read(data, self._reading(options), self._task.columns, "test")
        encoded = self._task.encode(dataset.examples)
        for note in (
            *dataset.notes,
            *self._task.notes(dataset.examples, encoded),
            *unknown_labels(dataset, self._task),
        ):
            say(f"{dataset.name}: {note}")
        return evaluate(self._task, dataset.examples, encoded, self._session)

    def _answers(self, examples: Iterable[Any]) -> Iterator[Answer]:
        remaining = iter(examples)
        while chunk := list(islice(remaining, _CHUNK)):
            yield from infer(self._task, self._task.encode(chunk), self._session)

    def _reading(self, options: Mapping[str, Any]) -> Any:
        for name in options:
            if name not in self._options.names():
                raise InputError(f"{flag(name)} does not apply to a {self._task.name} model.")
        return self._options.of(options)


def _find_export(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a run's folder, or its export/.")
    for candidate in (folder / "export", folder):
        if (candidate / "model.onnx").exists():
            return candidate
    raise InputError(
        f"{folder} has no export/model.onnx. If it is a run that did not finish or export, "
        "run its command again with --resume --export onnx."
    )
