"""Whether transformers, reading the written folder, computes what the run's own model does."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from trainers.data.examples import NerExample
from trainers.export.check import RTOL, Reference, compare
from trainers.inference.session import Session
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.featurizer import Encoded, rows_of
from trainers.tasks.featurizers.text import EncodedTexts
from trainers.tasks.featurizers.tokens import SURROGATE
from trainers.tasks.prediction import predict
from trainers.tasks.targets.target import Answer
from trainers.tasks.task import Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.console import say
from trainers.utils.errors import RunError
from trainers.utils.sequences import evenly

if TYPE_CHECKING:
    from trainers.backends.torch.pipelines import Pipeline

_MOST_EXAMPLES, _MOST_TAGGED_TEXTS, _STATE_ROWS = 100, 1000, 8
_ATOL = 1e-4  # hidden states are not probabilities: they reach tens, and round accordingly


def check_folder(
    folder: Path, kind: str, model: SavedModel, fp32: Path, examples: Sequence[Any], max_disagreement: float
) -> dict[str, Any]:
    """Raise at the first difference, or return what was compared. `kind` is the pipeline's task."""
    from trainers.backends.torch.pipelines import Pipeline

    rows = rows_of(model.task.encode(evenly(examples, _MOST_EXAMPLES)))
    try:
        pipeline = Pipeline(kind, folder)
        if kind == "feature-extraction":
            check = _compare_states(pipeline, model, model.task.collate(evenly(rows, _STATE_ROWS)))
        else:
            session, temperature = Session(fp32), model.architecture.head.calibration().get("temperature", 1.0)
            # Their head has the temperature in it, and `compare` divides by it.
            check = compare(session, model, Reference(lambda batch: [pipeline.outputs(batch) * temperature], rows))
            if kind == "token-classification":
                check |= _compare_entities(pipeline, model.task, session, examples, max_disagreement)
            else:
                check |= _compare_answers(pipeline, model.task, session, evenly(examples, _MOST_EXAMPLES))
    except RunError as error:
        raise RunError(f"The {folder.name} export failed its check and was not written: {error}.") from error
    say(f"The {folder.name} export passed its check. Its largest difference is {check['largest_difference']:.1e}.")
    return check


def _compare_states(pipeline: "Pipeline", model: SavedModel, batch: Arrays) -> dict[str, Any]:
    from trainers.backends.torch.pipelines import hidden_states

    real = batch["attention_mask"].astype(bool)
    difference = _difference("hidden states", pipeline.outputs(batch)[real], hidden_states(model, batch)[real])
    return {"passed": True, "rtol": RTOL, "atol": _ATOL, "largest_difference": difference}


def _compare_entities(
    pipeline: "Pipeline", task: Task, session: Session, examples: Sequence[Any], limit: float
) -> dict[str, int]:
    """Compare the entities in whole texts, long ones too, as a user would give them."""
    texts = [
        each.text for each in evenly(examples, _MOST_TAGGED_TEXTS) if each.text and not SURROGATE.search(each.text)
    ]
    answers = predict(task, task.encode(list(map(NerExample, texts))), session)
    same = sum(pipeline.entities(text) == set(task.found(each)) for text, each in zip(texts, answers, strict=True))
    differing = len(texts) - same
    outcome = f"pipeline finds other entities than predict in {differing:,} of {len(texts):,} texts"
    if differing > limit * len(texts):
        raise RunError(
            f"the {outcome}, and --max-disagreement allows {limit:.2%}. It reads as a run does that is trained with "
            "--decoding greedy --segmentation none, no --context, and a --max-length that holds each text"
        )
    say(f"The {outcome}.")
    return {"texts": len(texts), "same_entities": same}


def _compare_answers(pipeline: "Pipeline", task: Task, session: Session, examples: Sequence[Any]) -> dict[str, int]:
    """Compare the scores for raw texts, so that the tokenizer and the labels are checked too."""
    fitting = [
        (example, encoded)
        for example, encoded in zip(examples, task.encode(examples), strict=True)
        if _is_read_alike(task, example, encoded)
    ]
    answers = zip(fitting, predict(task, [encoded for _, encoded in fitting], session), strict=True)
    for (example, _), answer in answers:
        _compare_scores(pipeline.scores(example.text, example.pair), answer)
    return {"texts": len(fitting)}


def _compare_scores(theirs: dict[str, float], answer: Answer) -> None:
    ours = answer["scores"]
    _difference("scores for a text", np.array([theirs[label] for label in ours]), np.array(list(ours.values())))


def _difference(what: str, theirs: Array, ours: Array) -> float:
    difference = float(np.abs(theirs - ours).max())
    if not np.allclose(theirs, ours, rtol=RTOL, atol=_ATOL):
        raise RunError(f"transformers' {what} differ from the run's by {difference:.3g}")
    return difference


def _is_read_alike(task: Task, example: Any, encoded: Encoded) -> bool:
    """Return whether the pipeline reads the example as the run does.

    It has no windows, takes an empty second text for none, and stops at a lone surrogate.
    """
    texts = [example.text] if task.columns.pair is None else [example.text, example.pair]
    fits = not cast(EncodedTexts, encoded).too_long
    return fits and all(text and not SURROGATE.search(text) for text in texts)
