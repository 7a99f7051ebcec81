"""Groups: examples that have one source, such as a customer or a document, and so tell of each other's labels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trainers.data.examples import file_of, kept_of
from trainers.data.tables.categories import FEWEST_TO_TELL
from trainers.data.tables.numerals import MISSING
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


def groups_of(examples: Sequence[Any]) -> list[str]:
    """Each example's group, or an empty text where it has none."""
    return ["".join(kept_of(example.line).values()).strip() for example in examples]


def group_columns(examples: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(name for example in examples for name in kept_of(example.line)))


def is_id_name(name: str) -> bool:
    """Not one with a leading underscore, which is a labelling tool's own."""
    found = is_source_id(name) or _SOURCE_NAME.fullmatch(name) or _ANY_ID.search(name)
    return bool(found) and not name.startswith("_")


def is_source_id(name: str) -> bool:
    """Whether it names the id of a person, a session or a document."""
    return bool(_SOURCE_ID.search(name))


def is_document_id(name: str) -> bool:
    return bool(_DOCUMENT_ID.fullmatch(name))


def repeated_ids(cells: Mapping[str, Sequence[str]], lines: Sequence[int], labels: Sequence[Any] = ()) -> list[str]:
    """Of the columns that are named like ids, those whose values mark groups. The surest comes first."""
    found = [name for name in cells if _marks_groups(name, cells[name], lines, labels)]
    return sorted(found, key=lambda name: (not is_source_id(name), len(set(cells[name]))))


def _marks_groups(name: str, cells: Sequence[str], lines: Sequence[int], labels: Sequence[Any]) -> bool:
    present = [at for at, cell in enumerate(cells) if cell.strip().lower() not in MISSING]
    values = len({cells[at] for at in present})
    # Each file may count its own rows from 1, which is no repetition.
    if len({(file_of(lines[at]), cells[at]) for at in present}) == len(present):
        return False
    if labels and _names_the_label([cells[at] for at in present], [labels[at] for at in present]):
        return False
    if is_source_id(name):
        return values >= _FEWEST_SOURCES or is_document_id(name)
    # A category, such as store_id, has few values with many rows each.
    return values > FEWEST_TO_TELL and values > len(present) / values


def _names_the_label(cells: Sequence[str], labels: Sequence[Any]) -> bool:
    """Whether the column is the label under another name, such as intent_id, but for a few corrections."""
    commonest: Counter[str] = Counter()
    for (cell, _), count in Counter(zip(cells, labels, strict=True)).items():
        commonest[cell] = max(commonest[cell], count)
    return len(commonest) <= 1.2 * len(set(labels)) and commonest.total() >= 0.9 * len(cells)


def connected(keys: Array) -> Array:
    """A number for each row of `keys`, the same for rows that share a key directly or through others. 0 is no key."""
    present = keys != 0
    distinct, places = np.unique(keys[present], return_inverse=True)
    if len(distinct) == len(places):
        return np.arange(len(keys))
    from scipy.sparse import coo_array, csgraph  # slow to import

    size = len(keys) + len(distinct)
    links = coo_array((np.ones(len(places)), (np.nonzero(present)[0], len(keys) + places)), shape=(size, size))
    return np.asarray(csgraph.connected_components(links, directed=False)[1][: len(keys)])


def or_single(clusters: Array | None, count: int) -> Array:
    """The clusters, or each example by itself where they are too few to resample, as in a file of one document."""
    return np.arange(count) if clusters is None or len(np.unique(clusters)) < FEWEST_GROUPS else clusters


def can_be_split(groups: Iterable[int], before: Iterable[int]) -> bool:
    """Whether joining the groups of `before` into these has left enough of them apart."""
    sizes, largest_before = Counter(groups), max(Counter(before).values())
    return max(sizes.values()) <= max(largest_before, sizes.total() / 4) and len(sizes) >= FEWEST_GROUPS
