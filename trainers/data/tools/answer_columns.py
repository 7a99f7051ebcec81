"""The column names that `predict`, `select` and `annotate` write, and that reading their files depends on."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

BAR = "|"  # joins several labels in CSV
PAIR = ("text_a", "text_b")  # for doccano, which shows the two as one text
ENTITY_COLUMNS = ["label", "score", "start", "end", "text", "line"]

# Marks are written where the other columns would not tell, and named as the flags that they stand for.
MULTI_LABEL, SINGLE_LABEL = "multi_label", "single_label"
MISSING_LABELS, DROP_COLUMNS = "missing_labels", "drop_columns"
MARKS = (MULTI_LABEL, SINGLE_LABEL, MISSING_LABELS, DROP_COLUMNS)

_PREFIX = "input_"


def beside(kept: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """Prefix the kept columns whose names the answer has `taken`. `input_label` gets another, so this can be undone."""
    return {_PREFIX + name if _bare(name) in taken else name: value for name, value in kept.items()}


def has_renamed(header: Collection[str], names: Iterable[str]) -> bool:
    """Return whether `beside` gave one of these columns another name."""
    return any(_PREFIX + name in header for name in names)


def original_name(name: Any, taken: Collection[str]) -> Any:
    """Return the name that a column had before `beside`."""
    return name.removeprefix(_PREFIX) if _bare(name) in taken else name


def _bare(name: Any) -> Any:
    return re.sub(f"^({_PREFIX})+", "", name) if isinstance(name, str) else name
