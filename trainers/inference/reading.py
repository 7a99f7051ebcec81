"""Reads new data for a trained model in the way that its training file was read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from trainers.config.reading import skipped_for_new_files
from trainers.config.settings import flag
from trainers.data.examples import Dataset
from trainers.data.kept_columns import Keep
from trainers.data.loading import keeping_groups_like
from trainers.data.provenance import without_chosen
from trainers.data.splits import check_shares_labels, count_labels, unknown_labels
from trainers.tasks.featurizers.featurizer import check_suits
from trainers.tasks.registry import reader_of
from trainers.tasks.rule_scores import for_scoring
from trainers.tasks.task import Task
from trainers.utils.addresses import paths_of
from trainers.utils.console import say
from trainers.utils.errors import InputError

Samples = Sequence[dict[str, str]]
_MOST_SAMPLES = 20


class InputReader:
    def __init__(self, task: Task) -> None:
        self._task, self._reader = task, reader_of(task)
        self._defaults = self._reader.options.of({"skipped_rules": skipped_for_new_files(task.columns.skipped_rules)})

    def values(self, inputs: Any, options: Mapping[str, Any]) -> Iterator[Any]:
        """Return examples for inputs given in Python. A lone string, mapping or DataFrame's row is one input."""
        if hasattr(inputs, "itertuples"):
            inputs = inputs.to_dict("records")
        elif isinstance(inputs, str | Mapping) or (self._task.columns.is_table and hasattr(inputs, "to_dict")):
            inputs = [inputs]
        return self._reader.examples(inputs, self._task.columns, self._checked(options))

    def stream(self, path: Any, options: Mapping[str, Any], keep_columns: Sequence[str] = ()) -> Iterator[Any]:
        """Return the examples of a file of inputs, which is read as they are used."""
        examples, name = self.unchecked_stream(path, options, keep_columns), ", ".join(paths_of(path)) or "the input"
        return iter(self._task.featurizer.checked(examples, name, says_notes=True))

    def unchecked_stream(self, path: Any, options: Mapping[str, Any], keep: Sequence[str] = ()) -> Iterator[Any]:
        """Return the examples of a file, also where they do not suit the model."""
        return self._reader.stream(path, self._checked(options), self._task.columns, Keep("keep_columns", keep))

    def labelled(self, source: Any, options: Mapping[str, Any], group_columns: Sequence[str] = ()) -> Dataset[Any]:
        """Read labelled data, and say what of it the model cannot know."""
        checked = self._checked(options)
        like = replace(self._task.columns, labels=self._task.all_labels)  # not every model's columns have them
        dataset = self._reader.read(source, checked, like, "test", keeping_groups_like(group_columns))
        dataset = without_chosen(dataset)
        if count_labels(dataset) and not checked.allow_unseen_labels:  # texts without entities can show false ones
            check_shares_labels(dataset, self._task.labels)
        check_suits(self._task.featurizer, dataset)
        for note in (*dataset.notes, *unknown_labels(dataset, self._task.all_labels)):
            say(f"{dataset.name}: {note}")
        return replace(dataset, examples=for_scoring(self._task, dataset.examples))

    def _checked(self, options: Mapping[str, Any]) -> Any:
        article = "an" if self._task.name[0] in "aeiou" else "a"
        for name in options:
            if name not in self._reader.options.names():
                raise InputError(f"{flag(name)} does not apply to {article} {self._task.name} model.")
        if options.get("pair_column") is not None and self._task.columns.pair is None:
            raise InputError("--pair-column does not apply to a model of single texts.")
        return replace(self._defaults, **options) if options else self._defaults


def read_samples(source: Any, task: Task, options: Mapping[str, Any]) -> Samples:
    """Return the inputs that a demo page offers. Everyone who opens it sees them, so only the user chooses them."""
    examples = list(islice(InputReader(task).stream(source, options), _MOST_SAMPLES + 1))
    if len(examples) > _MOST_SAMPLES:
        raise InputError(f"--samples has more than {_MOST_SAMPLES} inputs, the most that a demo shows. Give fewer.")
    return [each.named_inputs() for each in examples]
