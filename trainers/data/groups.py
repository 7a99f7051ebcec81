"""Groups: examples that have one source, such as a customer or a document, and so tell of each other's labels."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainers.data.by_column import lines_of
from trainers.data.column import Column, Lines, paired
from trainers.data.provenance import PROVENANCE, TIME, WEIGHT
from trainers.data.tables.categories import FEWEST_TO_TELL
from trainers.data.values import is_no_value
from trainers.utils.arrays import Array

DOCUMENT = "document"  # the name of the groups that a column file marks
FEWEST_GROUPS = 3  # fewer cannot be split
_FEWEST_SOURCES = 10  # fewer are categories, such as the sessions of an experiment

_SOURCES = (
    "customer|cust|client|user|member|patient|person|student|employee|author|speaker|participant|household|session"
    "|conversation|dialog|dialogue|thread|document|doc|客户|用户|患者|病人|会员|文档|会话"
)
_SOURCE_ID = re.compile(rf"(?i)(^|[\W_])({_SOURCES}|subject|account|article)[\W_]?(id|uuid|guid|no|key|编号|号)$")
_DOCUMENT_ID = re.compile(r"(?i)(doc|document|文档)[\W_]?(id|编号)")
_SOURCE_NAME = re.compile(rf"(?i)({_SOURCES})[\W_]?(name|number|code)?")
_ANY_ID = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid))$|[a-z](Id|ID)$|编号$")


def groups_of(examples: Sequence[Any]) -> Column[str]:
    """Return each example's group, or an empty text where it has none."""
    kept = list(_group_cells(examples).values()) or [Column.repeating("", len(examples))]
    return (kept[0] if len(kept) == 1 else Column.of(map("".join, zip(*kept, strict=True)))).map(str.strip)


def has_groups(examples: Sequence[Any]) -> bool:
    return any(groups_of(examples).values)


def group_columns(examples: Sequence[Any]) -> list[str]:
    return list(_group_cells(examples))


def _group_cells(examples: Sequence[Any]) -> dict[str, Column[str]]:
    kept = lines_of(examples).kept
    return {name: cells for name, cells in kept.items() if name not in (*PROVENANCE, TIME, WEIGHT)}


def is_id_name(name: str) -> bool:
    """Return whether a column is named like an id. A leading underscore marks a labelling tool's own column."""
    found = is_source_id(name) or _SOURCE_NAME.fullmatch(name) or _ANY_ID.search(name)
    return bool(found) and not name.startswith("_")


def is_source_id(name: str) -> bool:
    """Return whether it names the id of a person, a session or a document."""
    return bool(_SOURCE_ID.search(name))


def is_document_id(name: str) -> bool:
    return bool(_DOCUMENT_ID.fullmatch(name))


def repeated_ids(cells: Mapping[str, Column[str]], lines: Lines, labels: Column[Any] | None = None) -> list[str]:
    """Return the id columns whose values mark groups, with the most certain first."""
    found = [name for name in cells if _marks_groups(name, cells[name], lines, labels)]
    return sorted(found, key=lambda name: (not is_source_id(name), len(cells[name].values)))


def _marks_groups(name: str, column: Column[str], lines: Lines, labels: Column[Any] | None) -> bool:
    if len(column.values) == len(column):
        return False
    present = np.flatnonzero(~column.mask(is_no_value))
    codes = column.codes[present]
    # Each file may count its own rows from 1, which is no repetition.
    if len(np.unique(paired(lines.file_codes()[present], codes))) == len(present):
        return False
    if labels and _names_the_label(codes, labels.codes[present]):
        return False
    values = len(np.unique(codes))
    if is_source_id(name):
        return values >= _FEWEST_SOURCES or is_document_id(name)
    # A category, such as store_id, has few values with many rows each.
    return values > FEWEST_TO_TELL and values > len(present) / values


def _names_the_label(values: Array, labels: Array) -> bool:
    """Return whether the column is the label under another name, such as intent_id, but for a few corrections."""
    _, first, sizes = np.unique(paired(values, labels), return_index=True, return_counts=True)
    commonest = np.zeros(int(values.max()) + 1, np.int64)
    np.maximum.at(commonest, values[first], sizes)
    return bool(np.count_nonzero(commonest) <= 1.2 * len(np.unique(labels)) and commonest.sum() >= 0.9 * len(values))


def connected(keys: Array) -> Array:
    """Return the connected component of each row of `keys`. Rows that share a key are connected; 0 is no key."""
    present = keys != 0
    ordered = np.sort(keys[present])
    if not (ordered[1:] == ordered[:-1]).any():
        return np.arange(len(keys))
    from scipy.sparse import coo_array, csgraph  # slow to import

    rows = np.nonzero(present)[0].astype(np.int32)[keys[present].argsort()]
    shares = np.flatnonzero(ordered[1:] == ordered[:-1])
    links = coo_array((np.ones(len(shares), bool), (rows[shares], rows[shares + 1])), shape=(len(keys), len(keys)))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def clusters_or_rows(clusters: Array | None, count: int) -> Array:
    """Return the clusters, or one for each example if they are too few to resample, as with one document."""
    return np.arange(count) if clusters is None or len(np.unique(clusters)) < FEWEST_GROUPS else clusters


def can_be_split(groups: Array, before: Array) -> bool:
    """Return whether joining the groups of `before` into these has left enough of them apart."""
    sizes = np.bincount(groups)
    return bool(sizes.max() <= max(np.bincount(before).max(), len(groups) / 4) and len(sizes) >= FEWEST_GROUPS)
