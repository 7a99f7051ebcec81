"""The Label Studio project that an export came from. A model keeps it, so that its pre-annotations fit."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from trainers.data.cells import cell, is_list
from trainers.data.examples import Columns, Control, Project
from trainers.data.tools.label_studio import Task, is_own, is_span, labels_of, values_of


def project_of(found: Sequence[Task], controls: Collection[str], renamed: dict[str, str] | None = None) -> Project:
    """Describe the project and the `controls` that are read. `renamed` maps keys of the data to column names."""
    tasks = [task for task in found if not task.foreign]
    paths = {key: path for task in tasks for key, path in task.paths.items()}
    counts = Counter(key for task in tasks for key, value in task.data.items() if value is not None)
    keys = [key for key, count in counts.items() if key in paths or (2 * count > len(tasks) and not is_own(key))]
    return {
        "controls": [_control(tasks, name) for name in controls],
        "data": {(renamed or {}).get(key, key): paths.get(key, [key]) for key in keys if key not in controls},
    }


def controls_of(columns: Columns, kind: str) -> Sequence[Control]:
    """Return the project's controls, or one of this `kind` if none is known.

    A flat export writes single choices under the name of their control.
    """
    project = columns.label_studio
    if project is None:
        return [{"from_name": "label", "to_name": "text", "type": kind, "values": {}}]
    return project["controls"] or [{"from_name": columns.label or "label", "to_name": None, "type": kind, "values": {}}]


def inherited(columns: Columns, earlier: Columns) -> Columns:
    """Return the columns with the earlier model's Label Studio project, if their own file tells of none."""
    project = earlier.label_studio
    if columns.label_studio or not project or (columns.pair is None) != (earlier.pair is None):
        return columns
    names = {old: new for old, new in ((earlier.text, columns.text), (earlier.pair, columns.pair)) if old}
    data = {names.get(name, name) or "text": path for name, path in project["data"].items()}
    return replace(columns, label_studio={"controls": controls_of(earlier, "choices"), "data": data})


def _control(tasks: Sequence[Task], name: str) -> Control:
    kind, values = "choices", {}
    for value in (value for own, value in values_of(tasks) if own == name):
        if is_span(value):
            kind = "labels"
        elif labels_of(value) is not None:
            kind = next(each for each in ("choices", "taxonomy", "rating") if value.get(each) is not None)
        else:
            continue
        written: Any = value[kind] if is_list(value[kind]) else [value[kind]]
        for label, each in zip(labels_of(value) or written, written, strict=True):
            values[cell(label).strip()] = list(map(cell, each)) if is_list(each) else cell(each)
    to_name = next((task.to_names[name] for task in tasks if name in task.to_names), None)
    return {"from_name": name, "to_name": to_name, "type": kind, "values": values}
