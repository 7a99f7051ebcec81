"""The inputs that a demo page offers. Everyone who opens it sees them, so only the user chooses them."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from trainers.inference.reading import InputReader
from trainers.tasks.task import Task
from trainers.utils.errors import InputError

Samples = Sequence[dict[str, str]]
_MOST_SAMPLES = 20


def read_samples(source: Any, task: Task, options: Mapping[str, Any]) -> Samples:
    examples = list(islice(InputReader(task).stream(source, options), _MOST_SAMPLES + 1))
    if len(examples) > _MOST_SAMPLES:
        raise InputError(f"--samples has more than {_MOST_SAMPLES} inputs, the most that a demo shows. Give fewer.")
    return [each.named_inputs() for each in examples]
