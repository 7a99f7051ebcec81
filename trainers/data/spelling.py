"""One spelling for each label, in a file and across the files of a run."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from trainers.data.by_column import labels_of, lines_of, targets_of, with_labels
from trainers.data.column import Column, count_items
from trainers.data.examples import Columns, Dataset, E, NerExample, Note, Relation, Span, Unplaced
from trainers.data.tables.label_values import commonest_spellings, in_other_spelling, matcher
from trainers.data.values import spelling_of

_Spelt = Callable[[Any], Any]  # a label, or a tuple of them, to its new spelling


class _Kind(NamedTuple):
    """Classes, entity types or relations: how to list those of some examples, and how to rename them."""

    labels_of: Callable[[Sequence[Any]], Column[tuple[str, ...]]]
    renamed: Callable[[Sequence[Any], _Spelt], Sequence[Any]]


def in_one_spelling(dataset: Dataset[E], known: Collection[str] = ()) -> Dataset[E]:
    """Spell each label like a `known` one, or else in its commonest spelling. The dataset must be a whole file.

    Each kind of label is spelt by itself, so the relation founder does not become the entity type Founder.
    """
    if not dataset.examples or not dataset.columns.follows("normalised values"):
        return dataset
    kinds = _KINDS_WITH_ENTITIES if isinstance(dataset.examples[0], NerExample) else [_CLASSES]
    by_kind = [kind.labels_of(dataset.examples) for kind in kinds]
    counts = [count_items(labels.values, labels.sizes()) for labels in by_kind]
    in_file = set().union(*counts)
    for kind, labels, own in zip(kinds, by_kind, counts, strict=True):
        taken = in_file - own.keys() if kind is _RELATIONS else ()  # `known` may be of a model without relations
        if changes := _changes(own, [label for label in known if label not in taken], dataset.columns):
            dataset = _changed(dataset, kind, labels, changes)
    return dataset


def _changes(counts: Counter[str], known: Collection[str], columns: Columns) -> dict[str, str]:
    spelling = spelling_of(columns)
    commonest, spelt = commonest_spellings(counts, spelling), matcher(known, spelling)
    spellings = {label: spelt(label) if spelt(label) in known else each for label, each in commonest.items()}
    if len(set(spellings.values())) < len(set(commonest.values())):  # classes that this file tells apart stay apart
        spellings = commonest
    return {label: each for label, each in spellings.items() if label != each}


def _changed(dataset: Dataset[E], kind: _Kind, labels: Column[tuple[str, ...]], changes: dict[str, str]) -> Dataset[E]:
    def spelt(label: Any) -> Any:
        return changes.get(label, label) if isinstance(label, str) else tuple(map(spelt, label))

    lines = lines_of(dataset.examples).of_value(labels, lambda each: not changes.keys().isdisjoint(each))
    columns = replace(dataset.columns, labels=sorted(set(map(spelt, dataset.columns.labels))))
    notes = (*dataset.notes, Note(in_other_spelling("Labels", changes), lines))
    return replace(dataset, examples=kind.renamed(dataset.examples, spelt), columns=columns, notes=notes)


def _with_class(example: NerExample, spelt: _Spelt) -> NerExample:
    return replace(example, label=example.label and spelt(example.label))


def _with_types(example: NerExample, spelt: _Spelt) -> NerExample:
    new = {span: Span(span.start, span.end, spelt(span.label)) for span in example.spans}
    relations = {Relation(new[head], new[tail], label) for head, tail, label in example.relations}
    types = example.types and spelt(example.types)
    unplaced = {each if each.is_relation else Unplaced(each.words, spelt(each.label)) for each in example.unplaced}
    return replace(
        example,
        spans=_in_order(new.values()),
        relations=_in_order(relations),
        unplaced=_in_order(unplaced),
        types=types,
    )


def _with_relations(example: NerExample, spelt: _Spelt) -> NerExample:
    relations = {Relation(head, tail, spelt(label)) for head, tail, label in example.relations}
    unplaced = {Unplaced(each.words, spelt(each.label)) if each.is_relation else each for each in example.unplaced}
    return replace(example, relations=_in_order(relations), unplaced=_in_order(unplaced))


def _in_order(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(set(items)))


def _relations_of(example: NerExample) -> list[str]:
    return [each.label for each in example.relations] + example.unplaced_relation_labels


def _of_each_example(
    own_labels: Callable[[NerExample], Sequence[str]], renamed: Callable[[NerExample, _Spelt], NerExample]
) -> _Kind:
    return _Kind(
        lambda examples: Column.of(tuple(own_labels(each)) for each in examples),
        lambda examples, spelt: [renamed(each, spelt) for each in examples],
    )


_CLASSES = _Kind(labels_of, lambda examples, spelt: with_labels(examples, targets_of(examples).map(spelt)))
_RELATIONS = _of_each_example(_relations_of, _with_relations)
_KINDS_WITH_ENTITIES = [
    _of_each_example(attrgetter("entity_types"), _with_types),
    _of_each_example(lambda example: [] if example.label is None else [example.label], _with_class),
    _RELATIONS,
]
