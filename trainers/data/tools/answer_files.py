"""Reads a file of `predict`, `select` or `annotate` back: without the columns they add, and with the right label.

`answer_layouts` recognises such a file. Here, `like` has the names that the model or other files give the columns.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from trainers.config.reading import FileOptions, LabelOptions, TextOptions
from trainers.data import names as column_names
from trainers.data.cells import cell, find, fold_name, is_list, key_of, without_keys
from trainers.data.examples import Columns, Position
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.provenance import PROVENANCE
from trainers.data.report import Report, listed, shown
from trainers.data.tables import columns, text_columns
from trainers.data.tables.table import Table
from trainers.data.tools import label_studio
from trainers.data.tools.answer_columns import BAR, DROP_COLUMNS, PAIR, original_name
from trainers.data.tools.answer_layouts import Layout, Record, keys_of, values_under
from trainers.utils.errors import InputError

_WORD = re.compile(r"""[^\s\[\]"',;|]+""")

_Names = Mapping[Any, Any]  # from a column's key in the file to the name that it is read under


def labelled(
    records: Records, layout: Layout, options: LabelOptions, like: Columns | None, report: Report
) -> tuple[Records, str | None]:
    """Return the records to classify, and the key of their labels."""
    numbered = [(line, _with_pair(record)) for line, record in records]
    rows = [record for _, record in numbered]
    keys = keys_of(rows)
    _require_inputs(keys, layout, report)

    names = _names(keys, layout, like)
    label_key = _source_of_labels(rows, names, layout, options, like, report)
    label_name = _label_name(label_key, options, like)
    unread = _unread_keys(names, label_key, label_name, layout, options, like)
    _note_columns(label_key, unread, layout, report)

    if label_key == layout.label:
        records = _with_label_lists(_without_declined(numbered, layout, report), layout, options, like)
    else:
        records = iter(numbered)

    if any(name.isdigit() for name in _named_by_flags(options)):  # a flag counts columns, so none may move
        return _emptied(records, unread), label_key
    return _renamed(records, _final_names(names, unread, label_key, label_name)), label_name


def inputs(records: Records, keys: Sequence[str], layout: Layout, like: Columns) -> Records:
    """Yield the records with their inputs under the model's names. Every column stays, for --keep-columns."""
    names = _names([*keys, *(["pair"] if PAIR[1] in keys else [])], layout, like)
    moved = {key: name for key, name in names.items() if key != name and name in columns.inputs(like)}
    for line, record in records:
        record = _with_pair(record)
        yield line, {**record, **{name: record[key] for key, name in moved.items() if key in record}}


def settled(
    layout: Layout, keys: Sequence[str], options: LabelOptions, read: Collection[str] | None, report: Report
) -> Layout | None:
    """Resolve an uncertain layout, and return None if the table is the user's own.

    `read` has the columns that are read from other files, if any. Only a table's features depend on the result, so only
    a table is refused where nothing tells.
    """
    if layout.is_certain:
        return layout
    flags = {name: {key_of(each, keys) for each in own} for name, own in _flags(options).items()}
    if "score" in flags.get(DROP_COLUMNS, ()):
        return layout._replace(added=[key for key in layout.added if key in flags[DROP_COLUMNS]])
    if any("score" in own for own in flags.values()) or find("score", list(read or ())) is not None:
        return None
    if read is None and DROP_COLUMNS in flags:
        raise report.error(
            "'label' and 'score' may be a model's answers, or columns of your own. Give --drop-columns "
            f"{' '.join(layout.added)} for answers, or --numeric-columns score to learn from the score."
        )
    return layout


def roles_in(table: Table, layout: Layout, options: LabelOptions, label: str | None) -> Columns:
    """Return what an earlier file calls the columns that our answers call label, text and pair.

    A wrong guess does no harm: the answers then lack a column that is read from that file, and are refused.
    """
    rows = [dict(zip(table.names, row.cells, strict=True)) for row in table.first_rows]
    label = key_of(options.label_column, table.names) or label or _guess_label(table.names, rows, layout)
    if not isinstance(options, TextOptions):
        added = layout.added if layout.is_certain else ()
        return Columns(label=label, categorical=[name for name in table.names if name != label and name not in added])
    lengths = label_studio.texts(rows)
    places = text_columns.usual_pair(table.names) or (text_columns.usual_text(table.names), None)
    text, pair = (None if at is None else table.names[at] for at in places)
    text = key_of(options.text_column, table.names) or text or max(lengths, key=lengths.__getitem__, default=None)
    return Columns(label=label, text=text, pair=key_of(options.pair_column, table.names) or pair)


def is_chosen(options: LabelOptions, like: Columns | None) -> bool:
    """Return whether --label-column speaks of this file. It does not if it only repeats the name in the other files."""
    return options.label_column is not None and not (like and fold_name(options.label_column) == fold_name(like.label))


# Which column has the labels


def _guess_label(names: Sequence[str], rows: Sequence[Record], layout: Layout) -> str | None:
    """Return the column with a usual name for labels, or else the last one whose values vary and repeat."""
    candidates = [name for name in names if name not in layout.inputs or name == layout.label]
    for usual in (*column_names.LABEL, *column_names.LIKELY_LABEL, *column_names.LABEL_LIST):
        for name in candidates:
            if fold_name(name) == usual:
                return name
    for name in reversed(candidates):
        if 1 < len({row[name] for row in rows}) < len(rows):
            return name
    return None


def _source_of_labels(
    rows: Sequence[Record], names: _Names, layout: Layout, options: LabelOptions, like: Columns | None, report: Report
) -> str | None:
    """Return the model's answer, or a column of true labels that was kept beside it. None for columns of 0 and 1."""
    kept = [key for key in names if key not in (layout.label, *layout.added, *layout.inputs, *PROVENANCE)]
    if options.label_columns or _has_indicator_columns(kept, like):
        return None
    chosen = key_of(options.label_column, names)
    if is_chosen(options, like):
        if chosen is None:
            raise report.error(f"--label-column {shown(options.label_column)} is not among {listed(names)}.")
        return str(chosen)

    model_inputs = _folded_inputs(like)
    candidates = [key for key in kept if fold_name(names[key]) not in model_inputs and _has_values(rows, key)]
    if like and like.label:
        true_labels = [key for key in candidates if fold_name(names[key]) == fold_name(like.label)]
        if true_labels and layout.is_selection:  # a person may have corrected either column
            raise _ambiguous_labels(true_labels, layout, options, like, report)
        if true_labels:
            return str(true_labels[0])
    if chosen != layout.label:
        rivals = [key for key in candidates if _have_same_classes(rows, key, layout.label)]
        if rivals:
            raise _ambiguous_labels(rivals, layout, options, like, report)
    return layout.label


def _has_indicator_columns(keys: Sequence[Any], like: Columns | None) -> bool:
    """Return whether the other files have their labels as columns of 0 and 1, and this one has them all."""
    if like is None or not like.label_columns:
        return False
    return all(key_of(name, keys) for name in like.label_columns)


def _has_values(rows: Sequence[Record], key: Any) -> bool:
    return any(cell(row.get(key)) for row in rows)


def _have_same_classes(rows: Sequence[Record], key: Any, other_key: Any) -> bool:
    """Return whether two columns share at least half of their classes, however they join or spell them."""
    words, other_words = _words_under(key, rows), _words_under(other_key, rows)
    shared = words & other_words
    return bool(shared) and 2 * len(shared) >= max(len(words), len(other_words))


def _words_under(key: Any, rows: Sequence[Record]) -> set[str]:
    return {word.removesuffix(".0") for value in values_under(key, rows) for word in _WORD.findall(value.casefold())}


def _ambiguous_labels(
    rivals: Sequence[Any], layout: Layout, options: LabelOptions, like: Columns | None, report: Report
) -> InputError:
    ours = shown(layout.label)
    holds = "holds" if layout.is_certain else "may hold"
    if like:
        advice = f"Put the right labels in {ours}, and delete {listed(rivals)}"
    else:
        advice = "Name the one to read with --label-column"
        if DROP_COLUMNS in _flags(options):
            advice += ", and leave out what is no feature with --drop-columns"
    return report.error(f"{ours} {holds} a model's answers, and {listed(rivals)} may hold the true labels. {advice}.")


# Which columns are read, and under what names


def _require_inputs(keys: Sequence[Any], layout: Layout, report: Report) -> None:
    if all(key in (layout.label, "file", *layout.added) for key in keys):
        raise report.error(
            "these answers are without their inputs. Predict again with --output-format label-studio, "
            "or with the input's columns in --keep-columns."
        )


def _names(keys: Sequence[Any], layout: Layout, like: Columns | None) -> _Names:
    """Return each column's name before it was written, or the one that other files give it."""
    taken = {layout.label, *layout.added, "line"}
    names = {key: original_name(key, taken) for key in keys}
    if like is None:
        return names
    for key, name in (("text", like.text), ("pair", like.pair)):
        if key in names and name and find(name, list(map(str, keys))) is None:
            names[key] = name
    return names


def _label_name(label_key: str | None, options: LabelOptions, like: Columns | None) -> str | None:
    """Return the name that the labels are read under: that of the other files, unless --label-column gives another."""
    if label_key and like and like.label and not is_chosen(options, like):
        return like.label
    return label_key


def _unread_keys(
    names: _Names,
    label_key: str | None,
    label_name: str | None,
    layout: Layout,
    options: LabelOptions,
    like: Columns | None,
) -> list[Any]:
    """Return the columns to leave out: those of the answer, and any that would clash with the labels."""
    # A flag or the model may ask for a column that looks like ours, unless another one needs that name.
    asked_for = {fold_name(name) for name in _named_by_flags(options)} | _folded_inputs(like)
    needed_names = {name for key, name in names.items() if key != name and key != label_key} | {label_name}
    unread = [key for key in (layout.label, *layout.added) if key in needed_names or fold_name(key) not in asked_for]
    if like:
        unread += [key for key, name in names.items() if name == label_name]
    return [key for key in unread if key != label_key]


def _final_names(names: _Names, unread: Collection[Any], label_key: str | None, label_name: str | None) -> _Names:
    """Return the names of the columns that are read. Only the labels may take `label_name`."""
    final = {key: key if name == label_name else name for key, name in names.items() if key not in unread}
    if label_key:
        final[label_key] = label_name
    return final


def _note_columns(label_key: str | None, unread: Sequence[Any], layout: Layout, report: Report) -> None:
    if label_key == layout.label and layout.added:  # pre-annotations have a note of their own
        are = "are" if layout.is_certain else "have a 'score', so they may be"
        report.note(f"The labels {are} a model's, unless someone has corrected them")
    if unread and layout.is_certain:
        report.note(f"Columns of a model's answers, not read: {listed(dict.fromkeys(unread))}")


def _folded_inputs(like: Columns | None) -> set[str]:
    return {fold_name(name) for name in columns.inputs(like)} if like else set()


def _named_by_flags(options: FileOptions) -> list[str]:
    return [name for names in _flags(options).values() for name in names]


def _flags(options: FileOptions) -> dict[str, list[str]]:
    """Return the columns that each of the recipe's flags names."""
    given = {name: getattr(options, name) or () for name in options.names() if name.endswith(("_column", "_columns"))}
    return {name: columns.split_choices([own] if isinstance(own, str) else own, ()) for name, own in given.items()}


# The records


def _with_pair(record: Record) -> Record:
    """Split the one text that doccano shows into the pair that it was made of."""
    first, second = (record.get(key) for key in PAIR)
    if record.get("text") != f"{first}\n{second}":
        return record
    return without_keys(record, *PAIR) | {"text": first, "pair": second}


def _without_declined(numbered: Sequence[tuple[Position, Record]], layout: Layout, report: Report) -> Records:
    declined = [line for line, record in numbered if _is_declined(record, layout)]
    if declined:
        report.note("Answers that the model declined, left out unless their 'abstain' is set to false", *declined)
    return ((line, record) for line, record in numbered if not _is_declined(record, layout))


def _is_declined(record: Record, layout: Layout) -> bool:
    """Return whether the model abstained, and no person has checked the answer since."""
    if "abstain" not in layout.added:
        return False
    is_unchecked = not layout.is_selection or record.get(layout.label) == []
    return is_unchecked and fold_name(cell(record.get("abstain"))) in ("true", "1")


def _with_label_lists(records: Records, layout: Layout, options: LabelOptions, like: Columns | None) -> Records:
    split = options.multi_label or (like is not None and like.multi_label)
    for line, record in records:
        yield line, {**record, layout.label: _labels(record, layout, split)}


def _labels(record: Record, layout: Layout, split: bool) -> Any:
    """Return a record's labels as a list, whose items are never split. With `split`, a flag or the model does that."""
    value = record.get(layout.label)
    if not isinstance(value, str) or not (layout.is_certain or layout.multi_label):
        return value
    if not layout.multi_label:
        return [value] if value.strip() and not split else value
    if value.lstrip().startswith("[") and is_list(found := literals.parsed(value)):
        return found
    return [label for label in value.split(BAR) if label.strip()]


def _renamed(records: Records, names: _Names) -> Records:
    """Yield the records with only the columns in `names`, each under its new name."""
    for line, record in records:
        yield line, {names[key]: value for key, value in record.items() if key in names}


def _emptied(records: Records, unread: Collection[Any]) -> Records:
    """Yield the records with every column in its place, and no values in the `unread` ones."""
    for line, record in records:
        yield line, {key: None if key in unread else value for key, value in record.items()}
