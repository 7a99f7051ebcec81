"""Label Studio's exports, to plain records.

JSON has a record for each task, with its `data` and its `annotations`. JSON-MIN, CSV and TSV have a flat row for each
annotation, in which the data, the results and Label Studio's own columns stand side by side.
"""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from trainers.data import names
from trainers.data.cells import cell, fold, is_list, key_of, peek
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.report import Report, listed, shown

NAME = "Label Studio export"
MODEL_VERSION = "classifier-recipes"  # of our pre-annotations
MARKS = ("annotator", "annotation_id")  # the columns that tell a flat export
SET_ASIDE = "Records that were rejected, skipped or never annotated, left out"
_SEVERAL = "Tasks with several annotations, of which the last was read"
_OWN_COLUMNS = (*MARKS, "id", "created_at", "updated_at", "updated_by", "lead_time", "agreement", "history")
_LISTS = ("annotations", "completions")  # the second until version 1
_TASK_KEYS = frozenset(("id", "data", "meta", "predictions", "drafts", *_LISTS))
_WRITTEN_RESULT = re.compile(r"""\s*(\[\s*)?\{\s*['"]""")

Rows = Sequence[tuple[int, dict[str, Any]]]


class Task(NamedTuple):
    line: int
    data: dict[str, Any]
    results: dict[str, list[Any]] | None  # the values of each control, by its from_name; None without an annotation
    foreign: bool = False  # another tool's record, in a file that was joined to an export


def is_flat(keys: Iterable[Any]) -> bool:
    return set(map(fold, MARKS)) <= {fold(key) for key in keys if isinstance(key, str)}


def is_export(first: Sequence[tuple[int, Any]], flat: bool = True) -> bool:
    records = [record for _, record in first if isinstance(record, Mapping)]
    return any(map(_is_task, records)) or (flat and is_flat({key for record in records for key in record}))


def inputs(records: Records) -> Records:
    """Each task's data, to predict on. A flat row is that already."""
    return ((line, _data(record) if _is_task(record) else record) for line, record in records)


def texts(data: Iterable[Any]) -> Counter[str]:
    """The keys that could hold the text, each with the length of its distinct values."""
    records = (record for record in data if isinstance(record, Mapping))
    written = ((key, value) for record in records for key, value in record.items() if isinstance(value, str))
    lengths: Counter[str] = Counter()
    for key, value in dict.fromkeys(written):
        if value and not _is_own(key) and not _values(value):
            lengths[key] += len(value)
    return lengths


def tasks(records: Records, wanted: Collection[str], report: Report) -> list[Task]:
    """Each with its last annotation. Label Studio's own columns come out empty, unless `wanted` names them."""
    first, records = peek(records)
    if not any(_is_task(record) for _, record in first):
        return list(_from_rows([(line, _checked(record, line, report)) for line, record in records], wanted, report))
    if all(map(_is_our_prediction, (record for _, record in first))):
        report.note("No task has an annotation, so the labels are a model's, which nobody has checked")
        records = (
            (line, {**each, "annotations": each["predictions"]} if _is_our_prediction(each) else each)
            for line, each in records
        )
    return [
        Task(line, _data(record), _last_results(record, line, report))
        if _is_task(record)
        else Task(line, _checked(record, line, report), {}, foreign=True)
        for line, record in records
    ]


def with_labels(found: Sequence[Task], choice: str | None, report: Report) -> tuple[Records, str | None]:
    """The records to classify, and the key of their labels. That is None where it cannot be told from the data's."""
    control = _control_of_labels(found, choice, report)
    if control is None and choice is not None and not is_flat(_keys(found)):  # the labels were imported with the texts
        return ((task.line, task.data) for task in found), None
    records = []
    for line, data, results, foreign in _annotated(found, report):
        if control is not None and results is not None and not foreign:
            data = data | {control: [label for value in results.get(control, ()) for label in _labels(value) or ()]}
        records.append((line, data))
    return iter(records), control


def controls_of_spans(found: Sequence[Task], choice: str | None, report: Report) -> list[str] | None:
    """The one that `choice` names, or else all. None where the spans are among the data, in another tool's layout."""
    controls = list(dict.fromkeys(name for name, value in _results(found) if _is_span(value)))
    if not controls and is_flat(_keys(found)):
        return None
    if choice is None or fold(choice) in _LISTS or not controls:
        return list(dict.fromkeys(name for name, _ in _results(found)))
    if (key := key_of(choice, dict.fromkeys([*_keys(found), *controls]))) is None:
        raise report.error(f"--tag-column {shown(choice)} is not among the annotations {listed(controls)}.")
    return [key] if key in controls else None


def text_of_spans(found: Sequence[Task], choice: str | None, trained: str | None, report: Report) -> str | None:
    """Each project names its text as it likes. Unless a flag or the model names it, it is the one that spans quote."""
    if (key := key_of(choice or trained, _keys(found))) is not None:
        return key
    if choice is not None:
        raise report.error(f"--text-column must be one of {listed(_keys(found))}, not {shown(choice)}.")
    lengths = texts(task.data for task in found)
    quoted: Counter[str] = Counter()
    for task in found:
        quotes = [cell(value.get("text")) for _, value in _results([task]) if _is_span(value)]
        quoted.update(key for key in lengths for quote in quotes if quote and quote in cell(task.data.get(key)))
    usual = {name: rank for rank, name in enumerate(reversed(names.TEXT), 1)}
    return max(lengths, key=lambda key: (quoted[key], usual.get(fold(key), 0), lengths[key]), default=None)


def with_spans(found: Sequence[Task], text: str | None, controls: Collection[str] | None, report: Report) -> Records:
    """The annotated tasks, each as a "text" and its "spans"."""
    for line, data, results, foreign in _annotated(found, report):
        if controls is None or foreign:
            yield line, data
            continue
        values = [value for name, each in (results or {}).items() if name in controls for value in each]
        if not all(map(_is_span, values)):
            report.note("Annotations that are not labelled spans, left out", line)
        keys = [text] if text in data else list(texts([data]))
        if len(keys) != 1 or not isinstance(data[keys[0]], str):
            raise report.error(f"the task has no text among {listed(data)}. Add it, or check --text-column.", line)
        yield line, {"text": data[keys[0]], "spans": list(filter(_is_span, values))}


def _annotated(found: Sequence[Task], report: Report) -> Iterator[Task]:
    if all(task.results is None for task in found):
        raise report.error("no task has an annotation. Submit some in Label Studio, and export them again.")
    for task in found:
        if task.results is None:
            report.note(SET_ASIDE, task.line)
        else:
            yield task


def _keys(found: Iterable[Task]) -> list[str]:
    return list(dict.fromkeys(key for task in found for key in task.data))


def _results(found: Iterable[Task]) -> Iterator[tuple[str, Any]]:
    return ((name, value) for task in found for name, values in (task.results or {}).items() for value in values)


def _control_of_labels(found: Sequence[Task], choice: str | None, report: Report) -> str | None:
    labelled = [(name, value) for name, value in _results(found) if _labels(value) is not None]
    controls = list(dict.fromkeys(name for name, _ in labelled))
    if (key := key_of(choice, dict.fromkeys([*_keys(found), *controls]))) is not None:
        return key if key in controls else None
    controls = list(dict.fromkeys(name for name, value in labelled if "rating" not in value)) or controls
    if len(controls) > 1:
        raise report.error(f"the annotations {listed(controls)} each hold labels. Choose one with --label-column.")
    if controls:
        return controls[0]
    spans = any(_is_span(value) for _, value in _results(found))
    if is_flat(_keys(found)) and (not spans or len(texts(task.data for task in found)) > 1):
        return None
    if any(task.results is not None for task in found):
        way_out = "Use the ner recipe for its spans" if spans else "Name labels among its data with --label-column"
        raise report.error(f"no annotation of this export holds choices. {way_out}.")
    return None


def _labels(value: Any) -> list[Any] | None:
    """Those of a choice, a taxonomy or a rating of the whole text. None for any other value."""
    if not isinstance(value, Mapping) or value.get("start") is not None:
        return None
    for kind in ("choices", "taxonomy"):
        if is_list(value.get(kind)):
            return [" > ".join(map(cell, path)) if is_list(path) else path for path in value[kind]]
    return None if value.get("rating") is None else [value["rating"]]


def _is_span(value: Any) -> bool:
    return isinstance(value, Mapping) and value.get("labels") is not None and "start" in value


def _checked(record: Any, line: int, report: Report) -> dict[str, Any]:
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
    return has_data and (any(key in record for key in (*_LISTS, "predictions")) or record.keys() <= _TASK_KEYS)


def _is_our_prediction(record: Any) -> bool:
    """A task as `predict` wrote it. Other models' predictions are never read."""
    if not _is_task(record) or record.keys() != {"data", "predictions"} or not is_list(record["predictions"]):
        return False
    return any(
        isinstance(each, Mapping) and each.get("model_version") == MODEL_VERSION for each in record["predictions"]
    )


def _annotations(task: Mapping[str, Any]) -> Sequence[Any]:
    return next((task[key] for key in _LISTS if is_list(task.get(key))), ())


def _data(task: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(task.get("data"), Mapping):
        return dict(_flattened(task["data"]))
    return {key: value for key, value in task.items() if key not in _LISTS and not _is_own(key)}


def _flattened(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A labelling config can name a key within a key, as $doc.body."""
    for key, value in data.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def _last_results(task: Mapping[str, Any], line: int, report: Report) -> dict[str, list[Any]] | None:
    annotations = [_checked(each, line, report) for each in _annotations(task)]
    finished = [each for each in annotations if not each.get("was_cancelled") and not each.get("skipped")]
    if not finished:
        return None
    if len(finished) > 1:
        report.note(_SEVERAL, line)
    results: dict[str, list[Any]] = {}
    items = finished[-1].get("result", ())
    for item in (_checked(each, line, report) for each in (items if is_list(items) else [items] if items else ())):
        results.setdefault(str(item.get("from_name", "label")), []).append(item.get("value", item))
    return results


# JSON-MIN, CSV and TSV


@functools.lru_cache
def _is_own(key: object) -> bool:
    return fold(key) in map(fold, _OWN_COLUMNS)


def _from_rows(rows: Rows, wanted: Collection[str], report: Report) -> Iterator[Task]:
    keys = list(dict.fromkeys(key for _, row in rows for key in row))
    decoded = [{key: _values(value) for key, value in row.items() if not _is_own(key)} for _, row in rows]
    shaped = {key for values in decoded for key in values if values[key]}
    of_spans = {key for values in decoded for key in values if any(map(_is_span, values[key]))}
    lengths = texts(row for _, row in rows)
    text = max((key for key in lengths if key not in shaped), key=lengths.__getitem__, default="")
    by_place = _control_by_place(rows) - {text} if report.format[0].startswith(("JSON", "Python")) else set()
    controls = sorted(shaped | by_place, key=keys.index)
    kept = {key_of(choice, keys) for choice in wanted}
    emptied = dict.fromkeys(key for key in keys if key in shaped or (_is_own(key) and key not in kept))
    task_id, annotation_id = key_of("id", keys) or "", key_of("annotation_id", keys) or ""

    by_task: dict[object, list[tuple[int, int]]] = {}
    for index, (_, row) in enumerate(rows):
        task = (cell(row.get(task_id)) or index, cell(row.get(text)))  # joined exports may use an id twice
        by_task.setdefault(task, []).append((_number(row.get(annotation_id)), index))
    for annotations in by_task.values():
        number, index = max(annotations)  # not the last row, since Label Studio writes the newest first
        line, row = rows[index]
        if len(annotations) > 1:
            report.note(_SEVERAL, line)
        results = {
            key: decoded[index].get(key) or _bare_choice(row.get(key), key in of_spans, line, report)
            for key in controls
        }
        yield Task(line, row | emptied, results if number >= 0 else None)


def _number(annotation_id: Any) -> int:
    """-1 without an annotation, and 0 for an id that is no number."""
    written = cell(annotation_id).strip().removesuffix(".0")
    if fold(written) in ("", "none", "null", "na", "n/a", "nan"):
        return -1
    return int(written[:18]) if written.isdecimal() else 0


def _values(written: Any) -> list[Any]:
    """A control's values in a flat row. There are none for data, nor for a single choice, which is written bare."""
    found = literals.parsed(written)
    values = list(found) if is_list(found) else [found]
    return values if any(_is_span(value) or _labels(value) is not None for value in values) else []


def _bare_choice(written: Any, for_spans: bool, line: int, report: Report) -> list[Any]:
    found = literals.parsed(written)
    choices = list(found) if is_list(found) else [written] if cell(written).strip() else []
    if choices and (for_spans or (isinstance(found, str) and _WRITTEN_RESULT.match(found))):
        raise report.error(f"the annotation {shown(written)} is not as Label Studio writes one. Export it again.", line)
    return [{"choices": choices}] if choices else []


def _control_by_place(rows: Rows) -> set[str]:
    """JSON-MIN writes the data, the id, the results and then the annotator."""
    between: set[str] = set()
    for keys in {tuple(row) for _, row in rows if "id" in row and "annotator" in row}:
        start, end = keys.index("id"), keys.index("annotator")
        if not 0 < start < end or not all(map(_is_own, keys[end:])):
            return set()
        between.update(key for key in keys[start + 1 : end] if not _is_own(key))
    return between if len(between) == 1 else set()
