"""The tasks in Label Studio's exports.

JSON has a record for each task, with its `data` and its `annotations`. JSON-MIN, CSV and TSV have a flat row for each
annotation, in which the data, the results and Label Studio's own columns stand side by side.
"""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from trainers.config.reading import FileOptions
from trainers.data.cells import SAMPLE_ROWS, cell, fold_name, is_list, key_of
from trainers.data.examples import Position
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.report import Report, shown

NAME = "Label Studio export"
MODEL_VERSION = "classifier-recipes"  # of our pre-annotations
LEVELS = " > "  # between those of a taxonomy, in a label
BARE = "cell"  # the key of a value that may be a single choice, or any other text
RELATIONS = "relations"  # stands for a control's name in the results that are relations, which have none
MARKS = ("annotator", "annotation_id")  # the columns that tell a flat export
_OWN_COLUMNS = (*MARKS, "id", "created_at", "updated_at", "updated_by", "lead_time", "agreement", "history")
LISTS = ("annotations", "completions")  # the second until version 1
_TASK_KEYS = frozenset(("id", "data", "meta", "predictions", "drafts", *LISTS))
_EMPTY = ("", "none", "null", "na", "n/a", "nan")
# By what was last done to an annotation. One that was made from a prediction, and never touched, is a model's.
_RANKS = {"accepted": 1, "fixed_and_accepted": 1, "rejected": -1, "prediction": -1}
_WRITTEN_RESULT = re.compile(r"""\s*(\[\s*)?\{\s*['"]""")

Rows = Sequence[tuple[Position, dict[str, Any]]]


Results = dict[str, list[Any]]  # an annotation's values, by the from_name of their control


class Task(NamedTuple):
    line: Position
    data: dict[str, Any]
    annotations: Sequence[Results] = ()
    foreign: bool = False  # another tool's record, in a file that was joined to an export
    to_names: Mapping[str, str] = {}  # of each control, which only JSON tells
    paths: Mapping[str, list[str]] = {}  # of the keys within keys of the data


class _Annotation(NamedTuple):
    results: Results
    annotator: str = ""  # empty if the file does not tell
    rank: int = 0  # 2 for ground truth, 1 if a reviewer accepted it, and -1 if it must not be read


_Read = tuple[Task, list[_Annotation]]  # the oldest first


def is_flat(keys: Iterable[Any]) -> bool:
    return set(map(fold_name, MARKS)) <= set(map(fold_name, {key for key in keys if isinstance(key, str)}))


def is_export(first: Sequence[tuple[Position, Any]], flat: bool = True) -> bool:
    records = [record for _, record in first if isinstance(record, Mapping)]
    return any(map(_is_task, records)) or (flat and is_flat({key for record in records for key in record}))


def inputs(records: Records) -> Records:
    """Yield each task's data, to predict on. A flat row is that already."""
    return ((line, _data(record) if _is_task(record) else record) for line, record in records)


def texts(data: Iterable[Any]) -> Counter[str]:
    """Return the keys that could hold the text, each with the length of its distinct values."""
    records = (record for record in data if isinstance(record, Mapping))
    written = ((key, value) for record in records for key, value in record.items() if isinstance(value, str))
    lengths: Counter[str] = Counter()
    for key, value in dict.fromkeys(written):
        if value and not is_own(key) and not _values(value):
            lengths[key] += len(value)
    return lengths


def tasks(records: Records, wanted: Collection[str], options: FileOptions, report: Report) -> list[Task]:
    """Return the tasks with the annotations that count. Label Studio's own columns are emptied unless `wanted`."""
    found, agreed = list(records), options.follows("agreed annotations")
    if not any(_is_task(record) for _, record in found[:SAMPLE_ROWS]):
        read = _from_rows([(line, _checked(record, line, report)) for line, record in found], wanted, agreed, report)
    else:
        ours = is_ours(found)
        if ours:
            report.note("No task has an annotation, so the labels are a model's, which nobody has checked")
        read = (_task(record, ours, line, report) for line, record in found)
    return [
        task._replace(annotations=_counted(given) if agreed else _last(given, task.line, report))
        for task, given in read
    ]


def is_ours(records: Sequence[tuple[Position, Any]]) -> bool:
    """Return whether `predict` or `select` wrote the file. Predictions are never read from a project's export."""
    return bool(records) and all(_is_our_prediction(record) for _, record in records)


def control_of_ours(records: Sequence[Any]) -> str:
    predictions = (each for record in records for each in _objects(record["predictions"]))
    return next((cell(item.get("from_name")) for each in predictions for item in _objects(each.get("result"))), "label")


def values_of(found: Iterable[Task]) -> Iterator[tuple[str, Any]]:
    """Yield each value of each annotation, with the name of its control."""
    annotations = (each for task in found for each in task.annotations)
    return ((name, value) for each in annotations for name, values in each.items() for value in values)


def _counted(given: Sequence[_Annotation]) -> list[Results]:
    """Return the annotations that count.

    Ground truth overrules what a reviewer accepted, and that the rest. Of one annotator's, the last counts.
    """
    best = max((each.rank for each in given if each.rank >= 0), default=0)
    by_annotator = {each.annotator or index: each.results for index, each in enumerate(given) if each.rank == best}
    return list(by_annotator.values())


def _last(given: Sequence[_Annotation], line: Position, report: Report) -> list[Results]:
    if len(given) > 1:
        report.note("Tasks with several annotations, of which the last was read", line)
    return [each.results for each in given[-1:]]


def labels_of(value: Any) -> list[Any] | None:
    """Return the labels of a choice, a taxonomy or a rating of the whole text, or None for any other value."""
    if not isinstance(value, Mapping) or value.get("start") is not None:
        return None
    for kind in ("choices", "taxonomy"):
        if is_list(value.get(kind)):
            return [LEVELS.join(map(cell, path)) if is_list(path) else path for path in value[kind]]
    return None if value.get("rating") is None else [value["rating"]]


def is_span(value: Any) -> bool:
    return isinstance(value, Mapping) and value.get("labels") is not None and "start" in value


def _checked(record: Any, line: Position, report: Report) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise report.error(f"Label Studio writes an object here, not {shown(record)}. Export the tasks again.", line)
    return dict(record)


# JSON


def _is_task(record: Any) -> bool:
    if not isinstance(record, Mapping):
        return False
    if len(annotations := _annotations(record)):
        return any(isinstance(each, Mapping) and "result" in each for each in annotations)
    has_data = isinstance(record.get("data"), Mapping)
    return has_data and (any(key in record for key in (*LISTS, "predictions")) or record.keys() <= _TASK_KEYS)


def _is_our_prediction(record: Any) -> bool:
    if not _is_task(record) or record.keys() - {"meta"} != {"data", "predictions"}:
        return False
    return any(each.get("model_version") == MODEL_VERSION for each in _objects(record["predictions"]))


def _objects(items: Any) -> list[Mapping[str, Any]]:
    return [each for each in items if isinstance(each, Mapping)] if is_list(items) else []


def _annotations(task: Mapping[str, Any]) -> Sequence[Any]:
    return next((task[key] for key in LISTS if is_list(task.get(key))), ())


def _data(task: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(task.get("data"), Mapping):
        return {".".join(path): value for path, value in _flattened(task["data"])}
    return {key: value for key, value in task.items() if key not in LISTS and not is_own(key)}


def _flattened(data: Mapping[str, Any], *above: str) -> Iterator[tuple[list[str], Any]]:
    """Yield each nested value with its path, since a labelling config can name a key within a key, as $doc.body."""
    for key, value in data.items():
        path = [*above, str(key)]
        yield from _flattened(value, *path) if isinstance(value, Mapping) else [(path, value)]


def _task(record: Any, ours: bool, line: Position, report: Report) -> _Read:
    if not _is_task(record):
        return Task(line, _checked(record, line, report), foreign=True), [_Annotation({})]
    given, to_names = [], {}
    for each in (_checked(each, line, report) for each in (record["predictions"] if ours else _annotations(record))):
        if each.get("was_cancelled") or each.get("skipped") or (ours and meta_of(record).get("abstain")):
            continue
        results: Results = {}
        items = each.get("result", ())
        for item in (_checked(one, line, report) for one in (items if is_list(items) else [items] if items else ())):
            name = str(item.get("from_name", RELATIONS if "from_id" in item else "label"))
            value = item.get("value", item)
            results.setdefault(name, []).append({**value, "id": item.get("id")} if is_span(value) else value)
            if item.get("to_name"):
                to_names[name] = str(item["to_name"])
        given.append(_Annotation(results, _annotator(each.get("completed_by")), _rank(each)))
    data = record["data"] if isinstance(record.get("data"), Mapping) else {}
    paths = {".".join(path): path for path, _ in _flattened(data) if len(path) > 1}
    return Task(line, _data(record), to_names=to_names, paths=paths), given


def meta_of(task: Mapping[str, Any]) -> Mapping[str, Any]:
    return task["meta"] if isinstance(task.get("meta"), Mapping) else {}


def _annotator(written: Any) -> str:
    if isinstance(written, Mapping):
        written = written.get("id") or written.get("email")
    return "" if fold_name(cell(written)) in _EMPTY else cell(written).strip().removesuffix(".0")


def _rank(annotation: Mapping[str, Any]) -> int:
    if annotation.get("ground_truth"):
        return 2
    if (action := cell(annotation.get("last_action"))) in _RANKS:
        return _RANKS[action]
    reviews = sorted(_objects(annotation.get("reviews")), key=lambda review: _number(review.get("id")))
    if not reviews or action in ("updated", "deleted_review"):  # the review was of what it held before
        return 0
    return 1 if reviews[-1].get("accepted") else -1


# JSON-MIN, CSV and TSV


@functools.lru_cache
def is_own(key: object) -> bool:
    return fold_name(key) in map(fold_name, _OWN_COLUMNS)


def _from_rows(rows: Rows, wanted: Collection[str], agreed: bool, report: Report) -> Iterator[_Read]:
    keys = list(dict.fromkeys(key for _, row in rows for key in row))
    decoded = [{key: _values(value) for key, value in row.items() if not is_own(key)} for _, row in rows]
    shaped = {key for values in decoded for key in values if values[key]}
    of_spans = {key for values in decoded for key in values if any(map(is_span, values[key]))}
    lengths = texts(row for _, row in rows)
    text = max((key for key in lengths if key not in shaped), key=lengths.__getitem__, default="")
    plain = [key for key in keys if key not in shaped and not is_own(key)]
    if agreed:  # what tells tasks apart must not be the label, which a table's numbers may leave as its only text
        distinct = {key: len({cell(row.get(key)) for _, row in rows}) for key in plain}
        text = max(plain, key=lambda key: (distinct[key], lengths[key]), default="")
    by_place = _control_by_place(rows) - {text} if report.format[0].startswith(("JSON", "Python")) else set()
    controls = sorted(shaped | by_place, key=keys.index)
    kept = {key_of(choice, keys) for choice in wanted}
    emptied = dict.fromkeys(key for key in keys if key in shaped or (is_own(key) and key not in kept))
    task_id, annotator, annotation_id = (key_of(name, keys) or "" for name in ("id", *MARKS))

    by_task: dict[object, list[tuple[int, int]]] = {}
    for index, (_, row) in enumerate(rows):
        task = (cell(row.get(task_id)) or index, cell(row.get(text)))  # joined exports may use an id twice
        by_task.setdefault(task, []).append((_number(row.get(annotation_id)), index))
    # A single choice is written as data is. It shows as an annotation only where two of a task's differ.
    repeated = [[rows[index][1] for _, index in each] for each in by_task.values() if agreed and len(each) > 1]
    differing = [key for key in plain if any(len({cell(row.get(key)) for row in each}) > 1 for each in repeated)]
    for numbered in by_task.values():
        given = []
        for number, index in sorted(numbered):  # Label Studio writes the newest first
            line, row = rows[index]
            results = {key: [{BARE: cell(row.get(key))}] for key in differing} | {
                key: decoded[index].get(key) or _bare_choice(row.get(key), key in of_spans, line, report)
                for key in controls
            }
            given += [_Annotation(results, _annotator(row.get(annotator)))] if number >= 0 else []
        yield Task(line, row | emptied), given


def _number(annotation_id: Any) -> int:
    """Return an annotation's id as a number: -1 if there is none, and 0 if it is not a number."""
    written = cell(annotation_id).strip().removesuffix(".0")
    if fold_name(written) in _EMPTY:
        return -1
    return int(written[:18]) if written.isdecimal() else 0


def _values(written: Any) -> list[Any]:
    """Return a control's values in a flat row.

    There are none for data, nor for a single choice, which is written bare.
    """
    found = literals.parsed(written)
    values = list(found) if is_list(found) else [found]
    return values if any(is_span(value) or labels_of(value) is not None for value in values) else []


def _bare_choice(written: Any, for_spans: bool, line: Position, report: Report) -> list[Any]:
    found = literals.parsed(written)
    choices = list(found) if is_list(found) else [written] if cell(written).strip() else []
    if choices and (for_spans or (isinstance(found, str) and _WRITTEN_RESULT.match(found))):
        raise report.error(f"the annotation {shown(written)} is not as Label Studio writes one. Export it again.", line)
    return [{"choices": choices}] if choices else []


def _control_by_place(rows: Rows) -> set[str]:
    """Return the control that its position reveals, if there is just one.

    JSON-MIN writes the data, the id, the results and then the annotator.
    """
    between: set[str] = set()
    for keys in {tuple(row) for _, row in rows if "id" in row and "annotator" in row}:
        start, end = keys.index("id"), keys.index("annotator")
        if not 0 < start < end or not all(map(is_own, keys[end:])):
            return set()
        between.update(key for key in keys[start + 1 : end] if not is_own(key))
    return between if len(between) == 1 else set()
