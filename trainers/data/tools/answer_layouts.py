"""Recognises a file that `predict`, `select` or `annotate` wrote, and tells which of its columns are the answer.

A table of the user's own may have a "label" and a "score" too, so a layout also says whether it is certain.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from trainers.config.reading import FileOptions
from trainers.data.cells import cell, is_list
from trainers.data.provenance import LABELLED_BY_MODEL
from trainers.data.tables import numerals
from trainers.data.tools import label_studio
from trainers.data.tools.answer_columns import BAR, DROP_COLUMNS, MARKS, MISSING_LABELS, MULTI_LABEL, has_renamed
from trainers.data.values import may_be_no_label

NAME = "answers of predict or select"
_ADDED = re.compile("|".join([r"scores?|(label|score)_\d+|abstain|familiarity|notices", *MARKS]))
_SCORE = re.compile(r"(0([.,]\d+)?|1([.,]0+)?|\d([.,]\d+)?[eE]-\d+)?")  # as a spreadsheet may save it too

Record = Mapping[Any, Any]
_Place = tuple[str, int]  # an input's file and line


class Layout(NamedTuple):
    label: str  # the key of the model's answer
    added: Sequence[str]  # the keys of its scores, and of the input's place
    inputs: Sequence[str]  # the keys that are known to be the model's inputs
    multi_label: bool
    all_classes: bool  # whether a class is spelt as a placeholder, such as NA
    is_certain: bool = True  # or else a table of the user's own could look the same

    @property
    def is_selection(self) -> bool:
        """Whether `select` wrote the file, in which case a person is meant to have corrected the answers."""
        return "line" in self.added


class _Sample(NamedTuple):
    """The first records of a file that has a label column."""

    records: Sequence[Record]
    keys: list[str]  # in the file's order
    label: str

    @property
    def after_label(self) -> list[str]:
        return self.keys[self.keys.index(self.label) + 1 :]

    @property
    def score_cells(self) -> list[str]:
        return [cell(record.get("score")).strip() for record in self.records]


def are_read(options: FileOptions) -> bool:
    """Return whether files of answers are recognised. Otherwise they are read like any other table."""
    return options.follows("certain label column")


def layout_of(records: Sequence[Any]) -> Layout | None:
    """Return the layout if the first `records` of a file may be answers, or else None."""
    if not records or not all(isinstance(record, Mapping) for record in records):
        return None
    keys = [key for key in keys_of(records) if isinstance(key, str)]
    label = _label_key(keys)
    if label is None:
        return None
    sample = _Sample(records, keys, label)
    if sample.after_label == [LABELLED_BY_MODEL] and "text" in keys:
        return _layout_of_annotate(sample)
    return _layout_of_predictions(sample)


def layout_of_tasks(tasks: Sequence[Record], keys: Iterable[str]) -> Layout:
    """Return the layout of pre-annotations whose data has these `keys`. The rest is in each task's `meta`."""
    meta = {key: value for task in tasks for key, value in label_studio.meta_of(task).items()}
    kept = meta["kept"] if is_list(meta.get("kept")) else ()
    inputs = [key for key in keys if key not in kept]
    return Layout(label_studio.control_of_ours(tasks), (), inputs, MULTI_LABEL in meta, MISSING_LABELS in meta)


def keys_of(records: Iterable[Record]) -> list[Any]:
    """Return every key of the records, in the order in which they first appear."""
    return list(dict.fromkeys(key for record in records for key in record))


def values_under(key: Any, records: Iterable[Record]) -> set[str]:
    """Return the distinct values of a column, as text. Each item of a list counts as a value."""
    found: set[str] = set()
    for record in records:
        value: Any = record.get(key)
        items = value if is_list(value) else [value]
        found.update(cell(item) for item in items)
    return found


def _label_key(keys: list[str]) -> str | None:
    if "labels" in keys and "scores" in keys:
        # A "score" further on belongs to a single-label answer, so "labels" is then a kept column.
        has_single_score = "score" in keys[keys.index("labels") :]
        if not has_single_score:
            return "labels"
    return "label" if "label" in keys else None


def _layout_of_annotate(sample: _Sample) -> Layout:
    labels = [record.get(sample.label) for record in sample.records]
    multi_label = any(is_list(each) or cell(each).startswith("[") for each in labels)
    return Layout(sample.label, added=(), inputs=["text"], multi_label=multi_label, all_classes=False)


def _layout_of_predictions(sample: _Sample) -> Layout | None:
    """Return the layout of a file of `predict` or `select`, or None if it has no sign of them."""
    added = _added_keys(sample)
    places = _places(sample)
    classes = _scored_classes(sample) if "scores" in added else set()

    if classes:  # a probability for each class is proof enough
        is_certain = True
    elif not _has_probabilities(sample):
        return None
    elif _has_names_only_we_write(added):
        is_certain = True
    elif places or _ends_in_answer(sample, added):
        is_certain = _is_from_select(sample, places) or has_renamed(sample.keys, ("label", "score"))
    else:
        return None

    if not is_certain:
        added = ["score"]  # the other columns may be the user's own
    elif not classes:
        added = ["score", *(key for key in added if key != "score")]  # "score" may have been moved before the label
    if "familiarity" not in added:  # we never write "abstain" without it
        added = [key for key in added if key != "abstain"]

    return Layout(
        sample.label,
        added=[*_place_keys(sample), *added] if places else added,
        inputs=_selected_inputs(sample) if places else [],
        multi_label=_is_multi_label(sample, added),
        all_classes=MISSING_LABELS in added or any(map(may_be_no_label, classes)),
        is_certain=is_certain,
    )


def _added_keys(sample: _Sample) -> list[str]:
    """Return the keys that are named and placed like those that we add to a label."""
    after_label = sample.after_label
    added = {DROP_COLUMNS, *(key for key in after_label if _ADDED.fullmatch(key))}
    if "explanation" in after_label and _are_explanations(sample.records):
        added.update(key for key in after_label if key in ("explanation", "nearest"))
    return [key for key in sample.keys if key in added]


def _are_explanations(records: Sequence[Record]) -> bool:
    """Return whether "explanation" has the weights of `predict --explain`, and not a person's words."""
    return any(re.search(r"""['"]weight['"]: """, str(record.get("explanation"))) for record in records)


def _scored_classes(sample: _Sample) -> set[str]:
    """Return the classes under "scores", if each has a probability there and the labels are among them."""
    by_class = [record["scores"] for record in sample.records if isinstance(record.get("scores"), Mapping)]
    if not all(_SCORE.fullmatch(cell(score)) for each in by_class for score in each.values()):
        return set()
    classes = {str(name) for each in by_class for name in each}
    labels = values_under(sample.label, sample.records)
    return classes if classes & labels or not labels else set()


def _has_probabilities(sample: _Sample) -> bool:
    """Return whether "score" has probabilities, except for a few words such as n/a in rows that a person added."""
    if "score" not in sample.keys:
        return False
    scores = [score for each in sample.score_cells for score in each.split(BAR)]
    others = [score for score in scores if not _SCORE.fullmatch(score)]
    if 5 * len(others) > len(scores) or any(map(numerals.is_number, others)):
        return False
    is_binary_column = "0" in scores and set(scores) <= {"0", "1", ""}
    return not is_binary_column


def _has_names_only_we_write(added: Sequence[str]) -> bool:
    has_abstention = "abstain" in added and "familiarity" in added
    has_top_k = "label_2" in added and "score_2" in added
    return has_abstention or has_top_k or any(mark in added for mark in MARKS)


def _ends_in_answer(sample: _Sample, added: list[str]) -> bool:
    """Return whether the last columns are the label, its score, and only what we add to them."""
    return sample.after_label[:1] == ["score"] and sample.after_label == added


def _is_multi_label(sample: _Sample, added: Sequence[str]) -> bool:
    return sample.label == "labels" or MULTI_LABEL in added or any(BAR in each for each in sample.score_cells)


def _places(sample: _Sample) -> list[_Place]:
    """Return each input's file and line. Empty unless "line" has numbers that mostly differ."""
    if "line" not in sample.keys:
        return []
    places = []
    for record in sample.records:
        line = cell(record.get("line")).strip().removesuffix(".0")
        if not line:  # a person may have added rows
            continue
        if not re.fullmatch(r"\d{1,18}", line):
            return []
        places.append((cell(record.get("file")), int(line)))
    return places if 2 * len(set(places)) > len(places) else []


def _is_from_select(sample: _Sample, places: list[_Place]) -> bool:
    # `select` lists each input once, and not in the order of the pool, as a column of row numbers would.
    if len(set(places)) < len(places) or places == sorted(places):
        return False
    is_line_before_label = sample.keys.index("line") < sample.keys.index(sample.label)
    return is_line_before_label and sample.after_label[:1] == ["score"]


def _place_keys(sample: _Sample) -> list[str]:
    """Return the keys of an input's place. A "file" is one of them only if it stands just before "line"."""
    before_line = sample.keys[: sample.keys.index("line")]
    return ["file", "line"] if before_line[-1:] == ["file"] else ["line"]


def _selected_inputs(sample: _Sample) -> list[str]:
    """Return the keys of the model's inputs, which `select` writes between the place and the label."""
    return sample.keys[sample.keys.index("line") + 1 : sample.keys.index(sample.label)]
