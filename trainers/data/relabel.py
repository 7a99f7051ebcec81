"""Examples that were read already, with their labels in another spelling."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from trainers.data.by_column import labels_of, lines_of, targets_of, with_labels
from trainers.data.column import count_items
from trainers.data.examples import Dataset, E, NerExample, Note
from trainers.data.tables.label_values import commonest_spellings, in_other_spelling, matcher
from trainers.data.values import spelling_of


def in_one_spelling(dataset: Dataset[E], known: Collection[str] = ()) -> Dataset[E]:
    """Spell each label like a `known` one, or else in its commonest spelling. The dataset must be a whole file."""
    if not dataset.columns.follows("normalised values"):
        return dataset
    labels, spelling = labels_of(dataset.examples), spelling_of(dataset.columns)
    commonest, spelt = (
        commonest_spellings(count_items(labels.values, labels.sizes()), spelling),
        matcher(known, spelling),
    )
    spellings = {label: spelt(label) if spelt(label) in known else each for label, each in commonest.items()}
    if len(set(spellings.values())) < len(set(commonest.values())):  # classes that this file tells apart stay apart
        spellings = commonest
    if not (changed := {label: each for label, each in spellings.items() if label != each}):
        return dataset
    lines = lines_of(dataset.examples).of_value(labels, lambda each: not changed.keys().isdisjoint(each))
    columns = replace(dataset.columns, labels=sorted({changed.get(label, label) for label in dataset.columns.labels}))
    notes = (*dataset.notes, Note(in_other_spelling("Labels", changed), lines))
    return replace(dataset, examples=_relabelled(dataset, changed), columns=columns, notes=notes)


def _relabelled(dataset: Dataset[Any], changed: Mapping[str, str]) -> Any:
    def spelt(label: Any) -> Any:
        return changed.get(label, label) if isinstance(label, str) else tuple(map(spelt, label))

    if not isinstance(dataset.examples[0], NerExample):
        return with_labels(dataset.examples, targets_of(dataset.examples).map(spelt))
    return [
        replace(
            each,
            spans=tuple(sorted({span._replace(label=spelt(span.label)) for span in each.spans})),
            types=each.types and spelt(each.types),
        )
        for each in dataset.examples
    ]
