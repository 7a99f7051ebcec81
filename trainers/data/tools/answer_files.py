"""The files of `predict`, `select` and `annotate`, read back: without the columns they add, and with the right label.

The writers take the names of those columns from here.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from trainers.config.reading import FileOptions, LabelOptions, TextOptions
from trainers.data import names as column_names
from trainers.data.cells import cell, find, fold_name, is_list, key_of, without_keys
from trainers.data.examples import Columns
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.provenance import LABELLED_BY_MODEL, PROVENANCE
from trainers.data.report import Report, listed, shown
from trainers.data.tables import columns, numerals, text_columns
from trainers.data.tables.table import Table
from trainers.data.tools import label_studio
from trainers.data.values import may_be_no_label

NAME = "answers of predict or select"
BAR = "|"  # joins several labels in CSV
PAIR = ("text_a", "text_b")  # for doccano, which shows the two as one text
# Written where the other columns would not tell, and named as the flags that they stand for.
MULTI_LABEL, SINGLE_LABEL = "multi_label", "single_label"
MISSING_LABELS, DROP_COLUMNS = "missing_labels", "drop_columns"
_MARKS = (MULTI_LABEL, SINGLE_LABEL, MISSING_LABELS, DROP_COLUMNS)
ENTITY_COLUMNS = ["label", "score", "start", "end", "text", "line"]
_PREFIX = "input_"
_ADDED = re.compile("|".join([r"scores?|(label|score)_\d+|abstain|familiarity|notices", *_MARKS]))
_SCORE = re.compile(r"(0([.,]\d+)?|1([.,]0+)?|\d([.,]\d+)?[eE]-\d+)?")  # as a spreadsheet may save it too
_WORD = re.compile(r"""[^\s\[\]"',;|]+""")

Record = Mapping[Any, Any]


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


def beside(kept: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """Prefix the kept columns whose names the answer has `taken`. `input_label` gets another, so this can be undone."""
    return {_PREFIX + name if _bare(name) in taken else name: value for name, value in kept.items()}


def has_renamed(header: Collection[str], names: Iterable[str]) -> bool:
    """Return whether `beside` gave one of these columns another name."""
    return any(_PREFIX + name in header for name in names)


def are_read(options: FileOptions) -> bool:
    """Return whether files of answers are recognised. Otherwise they are read like any other table."""
    return options.follows("certain label column")


def layout_of(records: Sequence[Any]) -> Layout | None:
    """Return the layout if the first `records` of a file may be answers, or else None."""
    if not records or not all(isinstance(record, Mapping) for record in records):
        return None
    keys = [key for key in _keys(records) if isinstance(key, str)]
    has_lists = "labels" in keys and "scores" in keys and "score" not in keys[keys.index("labels") :]
    if (label := "labels" if has_lists else "label") not in keys:
        return None
    after = keys[keys.index(label) + 1 :]
    if after == [LABELLED_BY_MODEL] and "text" in keys:  # as `annotate` writes it
        labels = [record.get(label) for record in records]
        return Layout(label, (), ["text"], any(is_list(each) or cell(each).startswith("[") for each in labels), False)
    added = [key for key in keys if key == DROP_COLUMNS or (key in after and _ADDED.fullmatch(key))]
    if "explanation" in after and _are_explanations(records):
        added = [key for key in keys if key in added or (key in after and key in ("explanation", "nearest"))]
    classes = _scored_classes(records, label) if "scores" in added else set()
    has_our_pair = {"abstain", "familiarity"} <= set(added) or {"label_2", "score_2"} <= set(added)
    is_certain = bool(classes) or has_our_pair or any(mark in added for mark in _MARKS)
    places = _places(records) if "line" in keys else []
    scores = [cell(record.get("score")).strip() for record in records]
    if not classes:
        ends_in_answer = after[:1] == ["score"] and after == added
        if "score" not in keys or not _are_scores(scores) or not (is_certain or ends_in_answer or places):
            return None
        # `select` lists each input once, and not in the order of the pool, as a column of row numbers would.
        is_selection = len(set(places)) == len(places) and places != sorted(places)
        is_certain |= after[:1] == ["score"] and is_selection and keys.index("line") < keys.index(label)
        is_certain |= any(_PREFIX + name in keys for name in ("label", "score"))
        added = list(dict.fromkeys(["score", *added])) if is_certain else ["score"]
    if "familiarity" not in added:
        added = [key for key in added if key != "abstain"]
    inputs = []
    if places:
        at = keys.index("line")
        inputs = keys[at + 1 : keys.index(label)]
        added = [*(["file"] if keys[at - 1 : at] == ["file"] else []), "line", *added]
    multi_label = has_lists or MULTI_LABEL in added or any(BAR in each for each in scores)
    all_classes = MISSING_LABELS in added or any(map(may_be_no_label, classes))
    return Layout(label, added, inputs, multi_label, all_classes, is_certain)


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


def layout_of_tasks(tasks: Sequence[Record], keys: Iterable[str]) -> Layout:
    """Return the layout of pre-annotations whose data has these `keys`. The rest is in each task's `meta`."""
    meta = {key: value for task in tasks for key, value in label_studio.meta_of(task).items()}
    kept = meta["kept"] if is_list(meta.get("kept")) else ()
    inputs = [key for key in keys if key not in kept]
    return Layout(label_studio.control_of_ours(tasks), (), inputs, MULTI_LABEL in meta, MISSING_LABELS in meta)


def roles_in(table: Table, layout: Layout, options: LabelOptions, label: str | None) -> Columns:
    """Return what an earlier file calls the columns that our answers call label, text and pair.

    A wrong guess does no harm: the answers then lack a column that is read from that file, and are refused.
    """
    free = [name for name in table.names if name not in layout.inputs or name == layout.label]
    usual = (
        name
        for each in (*column_names.LABEL, *column_names.LIKELY_LABEL, *column_names.LABEL_LIST)
        for name in free
        if fold_name(name) == each
    )
    rows = [dict(zip(table.names, row.cells, strict=True)) for row in table.first_rows]
    last = (name for name in reversed(free) if 1 < len({row[name] for row in rows}) < len(rows))
    label = key_of(options.label_column, table.names) or label or next(usual, None) or next(last, None)
    if not isinstance(options, TextOptions):
        added = layout.added if layout.is_certain else ()
        return Columns(label=label, categorical=[name for name in table.names if name != label and name not in added])
    lengths = label_studio.texts(rows)
    places = text_columns.usual_pair(table.names) or (text_columns.usual_text(table.names), None)
    text, pair = (None if at is None else table.names[at] for at in places)
    text = key_of(options.text_column, table.names) or text or max(lengths, key=lengths.__getitem__, default=None)
    return Columns(label=label, text=text, pair=key_of(options.pair_column, table.names) or pair)


def labelled(
    records: Records, layout: Layout, options: LabelOptions, like: Columns | None, report: Report
) -> tuple[Records, str | None]:
    """Return the records to classify, and the key of their labels.

    `like` has the names that other files give the columns.
    """
    found = [(line, _with_pair(record)) for line, record in records]
    keys = _keys(record for _, record in found)
    if all(key in (layout.label, "file", *layout.added) for key in keys):
        raise report.error(
            "these answers are without their inputs. Predict again with --output-format label-studio, "
            "or with the input's columns in --keep-columns."
        )
    flags, names = [each for own in _flags(options).values() for each in own], _names(keys, layout, like)
    source = _source_of_labels([record for _, record in found], names, layout, options, like, report)
    target = source and (like.label if like and like.label and not is_chosen(options, like) else source)
    # A flag or the model may ask for a column that looks like ours, unless another one is waiting for that name.
    asked_for = {*map(fold_name, flags), *map(fold_name, columns.inputs(like) if like else ())}
    waiting = {target, *(names[key] for key in keys if key not in (source, names[key]))}
    unread = [key for key in (layout.label, *layout.added) if key in waiting or fold_name(key) not in asked_for]
    unread = [key for key in (*unread, *(key for key in keys if like and names[key] == target)) if key != source]
    if source == layout.label and layout.added:  # pre-annotations have a note of their own
        are = "are" if layout.is_certain else "have a 'score', so they may be"
        report.note(f"The labels {are} a model's, unless someone has corrected them")
    if unread and layout.is_certain:
        report.note(f"Columns of a model's answers, not read: {listed(dict.fromkeys(unread))}")
    names = {key: key if name == target else name for key, name in names.items() if key not in unread}
    names |= {source: target} if source else {}
    if any(map(str.isdigit, flags)):  # each column must stay in its place
        names = {key: key for key in keys}
        target = source
    split = options.multi_label or (like is not None and like.multi_label)

    def read(record: Record) -> dict[str, Any]:
        if source == layout.label:
            record = {**record, source: _labels(record, layout, split)}
        return {names[key]: None if key in unread else value for key, value in record.items() if key in names}

    def is_declined(record: Record) -> bool:
        is_unchecked = not layout.is_selection or record.get(layout.label) == []
        return source == layout.label and "abstain" in layout.added and is_unchecked and _is_true(record.get("abstain"))

    if declined := [line for line, record in found if is_declined(record)]:
        report.note("Answers that the model declined, left out unless their 'abstain' is set to false", *declined)
    return ((line, read(record)) for line, record in found if not is_declined(record)), target


def inputs(records: Records, keys: Sequence[str], layout: Layout, like: Columns) -> Records:
    """Yield the records with their inputs under the model's names. Every column stays, for --keep-columns."""
    names = _names([*keys, *(["pair"] if PAIR[1] in keys else [])], layout, like)
    moved = {key: name for key, name in names.items() if key != name and name in columns.inputs(like)}
    for line, record in records:
        record = _with_pair(record)
        yield line, {**record, **{name: record[key] for key, name in moved.items() if key in record}}


def _names(keys: Sequence[Any], layout: Layout, like: Columns | None) -> dict[Any, Any]:
    """Return each column's name before it was written, or the one that other files give it."""
    taken = {layout.label, *layout.added, "line"}
    names = {key: key.removeprefix(_PREFIX) if _bare(key) in taken else key for key in keys}
    for key, name in (("text", like.text), ("pair", like.pair)) if like else ():
        if key in names and name and find(name, list(map(str, keys))) is None:
            names[key] = name
    return names


def _source_of_labels(
    records: Sequence[Record],
    names: Mapping[Any, Any],
    layout: Layout,
    options: LabelOptions,
    like: Columns | None,
    report: Report,
) -> str | None:
    """Return the model's answer, or a column of true labels that was kept beside it. None for columns of 0 and 1."""
    kept = [key for key in names if key not in (layout.label, *layout.added, *layout.inputs, *PROVENANCE)]
    indicators = options.label_columns or (like.label_columns if like else ())
    if options.label_columns or (indicators and all(key_of(name, kept) for name in indicators)):
        return None
    if is_chosen(options, like):
        if (key := key_of(options.label_column, names)) is None:
            raise report.error(f"--label-column {shown(options.label_column)} is not among {listed(names)}.")
        return str(key)
    known = set(map(fold_name, columns.inputs(like))) if like else set()
    filled = [
        key for key in kept if fold_name(names[key]) not in known and any(cell(each.get(key)) for each in records)
    ]
    true = [key for key in filled if like and like.label and fold_name(names[key]) == fold_name(like.label)]
    if true and not layout.is_selection:
        return str(true[0])
    is_named = key_of(options.label_column, names) == layout.label
    if rivals := true or [key for key in filled if not is_named and _is_rival(records, key, layout.label)]:
        ours, holds = shown(layout.label), "holds" if layout.is_certain else "may hold"
        if like:
            advice = f"Put the right labels in {ours}, and delete {listed(rivals)}"
        else:
            advice = "Name the one to read with --label-column"
            advice += ", and leave out what is no feature with --drop-columns" * (DROP_COLUMNS in _flags(options))
        raise report.error(
            f"{ours} {holds} a model's answers, and {listed(rivals)} may hold the true labels. {advice}."
        )
    return layout.label


def is_chosen(options: LabelOptions, like: Columns | None) -> bool:
    """Return whether --label-column speaks of this file. It does not if it only repeats the name in the other files."""
    return options.label_column is not None and not (like and fold_name(options.label_column) == fold_name(like.label))


def _is_rival(records: Sequence[Record], key: Any, label: str) -> bool:
    """Return whether two columns have the same classes, however they join or spell them."""

    def words(name: Any) -> set[str]:
        values: list[Any] = [record.get(name) for record in records]
        written = {cell(item) for value in values for item in (value if is_list(value) else [value])}
        return {word.removesuffix(".0") for value in written for word in _WORD.findall(value.casefold())}

    own, ours = words(key), words(label)
    return bool(own & ours) and 2 * len(own & ours) >= max(len(own), len(ours))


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


def _with_pair(record: Record) -> Record:
    first, second = (record.get(key) for key in PAIR)
    if record.get("text") != f"{first}\n{second}":
        return record
    return without_keys(record, *PAIR) | {"text": first, "pair": second}


def _flags(options: FileOptions) -> dict[str, list[str]]:
    """Return the columns that each of the recipe's flags names."""
    given = {name: getattr(options, name) or () for name in options.names() if name.endswith(("_column", "_columns"))}
    return {name: columns.split_choices([own] if isinstance(own, str) else own, ()) for name, own in given.items()}


def _scored_classes(records: Sequence[Record], label: str) -> set[str]:
    """Return the classes under "scores", if each has a probability there and the labels are among them."""
    by_class = [record["scores"] for record in records if isinstance(record.get("scores"), Mapping)]
    if not all(_SCORE.fullmatch(cell(score)) for each in by_class for score in each.values()):
        return set()
    classes = {str(name) for each in by_class for name in each}
    values: list[Any] = [record.get(label) for record in records]
    labels = {cell(item) for value in values for item in (value if is_list(value) else [value])}
    return classes if classes & labels or not labels else set()


def _places(records: Sequence[Record]) -> list[tuple[str, int]]:
    """Return each input's file and line. Empty unless "line" has numbers that mostly differ."""
    written = [(cell(record.get("file")), cell(record.get("line")).strip().removesuffix(".0")) for record in records]
    if not all(re.fullmatch(r"\d{0,18}", line) for _, line in written):
        return []
    places = [(file, int(line)) for file, line in written if line]  # a person may have added rows
    return places if 2 * len(set(places)) > len(places) else []


def _are_scores(cells: Sequence[str]) -> bool:
    """Return whether the cells are probabilities, except for a few words such as n/a in rows that a person added."""
    scores = [score for each in cells for score in each.split(BAR)]
    others = [score for score in scores if not _SCORE.fullmatch(score)]
    if 5 * len(others) > len(scores) or any(map(numerals.is_number, others)):
        return False
    return not {"0"} <= set(scores) <= {"0", "1", ""}


def _are_explanations(records: Sequence[Record]) -> bool:
    """Return whether "explanation" has the weights of `predict --explain`, and not a person's words."""
    return any(re.search(r"""['"]weight['"]: """, str(record.get("explanation"))) for record in records)


def _is_true(value: Any) -> bool:
    return fold_name(cell(value)) in ("true", "1")


def _keys(records: Iterable[Record]) -> list[Any]:
    return list(dict.fromkeys(key for record in records for key in record))


def _bare(name: Any) -> Any:
    return re.sub(f"^({_PREFIX})+", "", name) if isinstance(name, str) else name
