"""Writes the model-labelled file, in a form that training reads as it is."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from trainers.annotate.cache import Cache
from trainers.annotate.prompts import Prompt
from trainers.data.examples import Columns
from trainers.data.provenance import LABELLED_BY_MODEL
from trainers.data.report import counted, listed
from trainers.data.tools.answer_columns import MISSING_LABELS, MULTI_LABEL, SINGLE_LABEL
from trainers.data.values import may_be_no_label
from trainers.inference.output.cells import Answered, kept_cells
from trainers.inference.output.options import OutputOptions
from trainers.inference.output.writers import look_like_several, write_answers
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.targets.target import Item
from trainers.utils.console import on_one_line, say
from trainers.utils.errors import InputError

Labelled = Sequence[tuple[Any, Sequence[Item]]]  # each example with its labels or entities
_LABELS_SHOWN = 10


def check_replaceable(path: Path, cache: Cache) -> None:
    if path.exists() and path.stat().st_size and not cache.has_output(path):
        raise InputError(
            f"--output {path} is not as annotate wrote it, so it may hold someone's corrections. "
            "Give another name, or remove the file."
        )


def write_labelled(path: Path, labelled: Labelled, prompt: Prompt, model: str, cache: Cache) -> None:
    counts = Counter(item[-1] for _, items in labelled for item in items)
    marks = _marks(prompt, counts, has_several=any(len(items) > 1 for _, items in labelled))

    def record(example: Any, items: Sequence[Item]) -> Answered:
        fields = {"text": example.text, **prompt.fields(items, example.text), LABELLED_BY_MODEL: model, **marks}
        return Answered(example, fields, kept_cells(example))

    check_replaceable(path, cache)  # someone may have corrected it during the run
    write_answers((record(*each) for each in labelled), OutputOptions(output=str(path)), Columns(text="text"), ())
    cache.add_output(path)

    shares = [f"{on_one_line(label)} {count:,}" for label, count in counts.most_common(_LABELS_SHOWN)]
    if len(counts) > _LABELS_SHOWN:
        shares.append("...")
    if without := sum(not items for _, items in labelled):
        shares.append(f"{without:,} with none")
    say(f"{path}: {counted(len(labelled), 'model-labelled text', 'model-labelled texts')}; {', '.join(shares)}")
    if unused := [label for label in prompt.labels if label not in counts]:
        say(f"Labels that the chat model never gave: {listed(unused)}")


def _marks(prompt: Prompt, labels: Collection[str], has_several: bool) -> dict[str, Any]:
    """Return the columns that tell training what it could not see from the labels alone, as `predict` writes them."""
    marks: dict[str, Any] = {}
    if prompt.target is MultiLabel and not has_several:
        marks[MULTI_LABEL] = True
    if prompt.target is Classes and look_like_several(list(labels)):
        marks[SINGLE_LABEL] = True
    if issubclass(prompt.target, Classes) and any(map(may_be_no_label, labels)):
        marks[MISSING_LABELS] = []
    return {"score": None, **marks} if marks else {}  # the readers look for these only beside a score
