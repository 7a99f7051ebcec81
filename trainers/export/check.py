"""The check that an exported graph answers as the framework does, on real examples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from trainers.inference.session import Session
from trainers.onnx.files import size_on_disk
from trainers.runs import saved_folder
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.featurizer import row_length
from trainers.utils.arrays import Array, Arrays
from trainers.utils.console import say
from trainers.utils.errors import RunError
from trainers.utils.sequences import Mapped

R = TypeVar("R")
RTOL, ATOL = 1e-3, 1e-5
_BATCH_SIZES = (2, 7, 16)


@dataclass(frozen=True)
class Reference:
    """The framework's fp32 logits, and real rows to compare on."""

    logits: Callable[[Arrays], Sequence[Array]]
    rows: Sequence[Arrays]
    familiarity: Callable[[Arrays], Array] | None = None


@dataclass(frozen=True)
class Expected:
    """What the framework gives for a batch, and whether other outputs amount to the same answers."""

    outputs: Arrays
    same_answers: Callable[[Arrays], bool] = lambda outputs: True
    numbers_to_compare: Callable[[Arrays], Arrays] = dict


def compare(graph: Callable[[Arrays], Arrays], model: SavedModel, reference: Reference) -> dict[str, Any]:
    """Compare the graph of a built-in model with its framework. Raise at the first difference."""

    def expect(batch: Arrays) -> Expected:
        logits = reference.logits(batch)
        outputs = architecture.decode(logits, batch, model.weights)
        if reference.familiarity:
            outputs = {**outputs, "familiarity": reference.familiarity(batch)}
        same_answers = partial(architecture.same_answers, logits, batch, model.weights, tolerance=ATOL)
        return Expected(outputs, same_answers, partial(architecture.probabilities_in, batch=batch))

    architecture = model.architecture
    order = np.argsort([row_length(row) for row in reference.rows], kind="stable").tolist()
    batches = map(model.task.collate, check_batches(Mapped(reference.rows.__getitem__, order)))
    return compare_outputs(graph, expect, batches, ATOL)


def compare_outputs(
    graph: Callable[[Arrays], Arrays], expect: Callable[[Arrays], Expected], batches: Iterable[Arrays], atol: float
) -> dict[str, Any]:
    """Raise at the first difference, or return what was compared."""
    largest, shapes = 0.0, []
    for batch in batches:
        expected, actual = expect(batch), graph(batch)
        shapes.append(list(next(iter(batch.values())).shape))
        numbers = expected.numbers_to_compare(actual)
        for name, wanted in expected.numbers_to_compare(expected.outputs).items():
            got = numbers[name]
            if got.shape != wanted.shape:
                raise RunError(f"its {name} have the shape {got.shape}, not {wanted.shape}")
            rows = list(zip(*np.atleast_1d(got, wanted), strict=True))  # a batch of spans may be too large to copy
            difference = float(np.max([np.abs(own - other).max() for own, other in rows]))
            if not all(np.allclose(*pair, rtol=RTOL, atol=atol) for pair in rows):
                raise RunError(f"its {name} differ from the framework's by {difference:.3g} on a batch of {shapes[-1]}")
            largest = max(largest, difference)
        if not expected.same_answers(actual):
            raise RunError(f"its answers differ from the framework's on a batch of {shapes[-1]}")
    return {"passed": True, "rtol": RTOL, "atol": atol, "largest_difference": largest, "batch_shapes": shapes}


def check_batches(ordered: Sequence[R]) -> list[list[R]]:
    """Return batches of rows that are sorted by length.

    The shortest, a middle one and the longest come alone. Then come padded batches of all lengths.
    """
    alone = [[ordered[index]] for index in (0, len(ordered) // 2, -1)]
    spread = (np.linspace(len(ordered) - 1, 0, size).round().astype(int) for size in _BATCH_SIZES)
    return alone + [[ordered[index] for index in indices] for indices in spread]


def check_graph(file: Path, check: Callable[[Session], dict[str, Any]], export: Path) -> dict[str, Any]:
    """Run the check on a new fp32 graph for the `export`, and return the graph's entries for the manifest."""
    session = Session(file)
    try:
        checked = check(session)
    except RunError as error:
        raise RunError(
            f"The ONNX export failed its check and was not written: {error}. "
            f"The weights are kept in {export.with_name('best')}."
        ) from error
    say(f"The ONNX export passed its check. Its largest difference is {checked['largest_difference']:.1e}.")
    variants = {"fp32": {"file": file.name, "bytes": size_on_disk(file)}}
    return {"inputs": session.inputs, "outputs": session.outputs, "check": checked, "variants": variants}


@contextmanager
def replacing_export(path: Path, name: str) -> Iterator[Path]:
    """Yield an empty folder for the part `name`. Its files go into the export if the block ends well."""
    with saved_folder.replacing(path) as folder:
        try:
            yield folder
        except (OSError, RunError):
            raise
        except Exception as error:  # onnx and onnxruntime share no base class for theirs
            raise RunError(f"The {name} export failed and was not written: {str(error).strip()}.") from error
