"""`hf://NAME[:CONFIG][@SPLIT]`: records through the optional datasets library."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainers.data.report import Report, listed, shown
from trainers.utils.libraries import require

PREFIX = "hf://"
_ADDRESS = re.compile(r"(?P<name>.+?)(?::(?P<config>[^:@/\\]+))?(?:@(?P<split>[^@/\\]+))?")
_USUAL_SPLITS = {"train": ["train"], "dev": ["validation", "dev", "valid", "val"], "test": ["test"]}


def read(address: str, role: str, report: Report) -> Iterator[tuple[int, Any]]:
    parts = _ADDRESS.fullmatch(address.removeprefix(PREFIX))
    if not parts:
        raise report.error("the name is missing. Write hf://NAME, hf://NAME:CONFIG or hf://NAME:CONFIG@SPLIT.")
    require(PREFIX, "datasets")
    import datasets

    try:
        splits = datasets.load_dataset(parts["name"], parts["config"])
    except Exception as error:  # the library has no common base for its network, name and file errors
        raise report.error(f"the data set cannot be loaded ({error}).") from None
    wanted = [parts["split"]] if parts["split"] else _USUAL_SPLITS[role]
    split = next((name for name in wanted if name in splits), None)
    if split is None:
        raise report.error(f"there is no split {shown(wanted[0])}, only {listed(splits)}. Name one as hf://NAME@SPLIT.")
    report.format.append(f"Hugging Face data set, split {shown(str(split))}")
    return records(splits[split])


def records(dataset: Any) -> Iterator[tuple[int, Any]]:
    names = class_names(dataset.features.to_dict())
    return enumerate((with_names(record, names) for record in dataset), 1)


def class_names(features: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    """Return the class names for each column that holds class ids or lists of them."""
    found = {}
    for column, feature in features.items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if inner.get("_type") == "ClassLabel":
            found[column] = inner["names"]
    return found


def with_names(record: dict[str, Any], names: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    return record | {column: _named(record[column], names[column]) for column in names if column in record}


def _named(value: Any, names: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else None  # -1 marks a hidden label
