"""Finds columns in a table: those that a flag names, and those of the training file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from trainers.config.settings import flag, suggestion
from trainers.data import names
from trainers.data.cells import find, fold, pick
from trainers.data.examples import Columns
from trainers.data.report import listed, shown
from trainers.data.tables import positions
from trainers.data.tables.table import Table


def chosen(table: Table, setting: str, choice: str) -> int:
    index = pick(choice, table.names)
    if index is None:
        raise table.report.error(
            f"{flag(setting)} {shown(choice)} is not a column. Give a number from 1 to {len(table.names)}, "
            f"or one of {listed(table.names)}.{suggestion(choice, table.names)}"
        )
    return index


def all_chosen(table: Table, setting: str, choices: Sequence[str]) -> list[int]:
    return [chosen(table, setting, choice) for choice in parted(choices, table.names)]


def parted(choices: Sequence[str], heading: Sequence[str]) -> list[str]:
    """Split each choice at its commas, unless a column has that whole name."""
    split = ([choice] if find(choice, heading) is not None else choice.split(",") for choice in choices)
    return [part.strip() for parts in split for part in parts if part.strip()]


def expected_names(like: Columns | None, *choices: str | None) -> list[str]:
    """Return the names whose presence marks a row as the header."""
    given = [choice for choice in choices if choice and not choice.isdigit()]
    return [*given, *(like.names or inputs(like) if like else ())]


def inputs(like: Columns) -> list[str]:
    """Return the columns that the model reads, in the training file's order."""
    used = dict.fromkeys(name for name in chain((like.text, like.pair), *like.features.values()) if name is not None)
    return [name for name in like.names if name in used] or list(used)


def had_header(like: Columns) -> bool:
    return any(name != names.by_position(index) for index, name in enumerate(like.names)) or not like.names


def by_flag(table: Table, name: str, setting: str, choice: str | None) -> dict[str, int]:
    """Return where a flag puts the training file's column `name`.

    A flag that only repeats the name leaves it to `match`.
    """
    return {} if choice is None or fold(choice) == fold(name) else {name: chosen(table, setting, choice)}


def match(
    table: Table, like: Columns, wanted: Sequence[str], settled: Mapping[str, int], names_only: bool = False
) -> list[int]:
    """Return where the training file's `wanted` columns are in this table.

    `settled` holds those that were placed already.
    """
    exact = {name: index for index, name in enumerate(table.names)} if table.named else {}
    loose = {fold(name): index for name, index in reversed(exact.items())}
    if like.label is not None and not had_header(like):
        loose |= {fold(like.label): loose[name] for name in reversed(names.LABEL) if name in loose}
    found = {name: settled.get(name, exact.get(name, loose.get(fold(name)))) for name in wanted}
    missing = [name for name, index in found.items() if index is None]
    if missing and table.named and (names_only or had_header(like)):
        raise table.report.error(
            f"the training data's column(s) {listed(missing)} are missing; there are only {listed(table.names)}. "
            f"Add or rename them.{positions.text_flags(like)}"
        )
    placed = positions.of(table, like, inputs(like), missing) if missing else {}
    places = [placed[name] if index is None else index for name, index in found.items()]
    if len(set(places)) < len(places):
        twice = table.names[Counter(places).most_common(1)[0][0]]
        raise table.report.error(
            f"the column {shown(twice)} would stand for two of {listed(wanted)}. "
            "Give the columns the training data's names and order, or check the column flags."
        )
    return places


def described(table: Table, wanted: Sequence[str], places: Sequence[int], most: int = 12) -> str:
    """Describe which columns are read, and as what."""
    parts = []
    for name, index in zip(wanted[:most], places, strict=False):
        source = shown(table.names[index]) if table.named else names.by_position(index)
        parts.append(source if fold(name) == fold(table.names[index]) else f"{source} as {shown(name)}")
    return f"reading {', '.join(parts)}" + (f" and {len(wanted) - most:,} more" if len(wanted) > most else "")
