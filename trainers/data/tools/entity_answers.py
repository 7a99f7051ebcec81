"""The entities that `predict` and `select` write, read back."""

from collections.abc import Mapping, Sequence
from typing import Any

from trainers.config.reading import NerOptions
from trainers.data.cells import cell, fold_name, is_list, key_of, peek, without_keys, without_names
from trainers.data.entities.annotations import KEYS
from trainers.data.examples import Position
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.report import Report, listed, shown
from trainers.data.tools import answer_columns, answer_layouts

_UNCHECKED = "The entities are a model's, unless someone has corrected them"


def labelled(records: Records, options: NerOptions, report: Report) -> Records:
    """Convert our own answers to records with a "text" and its spans. Other records stay as they are."""
    first, records = peek(records)
    sample = [record for _, record in first if isinstance(record, Mapping)]
    if has_entity_rows(sample):
        if (key := whole_text(sample)) is None:
            raise report.error(
                "this has a row for each entity, without the texts that they stand in. "
                "Predict again with --output-format jsonl."
            )
        report.format.append(answer_layouts.NAME)
        report.note(_UNCHECKED)
        report.note("There is a row for each entity, so any texts without one are missing")
        return _under(by_text(records, key), "spans", options.tag_column)
    if (ours := _key_of_spans(sample)) is None:
        return records
    others = [
        key for key in sample[0] if key not in ("text", ours) and fold_name(str(key).removeprefix("input_")) in KEYS
    ]
    if (chosen := key_of(options.tag_column, sample[0])) not in (None, ours):
        return ((line, _with_kept_relations(record)) for line, record in records)
    rivals = [key for key in others if any(_holds_spans(record.get(key)) for record in sample)]
    if rivals and chosen is None:
        raise report.error(
            f"{shown(ours)} holds a model's entities, and {listed(rivals)} may hold the true ones. "
            "Name the one to read with --tag-column."
        )
    if ours == "entities":  # doccano's own exports look as ours for it do
        report.note(_UNCHECKED)
    records = ((line, with_quotes(without_keys(record, *others), "label")) for line, record in records)
    return records if chosen else _under(records, ours, options.tag_column)


def _with_kept_relations(record: Any) -> Any:
    """Put the input's own relations in place of the model's, which point at the model's entities."""
    if not isinstance(record, Mapping) or "relations" not in record:
        return record
    return {**without_keys(record, "input_relations"), "relations": record.get("input_relations")}


def has_relations(sample: Sequence[Mapping[Any, Any]]) -> bool:
    """Return whether the rows of a table are a model's entities and relations."""
    return bool(sample) and "relations" in sample[0] and _key_of_spans(sample) is not None


def has_entity_rows(sample: Sequence[Mapping[Any, Any]]) -> bool:
    return (
        bool(sample)
        and set(answer_columns.ENTITY_COLUMNS) <= sample[0].keys()
        and bool(answer_layouts.layout_of(sample))
    )


def whole_text(sample: Sequence[Mapping[Any, Any]]) -> Any:
    """Return the kept column in which most entities stand at their offsets, or None."""

    def quotes(row: Mapping[Any, Any], key: Any) -> bool:
        start, end = (cell(row.get(name)).strip() for name in ("start", "end"))
        return start.isdecimal() and end.isdecimal() and cell(row.get(key))[int(start) : int(end)] == row.get("text")

    kept = (key for key in sample[0] if key not in answer_columns.ENTITY_COLUMNS)
    return next((key for key in kept if 2 * sum(quotes(row, key) for row in sample) > len(sample)), None)


def by_text(rows: Records, key: Any) -> Records:
    texts: dict[tuple[str, str], tuple[Position, dict[str, Any]]] = {}
    for line, row in rows:
        kept = without_names(without_keys(row, *answer_columns.ENTITY_COLUMNS), *KEYS)
        whole = cell(row.get(key))
        _, record = texts.setdefault((cell(row.get("line")), whole), (line, {**kept, "text": whole, "spans": []}))
        if cell(row.get("label")).strip():
            record["spans"].append({name: row.get(name) for name in ("start", "end", "label", "text")})
    yield from texts.values()


def _key_of_spans(sample: Sequence[Mapping[Any, Any]]) -> str | None:
    """Return the key of our spans, or None. In JSON Lines and for doccano, the answer ends each record."""
    endings = {tuple(without_keys(record, "quotes", "relations", "notices"))[-3:] for record in sample}
    if endings == {("text", "label", "Comments")}:
        return "label"
    if {ending[-2:] for ending in endings} != {("text", "entities")}:
        return None
    return "entities" if have_scores(sample, "entities") else None


def have_scores(sample: Sequence[Mapping[Any, Any]], key: str) -> bool:
    """Return whether there are entities under `key`, and each has a score, as a model's do."""
    lists = (literals.parsed(record.get(key)) for record in sample)
    entities = [each for own in lists if is_list(own) for each in own]
    return bool(entities) and all(isinstance(each, Mapping) and "score" in each for each in entities)


def _under(records: Records, key: str, trained: str | None) -> Records:
    """Move the spans to the key that they had in the training file, where they will be looked for."""
    for line, record in records:
        if trained and isinstance(record, Mapping):
            record = {**without_keys(record, key), trained: record.get(key)}
        yield line, record


def with_quotes(record: Any, key: str) -> Any:
    """Move each of the "quotes" of a record for doccano into its span, under `key`."""
    spans, quotes = (record.get(name, ()) if isinstance(record, Mapping) else () for name in (key, "quotes"))
    if not (is_list(spans) and is_list(quotes) and 0 < len(spans) == len(quotes) and all(map(is_list, spans))):
        return record
    keys = ("text", "start_offset", "end_offset", "label")
    quoted = [dict(zip(keys, [quote, *span], strict=False)) for quote, span in zip(quotes, spans, strict=True)]
    return {**without_keys(record, "quotes"), key: quoted}


def _holds_spans(value: Any) -> bool:
    items = literals.parsed(value)
    return is_list(items) and any(is_list(item) or isinstance(item, Mapping) or item == "O" for item in items)
