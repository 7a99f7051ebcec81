"""The labels or the spans of Label Studio's tasks, as their annotators agree on them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from typing import Any

from trainers.data import names
from trainers.data.cells import cell, fold_name, key_of
from trainers.data.entities.records import SET_ASIDE
from trainers.data.examples import Position
from trainers.data.formats.sources import Records
from trainers.data.report import Report, listed, shown
from trainers.data.tools import agreement
from trainers.data.tools.label_studio import (
    BARE,
    LISTS,
    RELATIONS,
    Results,
    Task,
    is_flat,
    is_span,
    labels_of,
    texts,
    values_of,
)


def control_of_labels(found: Sequence[Task], choice: str | None, report: Report) -> str | None:
    """Return the control that holds the labels, or None if they are among the data or cannot be told from it."""
    labelled = [(name, value) for name, value in values_of(found) if labels_of(value) is not None]
    controls = list(dict.fromkeys(name for name, _ in labelled))
    if (key := key_of(choice, dict.fromkeys([*_keys(found), *controls]))) is not None:
        return key if key in controls else None
    controls = list(dict.fromkeys(name for name, value in labelled if "rating" not in value)) or controls
    if controls:
        return _only(controls, report)
    spans, others = any(is_span(value) for _, value in values_of(found)), len(_keys(found)) > 1
    if is_flat(_keys(found)) and (not spans or len(texts(task.data for task in found)) > 1):
        return None
    if any(task.annotations for task in found):
        advice = "If its data has the labels, name them with --label-column" if others else "Annotate some"
        raise report.error(
            "no annotation of this export holds choices, a taxonomy or a rating. "
            f"{'Use the ner recipe for its spans' if spans else advice}."
        )
    return None


def with_labels(
    found: Sequence[Task], control: str | None, choice: str | None, multi_label: bool, report: Report
) -> Records:
    """Return the records to classify, with the labels under the name of the `control`."""
    control = control or _bare_control(found, choice, report)
    _note_unread(found, {control}, report)
    if control is None and choice is not None and not is_flat(_keys(found)):  # the labels were imported with the texts
        yield from ((task.line, task.data) for task in found)
        return
    tasks = list(_annotated(found, report))
    answers = [[_labels(each.get(control or "", ())) for each in task.annotations] for task in tasks]
    multi_label = multi_label or any(len(labels) > 1 for each in answers for labels in each)
    for task, given in zip(tasks, answers, strict=True):
        if control is None or task.foreign:
            yield task.line, task.data
        elif (labels := agreement.labels(given, multi_label, task.line, report)) is not None:
            yield task.line, task.data | {control: labels}


def controls_of_spans(found: Sequence[Task], choice: str | None, ours: bool, report: Report) -> list[str] | None:
    """Return the control that `choice` names, or else all that hold spans. Return None if the spans are in the data."""
    controls = list(dict.fromkeys(name for name, value in values_of(found) if is_span(value)))
    if not controls and is_flat(_keys(found)):
        return None
    if choice is None or fold_name(choice) in LISTS or not controls:
        return controls
    if (key := key_of(choice, dict.fromkeys([*_keys(found), *controls]))) is None:
        if ours:  # `choice` is the key of a training file in another layout
            return controls
        raise report.error(f"--tag-column {shown(choice)} is not among the annotations {listed(controls)}.")
    return [key] if key in controls else None


def text_of_spans(found: Sequence[Task], choice: str | None, trained: str | None, report: Report) -> str | None:
    """Return the key of the text: the one that a flag or the model names, or else the one that the spans quote."""
    if (key := key_of(choice or trained, _keys(found))) is not None:
        return key
    lengths = texts(task.data for task in found)
    if choice is not None:
        raise report.error(f"--text-column must be one of {listed(lengths)}, not {shown(choice)}.")
    quoted: Counter[str] = Counter()
    for task in found:
        quotes = [cell(value.get("text")) for _, value in values_of([task]) if is_span(value)]
        quoted.update(key for key in lengths for quote in quotes if quote and quote in cell(task.data.get(key)))
    usual = {name: rank for rank, name in enumerate(reversed(names.TEXT), 1)}
    return max(lengths, key=lambda key: (quoted[key], usual.get(fold_name(key), 0), lengths[key]), default=None)


def with_spans(found: Sequence[Task], text: str | None, controls: Collection[str] | None, report: Report) -> Records:
    """Return the annotated tasks, each as a "text", its "spans" and its "relations"."""
    _note_unread(found, {*(controls or ()), RELATIONS}, report)
    for task in _annotated(found, report):
        line, data = task.line, task.data
        if controls is None or task.foreign:
            yield line, data
            continue
        given = [[value for name in each if name in controls for value in each[name]] for each in task.annotations]
        if not all(is_span(value) for values in given for value in values):
            report.note("Annotations that are not labelled spans, left out", line)
        keys = [text] if text in data else list(texts([data]))
        if len(keys) != 1 or not isinstance(data[keys[0]], str):
            raise report.error(f"the task has no text {shown(text)}, only {listed(data)}. Add it.", line)
        if (spans := agreement.spans([list(filter(is_span, values)) for values in given], line, report)) is not None:
            relations = agreement.ByAnnotator.of([list(_relations(each, line, report)) for each in task.annotations])
            yield line, {"text": data[keys[0]], "spans": spans, "relations": relations}


def _relations(results: Results, line: Position, report: Report) -> Iterator[dict[str, Any]]:
    """Yield an annotation's relations with spans for their ends. An arrow that points both ways is two relations."""
    regions = defaultdict(list)  # several controls may label one region
    for value in filter(is_span, chain.from_iterable(results.values())):
        regions[cell(value.get("id"))].append(value)
    for item in (each for each in results.get(RELATIONS, ()) if isinstance(each, Mapping) and "from_id" in each):
        sources, targets = regions[cell(item["from_id"])], regions[cell(item.get("to_id"))]
        if not sources or not targets:
            report.note("Relations that do not join two labelled spans, not read", line)
        forward, backward = product(sources, targets), product(targets, sources)
        pairs = {"left": backward, "bi": chain(forward, backward)}.get(cell(item.get("direction")), forward)
        yield from ({"head": head, "tail": tail, "labels": item.get("labels")} for head, tail in pairs)


def _labels(values: Iterable[Any]) -> list[Any]:
    labels = ([value[BARE]] if _is_bare(value) else labels_of(value) or () for value in values)
    return [label for each in labels for label in each if not isinstance(label, str) or label.strip()]


def _is_bare(value: Any) -> bool:
    return isinstance(value, Mapping) and BARE in value


def _bare_control(found: Sequence[Task], choice: str | None, report: Report) -> str | None:
    """Return the plain column of a flat export in which annotators differ and values repeat, which is the label."""
    cells: dict[str, list[str]] = {}
    for name, value in values_of(found):
        if _is_bare(value) and value[BARE].strip():
            cells.setdefault(name, []).append(value[BARE])
    if (key := key_of(choice, _keys(found))) is not None:
        return key if key in cells else None
    return _only([name for name, each in cells.items() if len(set(each)) < len(each)], report)


def _only(controls: Sequence[str], report: Report) -> str | None:
    if len(controls) > 1:
        raise report.error(f"the annotations {listed(controls)} each hold labels. Choose one with --label-column.")
    return next(iter(controls), None)


def _annotated(found: Sequence[Task], report: Report) -> Iterator[Task]:
    if not any(task.annotations for task in found):
        raise report.error("no task has an annotation. Submit some in Label Studio, and export them again.")
    for task in found:
        if task.annotations:
            yield task
        else:
            report.note(SET_ASIDE, task.line)


def _note_unread(found: Sequence[Task], read: Collection[str | None], report: Report) -> None:
    if unread := list(dict.fromkeys(name for name, _ in values_of(found) if name not in read)):
        report.note(f"Annotations that are not read: {listed(unread)}")


def _keys(found: Iterable[Task]) -> list[str]:
    return list(dict.fromkeys(key for task in found for key in task.data))
