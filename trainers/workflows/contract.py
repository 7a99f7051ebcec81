"""What differs between two exports for the programs that call them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trainers.config.run import cost_words
from trainers.data.report import listed, shown
from trainers.data.tables import units
from trainers.tasks.costs import costs_of
from trainers.tasks.registry import load_task
from trainers.tasks.task import Task


class Change(NamedTuple):
    message: str  # what the new model does
    breaks: bool = False  # whether a program that was written for the old one may fail, or be misled


def contract_changes(old: tuple[Mapping[str, Any], Path], new: tuple[Mapping[str, Any], Path]) -> list[Change]:
    """Compare two exports, each given as its manifest and its folder."""
    before, now = (load_task(dict(manifest), folder) for manifest, folder in (old, new))
    targets = (manifest.get("abstention", {}).get("target_precision") for manifest, _ in (old, new))
    return [
        *_answers(before, now),
        *_inputs(before, now),
        *_abstention(*targets),
        *_costs(before, now),
        *_rules(before, now),
    ]


def _answers(old: Task, new: Task) -> Iterator[Change]:
    if old.metric != new.metric:
        yield Change(f"It gives another kind of answer, scored by {new.metric} and not by {old.metric}.", breaks=True)
        return
    if lost := old.labels_lacking_in(new):
        yield Change(f"It has lost the labels {listed(lost)}.", breaks=True)
    if added := new.labels_lacking_in(old):
        yield Change(f"It has the new labels {listed(added)}.")


def _inputs(old: Task, new: Task) -> Iterator[Change]:
    before, now = old.featurizer.input_names, new.featurizer.input_names
    if lost := [name for name in before if name not in now]:
        yield Change(f"It no longer reads the columns {listed(lost)}.", breaks=True)
    if added := [name for name in now if name not in before]:
        yield Change(f"It needs the new columns {listed(added)}.", breaks=True)
    if before != now and not lost and not added:
        yield Change("Its columns are in another order, so it would misread a row that has no names.", breaks=True)
    old_kinds, new_kinds = (
        {name: kind for kind, names in each.columns.features.items() for name in names} for each in (old, new)
    )
    for name in (name for name in old_kinds if name in new_kinds):
        if old_kinds[name] != new_kinds[name]:
            yield Change(f"It reads {shown(name)} as a {new_kinds[name]} column, not as a {old_kinds[name]} one.")
        old_unit, new_unit = (each.columns.units.get(name) for each in (old, new))
        if old_unit and new_unit and units.key(old_unit) != units.key(new_unit):
            yield Change(f"It reads {shown(name)} in {shown(new_unit)}, not in {shown(old_unit)}.", breaks=True)


def _abstention(old: float | None, new: float | None) -> Iterator[Change]:
    """Compare the target precisions. None is a model that answers every input."""
    if old and not new:
        yield Change(f"It has stopped abstaining. The old model did, for a precision of {old:g}.", breaks=True)
    elif new and not old:
        yield Change(f"It has started to abstain, for a precision of {new:g}.")
    elif old and new and old != new:
        yield Change(f"It abstains for a precision of {new:g}, not of {old:g}.", breaks=new < old)


def _rules(old: Task, new: Task) -> Iterator[Change]:
    if old.rules and not new.rules:
        yield Change("It has no rules. The old model has some.", breaks=True)
    elif old.rules != new.rules:
        yield Change("It has other rules." if old.rules else "It has rules, and the old model has none.")


def _costs(old: Task, new: Task) -> Iterator[Change]:
    if costs_of(old) != costs_of(new):
        before, now = (" ".join(cost_words(costs_of(each))) or "none" for each in (old, new))
        drops_a_cost = not costs_of(old).keys() <= costs_of(new).keys()
        yield Change(f"It has --cost {now}, not {before}. Costs move the labels.", breaks=drops_a_cost)
