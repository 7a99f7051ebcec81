"""An answer with its input, and the cells of that input that are written beside it."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from trainers.data.cells import Listed, Number, key_of
from trainers.data.examples import Columns
from trainers.data.tools.answer_columns import (
    beside,
)
from trainers.inference.output.options import OutputOptions
from trainers.tasks.targets.target import Answer


class Answered(NamedTuple):
    example: Any
    answer: Answer
    kept: Mapping[str, Any]  # the input's cells to write beside the answer
    place: Mapping[str, Any] = {}  # where `select` found the input, which is then written too


class Context(NamedTuple):
    options: OutputOptions
    columns: Columns
    marks: Mapping[str, Any]  # extra columns that tell training how to read the labels, such as MULTI_LABEL


def kept_cells(example: Any) -> dict[str, Any]:
    """Return the cells of --keep-columns, or the file's name for an input that is a whole file."""
    origin = example.origin
    return {"file": origin.file} if origin.file and not origin.line else dict(origin.kept)


def input_cells(answered: Answered, taken: Iterable[str], columns: Columns, with_inputs: bool) -> dict[str, Any]:
    """Return what stands before the answer: the kept columns, and then perhaps the input's place and the input."""
    example, _, kept, place = answered
    inputs = example.named_inputs()
    taken = {*taken, *place, *({"line"} & inputs.keys())}
    if not with_inputs:
        return beside(kept, taken)
    kept, inputs = without_repeats(kept, inputs, columns.is_table)
    return {**beside(kept, {*taken, *inputs}), **place, **beside(inputs, taken)}


def without_repeats(
    kept: Mapping[str, Any], inputs: Mapping[str, Any], is_table: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the kept cells that are no inputs, and the inputs. A table's kept input is spelt as in its file."""
    same = {name: key for name in kept if (key := key_of(name, inputs)) and (is_table or kept[name] == inputs[key])}
    others = {name: value for name, value in kept.items() if name not in same}
    return others, {**inputs, **{key: kept[name] for name, key in same.items() if is_table}}


def typed(kept: Mapping[str, Any]) -> dict[str, Any]:
    """Return the cells with the types that JSON or Parquet gave them, so that a numeric id stays a number."""
    return {name: _number(value) if isinstance(value, Number) else listed(value) for name, value in kept.items()}


def listed(value: Any) -> Any:
    return json.loads(json.dumps(list(value.items), default=str)) if isinstance(value, Listed) else value


def _number(text: str) -> object:
    is_plain = re.fullmatch(r"-?[\d.]+(?:[eE][+-]?\d+)?", text)  # a sheet may show $1,234
    return int(text) if text.lstrip("-").isdigit() else float(text) if is_plain else str(text)
