"""Finds columns in a table: those that a flag names, and those of the training file, by name or by position."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from trainers.config.settings import flag, suggestion
from trainers.data import names
from trainers.data.cells import find, fold_name, pick
from trainers.data.examples import Columns
from trainers.data.report import listed, shown
from trainers.data.tables import label_checks, numerals, units
from trainers.data.tables.table import Table

_FEWEST_IN_SENTENCE = 3  # words, on average


def chosen(table: Table, setting: str, choice: str) -> int:
    index = pick(choice, table.names)
    if index is None:
        raise table.report.error(
            f"{flag(setting)} {shown(choice)} is not a column. Give a number from 1 to {len(table.names)}, "
            f"or one of {listed(table.names)}.{suggestion(choice, table.names)}"
        )
    return index


def all_chosen(table: Table, setting: str, choices: Sequence[str]) -> list[int]:
    return [chosen(table, setting, choice) for choice in split_choices(choices, table.names)]


def split_choices(choices: Sequence[str], heading: Sequence[str]) -> list[str]:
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
    return {} if choice is None or fold_name(choice) == fold_name(name) else {name: chosen(table, setting, choice)}


def match(
    table: Table, like: Columns, wanted: Sequence[str], settled: Mapping[str, int], names_only: bool = False
) -> list[int]:
    """Return where the training file's `wanted` columns are in this table.

    `settled` holds those that were placed already.
    """
    exact = {name: index for index, name in enumerate(table.names)} if table.named else {}
    loose = {fold_name(name): index for name, index in reversed(exact.items())}
    if like.label is not None and not had_header(like):
        loose |= {fold_name(like.label): loose[name] for name in reversed(names.LABEL) if name in loose}
    found = {name: settled.get(name, exact.get(name, loose.get(fold_name(name)))) for name in wanted}
    missing = [name for name, index in found.items() if index is None]
    if missing and table.named and (names_only or had_header(like)):
        raise table.report.error(
            f"the training data's column(s) {listed(missing)} are missing; there are only {listed(table.names)}. "
            f"Add or rename them.{_text_flags_advice(like)}"
        )
    placed = _by_position(table, like, inputs(like), missing) if missing else {}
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
        parts.append(source if fold_name(name) == fold_name(table.names[index]) else f"{source} as {shown(name)}")
    return f"reading {', '.join(parts)}" + (f" and {len(wanted) - most:,} more" if len(wanted) > most else "")


def _by_position(table: Table, like: Columns, inputs: Sequence[str], needed: Sequence[str]) -> dict[str, int]:
    """Return the indices of the `needed` columns in a table without their names.

    A row holds all the training columns, or those less the label, the unused ones, or both.
    """
    unlabelled = [name for name in like.names if name not in like.targets]
    used = [name for name in like.names if name in (*inputs, *like.targets)]
    orders = {
        tuple(map(order.index, needed)): order
        for order in (like.names, unlabelled, inputs, used)
        if len(order) == len(table.names) and set(needed) <= set(order)
    }
    if not orders:
        raise table.report.error(
            f"there are {len(table.names)} column(s) without the training data's names, which were "
            f"{listed(like.names or needed)}. Give the same columns in that order, or a header that names them."
            f"{_text_flags_advice(like)}"
        )
    layouts = [dict(zip(needed, places, strict=True)) for places in orders]
    if len(layouts) > 1:
        layouts = [layout for layout in layouts if _suits(table, like, layout)]
    if len(layouts) != 1:
        either = " or ".join(f"({listed(order)})" for order in orders.values())
        raise table.report.error(
            f"the {len(table.names)} columns have no names, and could be {either}. "
            f"Add a header that names them.{_text_flags_advice(like)}"
        )
    if misplaced := _misplaced_text(table, like, layouts[0]):
        raise table.report.error(f"{misplaced} Add a header that names the columns.{_text_flags_advice(like)}")
    return layouts[0]


def _text_flags_advice(like: Columns) -> str:
    """Return a sentence of advice for an error message, if the model reads text."""
    if like.pair is not None:
        return " Or say where the texts are with --text-column and --pair-column."
    return "" if like.text is None else " Or give --text-column, or --format lines to predict on each whole line."


def _suits(table: Table, like: Columns, layout: dict[str, int]) -> bool:
    numeric = (
        [units.bare(value, like.units.get(name)) for value in _values(table, layout[name])]
        for name in like.numeric
        if name in layout
    )
    return all(_are_numbers(values) for values in numeric if values) and not _misplaced_text(table, like, layout)


def _misplaced_text(table: Table, like: Columns, layout: dict[str, int]) -> str | None:
    """Return what shows that the text is in another column than the layout has it."""
    texts = [layout[name] for name in (like.text, like.pair) if name in layout]
    for index in texts:
        values = _values(table, index)
        # Labels can be phrases too, so where they are read only numbers tell.
        lone_words = layout.keys().isdisjoint(like.targets) and label_checks.mean_words(values) <= 1
        for other in range(len(table.names)):
            rivals = _values(table, other)
            if other in texts or not values or not rivals or _are_numbers(rivals):
                continue
            if _are_numbers(values) or (lone_words and label_checks.mean_words(rivals) >= _FEWEST_IN_SENTENCE):
                return (
                    f"by the training data's order a text is in column {index + 1}, but that holds "
                    f"{shown(values[-1])} where column {other + 1} holds {shown(rivals[-1])}."
                )
    return None


def _values(table: Table, index: int) -> list[str]:
    return [row.cells[index] for row in table.first_rows if not numerals.is_missing(row.cells[index])]


def _are_numbers(values: Sequence[str]) -> bool:
    return sum(map(numerals.is_number, values)) > 0.8 * len(values)
