"""Places the training file's columns in a table that does not name them."""

from collections.abc import Sequence

from trainers.data.examples import Columns
from trainers.data.report import listed, shown
from trainers.data.tables import labels, numerals, units
from trainers.data.tables.table import Table

_FEWEST_IN_SENTENCE = 3  # words, on average


def of(table: Table, like: Columns, inputs: Sequence[str], needed: Sequence[str]) -> dict[str, int]:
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
            f"{text_flags(like)}"
        )
    layouts = [dict(zip(needed, places, strict=True)) for places in orders]
    if len(layouts) > 1:
        layouts = [layout for layout in layouts if _suits(table, like, layout)]
    if len(layouts) != 1:
        either = " or ".join(f"({listed(order)})" for order in orders.values())
        raise table.report.error(
            f"the {len(table.names)} columns have no names, and could be {either}. "
            f"Add a header that names them.{text_flags(like)}"
        )
    if misplaced := _misplaced_text(table, like, layouts[0]):
        raise table.report.error(f"{misplaced} Add a header that names the columns.{text_flags(like)}")
    return layouts[0]


def text_flags(like: Columns) -> str:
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
        lone_words = layout.keys().isdisjoint(like.targets) and labels.words(values) <= 1
        for other in range(len(table.names)):
            rivals = _values(table, other)
            if other in texts or not values or not rivals or _are_numbers(rivals):
                continue
            if _are_numbers(values) or (lone_words and labels.words(rivals) >= _FEWEST_IN_SENTENCE):
                return (
                    f"by the training data's order a text is in column {index + 1}, but that holds "
                    f"{shown(values[-1])} where column {other + 1} holds {shown(rivals[-1])}."
                )
    return None


def _values(table: Table, index: int) -> list[str]:
    return [row.cells[index] for row in table.first_rows if not numerals.is_missing(row.cells[index])]


def _are_numbers(values: Sequence[str]) -> bool:
    return sum(map(numerals.is_number, values)) > 0.8 * len(values)
