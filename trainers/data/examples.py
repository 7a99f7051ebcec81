"""Examples and datasets: what every reader produces, whatever the file looked like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar

from trainers.config.reading import ReadingRule

Label = str | tuple[str, ...]  # a class, or in multi-label data the labels that apply, sorted
_PLACES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an example came from."""

    line: int = 0  # 0 if the example is a whole file, or came from no file
    file: str = ""  # empty unless the data has several files
    # Cells that no model reads, by column: the example's group and provenance, or the columns of --keep-columns.
    kept: Mapping[str, str] = field(default_factory=dict, compare=False)

    @staticmethod
    def of(position: "Position") -> "Origin":
        return position if isinstance(position, Origin) else Origin(position)

    def __str__(self) -> str:
        """Return `12`, or `a.csv:12` in data of several files."""
        return ":".join(str(part) for part in (self.file, self.line) if part) or "0"


# Where a record is, while it is being read. A bare line number spares a large file an object for each row.
Position = int | Origin


class Span(NamedTuple):
    """An entity. Offsets count code points, and the end is exclusive."""

    start: int
    end: int
    label: str


class Relation(NamedTuple):
    """A directed link between two entities of a text."""

    head: Span
    tail: Span
    label: str


class Unplaced(NamedTuple):
    """An entity or a relation that a record names, but that has no place in its text. No model can find it."""

    words: tuple[str, ...]  # those of the entity, or of the relation's head and tail
    label: str

    @property
    def is_relation(self) -> bool:
        return len(self.words) == 2

    def __str__(self) -> str:
        return f"{self.label} {' -> '.join(map(repr, self.words))}"


@dataclass(frozen=True, slots=True)
class NerExample:
    text: str
    spans: tuple[Span, ...] = ()
    origin: Origin = Origin()
    types: Sequence[str] | None = None  # with --partial, the only entity types that its file annotates
    # The neighbouring sentences, where its file marks documents.
    before: Sequence[str] = field(default=(), compare=False)
    after: Sequence[str] = field(default=(), compare=False)
    label: str | None = None  # the class of the whole text, such as its intent
    relations: tuple[Relation, ...] = ()  # between its spans, sorted
    unplaced: tuple[Unplaced, ...] = ()  # sorted
    missed: float = 0.0  # the chance that an entity of those `types` has no span, as where rules marked them

    @property
    def inputs(self) -> tuple[str | None, ...]:
        return (self.text,)

    @property
    def target(self) -> object:
        marked = (self.spans, self.relations) if self.relations else self.spans
        return marked if self.label is None else (self.label, marked)

    @property
    def labels(self) -> Sequence[str]:
        marked = [span.label for span in self.spans] + [relation.label for relation in self.relations]
        return marked if self.label is None else [self.label, *marked]

    @property
    def entity_types(self) -> list[str]:
        """The type of each entity, with or without a place in the text."""
        return [span.label for span in self.spans] + self.unplaced_types

    @property
    def unplaced_types(self) -> list[str]:
        return [each.label for each in self.unplaced if not each.is_relation]

    @property
    def unplaced_relation_labels(self) -> list[str]:
        return [each.label for each in self.unplaced if each.is_relation]

    def describe_target(self) -> str:
        def quoted(span: Span) -> str:
            return repr(self.text[span.start : span.end])

        parts = [] if self.label is None else [repr(self.label)]
        parts.append(", ".join(f"{span.label} {quoted(span)}" for span in self.spans) or "no entity")
        parts += [f"{quoted(head)} {label} {quoted(tail)}" for head, tail, label in self.relations]
        return "; ".join(parts)

    def named_inputs(self) -> dict[str, str]:
        return {"text": self.text}

    def to_json(self) -> dict[str, Any]:
        """Return the example as a run saves it. Of its origin, only the line number is saved."""
        return {
            "text": self.text,
            "spans": self.spans,
            "line": self.origin.line,
            "types": self.types,
            "before": self.before,
            "after": self.after,
            "label": self.label,
            "relations": self.relations,
            "unplaced": self.unplaced,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "NerExample":
        spans = tuple(Span(*span) for span in saved["spans"])
        relations = tuple(Relation(Span(*head), Span(*tail), label) for head, tail, label in saved.get("relations", ()))
        unplaced = tuple(Unplaced(tuple(words), label) for words, label in saved.get("unplaced", ()))
        return cls(**{**_fields_from_json(saved), "spans": spans, "relations": relations, "unplaced": unplaced})

    def __str__(self) -> str:
        return self.text


class _Classified:
    __slots__ = ()
    label: Label | None

    def __post_init__(self) -> None:
        if isinstance(self.label, list | tuple | set | frozenset):
            object.__setattr__(self, "label", tuple(sorted(set(self.label))))

    @property
    def target(self) -> object:
        return self.label

    @property
    def labels(self) -> Sequence[str]:
        return [self.label] if isinstance(self.label, str) else list(self.label or ())

    def describe_target(self) -> str:
        return ", ".join(map(repr, self.labels)) or "no label"


@dataclass(frozen=True, slots=True)
class TextExample(_Classified):
    text: str
    pair: str | None = None
    label: Label | None = None
    origin: Origin = Origin()

    @property
    def inputs(self) -> tuple[str | None, ...]:
        return self.text, self.pair

    def named_inputs(self) -> dict[str, str]:
        return {"text": self.text} if self.pair is None else {"text": self.text, "pair": self.pair}

    def to_json(self) -> dict[str, Any]:
        """Return the example as a run saves it. Of its origin, only the line number is saved."""
        return {"text": self.text, "pair": self.pair, "label": self.label, "line": self.origin.line}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "TextExample":
        return cls(**_fields_from_json(saved))

    def __str__(self) -> str:
        return self.text if self.pair is None else f"{self.text}\n{self.pair}"


@dataclass(frozen=True, slots=True)
class TableExample(_Classified):
    """A row's features by column name. A cell is its text, or None where it is missing."""

    cells: Mapping[str, str | None]
    label: Label | None = None
    origin: Origin = Origin()

    @property
    def inputs(self) -> tuple[str | None, ...]:
        return tuple(self.cells.values())

    def named_inputs(self) -> dict[str, str]:
        """Return the cells by column, with an empty string for a missing one."""
        return {name: cell or "" for name, cell in self.cells.items()}

    def to_json(self) -> dict[str, Any]:
        """Return the example as a run saves it. Of its origin, only the line number is saved."""
        return {"cells": dict(self.cells), "label": self.label, "line": self.origin.line}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "TableExample":
        return cls(**_fields_from_json(saved))

    def __str__(self) -> str:
        return ", ".join(f"{name}: {'(missing)' if cell is None else cell}" for name, cell in self.cells.items())


def _fields_from_json(saved: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(saved)
    fields["origin"] = Origin(fields.pop("line", 0))
    return fields


E = TypeVar("E", NerExample, TextExample, TableExample)


class Control(TypedDict):
    """A control of a Label Studio project, in the words of its results."""

    from_name: str
    to_name: str | None  # None where the export does not tell
    type: str
    values: Mapping[str, str | Sequence[str]]  # each label as the project writes it; a taxonomy's is a path


class Project(TypedDict):
    controls: Sequence[Control]
    data: Mapping[str, Sequence[str]]  # for each column, its key in a task's data, after any keys around that


@dataclass(frozen=True)
class Columns:
    """The roles of the training file's columns. It is saved with the model, so that other files are read alike."""

    names: Sequence[str] = ()  # all columns in file order, to match a file without a header
    label: str | None = None
    text: str | None = None
    pair: str | None = None
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    dates: Mapping[str, str] = field(default_factory=dict)  # each with the form that it is written in
    texts: Sequence[str] = ()  # a table's free text
    tokens: str | None = None  # the value of --token-column
    tags: str | None = None  # the value of --tag-column, where `label` is the key of the intents
    multi_label: bool = False
    label_columns: Sequence[str] = ()  # columns of 0 and 1, in place of `label`
    label_separator: str | None = None
    label_punctuation: str = ""  # separators that occur inside labels, and so separate none in another file
    fasttext: bool = False  # whether the labels had fastText's prefix
    units: Mapping[str, str] = field(default_factory=dict)  # of the numeric columns that have one
    booleans: Sequence[str] = ()  # the numeric columns that have only 0 and 1, for which no and yes may stand
    percentages: Sequence[str] = ()  # columns in % that are seldom below 1, so a bare 0.45 may mean 45%
    decimal_commas: bool = False  # if the training data had them, 3.500 may be a whole number in any input
    labels: Sequence[str] = field(default=(), compare=False)  # as the training file spells them
    missing_labels: Sequence[str] | None = None  # the value of --missing-labels
    skipped_rules: Sequence[str] = ()  # the reading rules that the training file was read without
    label_studio: Project | None = field(default=None, compare=False)  # where the training file came from

    def follows(self, rule: ReadingRule) -> bool:
        return rule not in self.skipped_rules

    @property
    def features(self) -> dict[str, Sequence[str]]:
        """A table's columns by kind."""
        return {"numeric": self.numeric, "date": list(self.dates), "categorical": self.categorical, "text": self.texts}

    @property
    def is_table(self) -> bool:
        """Whether an input is a row of cells, and not a text."""
        return any(self.features.values())

    @property
    def targets(self) -> Sequence[str]:
        """The columns that hold the labels."""
        return self.label_columns if self.label is None else [self.label]


@dataclass(frozen=True)
class Note:
    """Something that was repaired, left out or cannot be learnt, with the line of each case."""

    message: str
    lines: Sequence[Position] = ()
    values: Sequence[str] = ()  # the cells that it is about, as a message quotes them

    def __str__(self) -> str:
        message = f"{self.message} ({', '.join(self.values)})" if self.values else self.message
        if not self.lines:
            return message
        places: dict[str, None] = {}
        for line in self.lines:
            places[str(line)] = None
            if len(places) > _PLACES_SHOWN:
                break
        unit = "" if Origin.of(self.lines[0]).file else "lines " if len(places) > 1 else "line "
        first = ", ".join(list(places)[:_PLACES_SHOWN]) + (", ..." if len(places) > _PLACES_SHOWN else "")
        return f"{message}: {len(self.lines):,} ({unit}{first})"


@dataclass(frozen=True)
class Dataset(Generic[E]):
    name: str  # the files, as messages name them
    format: str  # what was recognised, in words
    examples: Sequence[E]
    columns: Columns = Columns()
    notes: Sequence[Note] = ()
