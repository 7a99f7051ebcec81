"""Columns that stay with each example: its group, its time, its weight, or an id to write beside the answer."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trainers.config.settings import flag
from trainers.data.cells import Row, cell, find, key_of
from trainers.data.column import Column, Lines
from trainers.data.examples import Origin, Position
from trainers.data.formats.sources import Records
from trainers.data.groups import is_id_name, repeated_ids
from trainers.data.report import Report, listed, shown
from trainers.data.tables import columns
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table
from trainers.data.tables.targets import Labelled


@dataclass(frozen=True)
class Keep:
    """Says which columns to keep in each example's `origin.kept`."""

    setting: str = ""
    names: Sequence[str] = ()
    required: bool = True
    finds_ids: bool = False  # whether a training file's repeated ids and documents are kept, in place of `names`
    known_ids: Sequence[str] = ()  # the columns that are ids whatever their names and values
    if_present: Sequence[str] = ()  # more columns to keep, which a file may lack
    by_flag: Mapping[str, str] = field(default_factory=dict)  # more columns, each kept under the flag that names it

    def places(self, table: Table, but: str = "") -> list[int]:
        return [at for name, at in self._places(table).items() if name != but]

    def on_rows(self, rows: Rows, table: Table) -> Rows:
        kept = {name: rows.columns[at] for name, at in self._places(table).items()}
        return Rows(rows.columns, replace(rows.lines, kept=kept)) if kept else rows

    def on_stream(self, rows: Iterable[Row], table: Table) -> Iterable[Row]:
        if not (places := self._places(table)):
            return rows
        return (Row(_with_kept(line, {name: cells[at] for name, at in places.items()}), cells) for line, cells in rows)

    def with_ids(self, labelled: Labelled, table: Table, taken: Collection[int]) -> tuple[Labelled, list[int]]:
        """Keep the columns of repeated ids that are not `taken`. Return the rows and the indices of those columns."""
        places = {name: at for at, name in enumerate(table.names) if at not in taken and self._may_be_id(name)}
        if not self.finds_ids or not places:
            return labelled, []
        rows, labels = labelled
        ids = self._ids({name: rows.columns[at] for name, at in places.items()}, rows.lines, labels)
        return Labelled(replace(self, names=ids).on_rows(rows, table), labels), [places[name] for name in ids]

    def on_records(self, records: Records, report: Report) -> Records:
        if self.finds_ids:
            whole = list(records)
            ids = replace(self, names=self._ids_among(whole), required=False, finds_ids=False)
            return ids.on_records(iter(whole), report)
        return self._on_records(records, report) if self.names or self.if_present or self.by_flag else records

    def refuse(self, report: Report) -> None:
        """Raise an error if columns are required, since the format has none."""
        if self.required and (self.names or self.by_flag):
            asking = next(iter(self.by_flag), flag(self.setting))
            raise report.error(f"{asking} needs named columns or keys, as in CSV or JSON Lines.")

    def _may_be_id(self, name: str) -> bool:
        return is_id_name(name) or find(name, self.known_ids) is not None

    def _ids(self, cells: Mapping[str, Column[str]], lines: Lines, labels: Column[Any] | None = None) -> list[str]:
        known = [name for name in cells if find(name, self.known_ids) is not None]
        return list(dict.fromkeys([*known, *repeated_ids(cells, lines, labels)]))

    def _ids_among(self, records: Sequence[tuple[Position, Any]]) -> list[str]:
        fields = [_fields(record) for _, record in records]
        keys = [key for key in dict.fromkeys(key for each in fields for key in each) if self._may_be_id(str(key))]
        cells = {key: Column.of(cell(each.get(key)) for each in fields) for key in keys}
        return self._ids(cells, Lines.of([line for line, _ in records]))

    def _places(self, table: Table) -> dict[str, int]:
        """Return each kept column's index under the name that was asked for, since files may spell it differently."""
        asked = columns.split_choices(self.names, table.names)
        present = (name for name in asked if self.required or find(name, table.names) is not None)
        places = {name: columns.chosen(table, self.setting, name) for name in present}
        places = {table.names[at] if name.isdigit() else name: at for name, at in places.items()}
        for asking, name in self.by_flag.items():
            if self.required or find(name, table.names) is not None:
                places[asking] = columns.chosen(table, asking.removeprefix("--"), name)
        return places | {name: at for name in self.if_present if (at := find(name, table.names)) is not None}

    def _on_records(self, records: Records, report: Report) -> Iterator[tuple[Position, Any]]:
        for line, record in records:
            fields = _fields(record)
            keys = {name: key_of(name, fields) for name in columns.split_choices(self.names, list(map(str, fields)))}
            for asking, name in [(flag(self.setting), name) for name in keys] + list(self.by_flag.items()):
                if self.required and key_of(name, fields) is None:
                    raise report.error(
                        f"{asking} {shown(name)} is not among the keys {listed(map(str, fields))}.", line
                    )
            keys |= {name: key_of(name, fields) for name in self.if_present}
            keys |= {asking: key_of(name, fields) for asking, name in self.by_flag.items()}
            kept = {name: cell(fields[key]) for name, key in keys.items() if key is not None}
            yield _with_kept(line, kept) if kept else line, record


NOTHING = Keep()


def _with_kept(line: Position, kept: Mapping[str, str]) -> Origin:
    return replace(Origin.of(line), kept=kept)


def _fields(record: Any) -> Mapping[Any, Any]:
    """Return a record's fields, including those that labelling tools put under "data" or "meta"."""
    if not isinstance(record, Mapping):
        return {}
    inner = (each for each in (record.get("meta"), record.get("data")) if isinstance(each, Mapping))
    return {key: value for fields in (record, *inner) for key, value in fields.items()}
