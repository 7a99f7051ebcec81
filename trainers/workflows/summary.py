"""What was understood of the data, said before training starts."""

import dataclasses
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trainers.data.by_column import classes_of, concatenated, labels_of, lines_of, targets_of
from trainers.data.column import count_items, first_places
from trainers.data.examples import Columns, Dataset, NerExample, Note
from trainers.data.provenance import TIME, WEIGHT, given_weights, model_labelled
from trainers.data.report import counted, listed, shown
from trainers.data.splits import Splits, count_labels, unknown_labels
from trainers.data.times_and_weights import times_of
from trainers.tasks.rules.rules import Rules
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Array
from trainers.utils.console import on_one_line
from trainers.utils.sequences import Mapped, joined, take

_MOST_LABELS_SHOWN = 200
_SAMPLES, _LONGEST_SAMPLE = 3, 120


def summarize(splits: Splits[Any]) -> str:
    """Describe how each file was read and split. It needs no model, so the user sees it at once."""
    lines = list(_labels_file(splits))
    for name, parts, whole, order in _files(splits):
        if name == "train" and not splits.has_labels:
            continue
        examples = whole.examples
        details = [*(_columns(whole.columns) if name == "train" else []), *_labels(examples)]
        if count := np.count_nonzero(model_labelled(examples)):
            details.append(f"{count:,} are model-labelled")
        if len(parts) > 1:
            details.append(", ".join(f"{len(splits.by_name[part].examples):,} for {part}" for part in parts))
        if name == "train":
            details += [*_weights(examples), *_by_time(splits)]
        if name == "train" and splits.folds and not splits.folds_look_forward:
            details.append(f"{splits.folds} folds{'' if 'dev' in splits.by_name else ' stand in for a dev set'}")
        remarks = [*whole.notes, *(each for part in parts for each in _about_split(splits, part))]
        warnings = _conflicts(examples, np.concatenate([splits.hashes[part].inputs for part in parts])[order])
        unwrapped = [*(_samples(examples) if name == "train" else []), *remarks, *(f"warning: {w}" for w in warnings)]
        lines.append(on_one_line(f"{name}: {whole.name} ({whole.format}): {_size(examples)}"))
        lines += [*map(_wrapped, details), *(f"  {on_one_line(str(each))}" for each in unwrapped)]
    if splits.unlabelled:
        lines.append(f"unlabelled: {_size(splits.unlabelled)}")
    return "\n".join(lines)


def notes_of_task(splits: Splits[Any], task: Task, samples: Mapping[str, Sample], rules: Rules | None) -> Iterator[str]:
    """Yield a line for what the model must cut or fill in, or cannot learn, in each file."""
    findable = task.with_rules(rules).all_labels
    for name, parts, whole, order in _files(splits):
        encoded = Mapped(joined([samples[part].encoded for part in parts]).__getitem__, order)
        for note in (*task.notes(whole.examples, encoded), *unknown_labels(whole, findable)):
            yield on_one_line(f"{name}: {note}")


def _labels_file(splits: Splits[Any]) -> Iterator[str]:
    if not (descriptions := splits.descriptions):
        return
    described = sum(map(bool, descriptions.values()))
    yield f"labels file: {counted(len(descriptions), 'class', 'classes')}, {described:,} with a description"
    yield _wrapped(listed(descriptions, _MOST_LABELS_SHOWN))
    if unlisted := [label for label in count_labels(splits.training_file) if label not in descriptions]:
        yield _wrapped(f"It lacks labels of train, which become classes too: {listed(unlisted)}")


def _weights(examples: Sequence[Any]) -> Iterator[str]:
    if WEIGHT in examples[0].origin.kept:
        weights = given_weights(examples)
        yield f"weights from {weights.min():g} to {weights.max():g}; the scores count every example alike"


def _by_time(splits: Splits[Any]) -> Iterator[str]:
    def since(examples: Sequence[Any]) -> str:
        first = examples[int(times_of(examples).argmin())].origin.kept[TIME]
        return f"by {shown(splits.time_column)}, from {first} on"

    overlap = 0
    if splits.time_column and splits.held_out:
        overlap += int(splits.overlap("dev").sum())
        yield f"dev has the latest examples {since(splits.by_name['dev'].examples)}"
    if splits.folds_look_forward:
        overlap += splits.overlap_of_folds()
        scored = take(splits.train.examples, splits.in_folds())
        folds = "a fold scores" if splits.folds == 1 else f"{splits.folds} folds score"
        yield f"{folds} {len(scored):,} later examples {since(scored)}, after learning only from earlier ones"
    if overlap:
        groups = " or ".join(splits.hashes["train"].groups)
        yield f"{overlap:,} of those have the {groups} of an earlier example; --group-column leaves them out"


def _files(splits: Splits[Any]) -> Iterator[tuple[str, list[str], Dataset[Any], Array]]:
    """Yield each file whole, with what was held out of it: its split, its parts, and their examples in file order."""
    for name, dataset in splits.by_name.items():
        if name != splits.held_out:
            parts = [name, *([splits.held_out] if name == "train" and splits.held_out else [])]
            examples = concatenated([splits.by_name[part].examples for part in parts])
            order = _file_order(examples)
            yield name, parts, dataclasses.replace(dataset, examples=take(examples, order)), order


def _size(examples: Sequence[Any]) -> str:
    size, types = counted(len(examples), "example", "examples"), _entity_types(examples)
    if types is not None:
        size += f", {counted(types.total(), 'entity', 'entities')}"
    if relations := _relation_types(examples):
        size += f", {counted(relations.total(), 'relation', 'relations')}"
    return size


def _entity_types(examples: Sequence[Any]) -> Counter[str] | None:
    """Count the entities of each type. Return None for examples that cannot have any."""
    if not isinstance(next(iter(examples), None), NerExample):
        return None
    return Counter(span.label for example in examples for span in example.spans)


def _relation_types(examples: Sequence[Any]) -> Counter[str]:
    if not isinstance(next(iter(examples), None), NerExample):
        return Counter()
    return Counter(relation.label for example in examples for relation in example.relations)


def _file_order(examples: Sequence[Any]) -> Array:
    lines = lines_of(examples)
    return np.lexsort((lines.numbers, lines.file_codes()))


def _samples(examples: Sequence[Any]) -> list[str]:
    """Describe the first examples that differ in their labels. Those with a label come first."""
    first = take(examples, labels_of(examples).map(frozenset).first_rows()[: _SAMPLES + 1])
    labelled = [example for example in first if example.labels]
    others = [example for example in examples[:_SAMPLES] if example not in labelled]
    return [
        f"example ({'' if each.origin.file else 'line '}{each.origin}): "
        f"{_shortened(str(each))} -> {_shortened(each.describe_target())}"
        for each in [*labelled, *others][:_SAMPLES]
    ]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SAMPLE else f"{text[:_LONGEST_SAMPLE]}..."


def _conflicts(examples: Sequence[Any], input_hashes: Array) -> list[Note]:
    inputs = np.unique(input_hashes, return_inverse=True)[1]
    targets = targets_of(examples).codes
    differs = targets != targets[first_places(inputs, len(inputs))[inputs]]
    lines = lines_of(examples).where(np.isin(inputs, inputs[differs]))
    return [Note("examples with the same input and conflicting labels", lines)] if lines else []


def _about_split(splits: Splits[Any], name: str) -> Iterator[Note | str]:
    """Yield remarks on how a split is used, where that is not obvious."""
    examples, hashes = splits.by_name[name].examples, splits.hashes[name]
    if name == "train" and hashes.groups and not splits.time_column:
        yield f"Each {' and each '.join(hashes.groups)} stays on one side of a split; --group-column overrides"
    if name == "train" and hashes.inputs_recur:
        yield "So few different rows are possible that equal ones count as different examples"
    if name == "train" and splits.may_hold_out.any() and (count := np.count_nonzero(~splits.may_hold_out)):
        yield f"{count:,} examples are never held out, since {', or '.join(splits.why_not_held_out)}"
    if name == "dev" and splits.overlap_of_dev and splits.held_out != name:
        yield Note("Examples whose input or group the model learns from, left out", lines_of(splits.overlap_of_dev))
    if name == "dev" and splits.dev_is_learnt:
        hint = "; if each file numbers its own groups, give --group-column none" if hashes.groups else ""
        yield f"The model learns from all of these inputs or groups, so they choose nothing{hint}"
    elif name == "dev" and not splits.dev_picks_weights and splits.has_weights_to_pick:
        yield "Dev is too small to pick the weights, or lacks a label, so the last weights are kept"
    if name == "test" and (known := lines_of(examples).where(splits.overlap(name))):
        yield Note("Examples whose input or group the model learns from; test is also scored without them", known)


def _columns(columns: Columns) -> list[str]:
    single = {"label": columns.label, "text": columns.text, "pair": columns.pair}
    several = {"label": columns.label_columns, **columns.features}
    return [
        *(f"{role} column: {name}" for role, name in single.items() if name is not None),
        *(f"{role} columns: {', '.join(names)}" for role, names in several.items() if names),
        *(["multi-label: an example has any number of labels"] if columns.multi_label else []),
    ]


def _labels(examples: Sequence[Any]) -> Iterator[str]:
    labels = classes_of(examples)
    classes = count_items([[each] if isinstance(each, str) else each for each in labels.values], labels.sizes())
    types, relations = _entity_types(examples), _relation_types(examples)
    of_types = "entity type" if classes or relations else "label"
    for noun, counts in (("label", classes), (of_types, types), ("relation type", relations)):
        if counts:
            named = ", ".join(f"{label} {count:,}" for label, count in counts.most_common(_MOST_LABELS_SHOWN))
            yield f"{counted(len(counts), noun, f'{noun}s')}: {named}{', ...' * (len(counts) > _MOST_LABELS_SHOWN)}"


def _wrapped(detail: str) -> str:
    return textwrap.fill(
        on_one_line(detail), 120, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )
