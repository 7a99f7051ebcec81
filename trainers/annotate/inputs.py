"""Reads and checks all of the user's files, before the first request is paid for."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from trainers.annotate.prompts import ClassPrompt, EntityPrompt, MultiLabelPrompt, Prompt
from trainers.annotate.settings import AnnotateSettings, NerReading, TextReading
from trainers.data import ner, text
from trainers.data.examples import Columns, Dataset, Note
from trainers.data.kept_columns import Keep
from trainers.data.labels_file import read_labels_file
from trainers.data.report import counted, listed
from trainers.data.spelling import in_one_spelling
from trainers.data.splits import count_labels
from trainers.data.values import may_be_no_label
from trainers.tasks.registry import READERS
from trainers.utils.addresses import paths_of
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError

Reading = TextReading | NerReading


class Inputs(NamedTuple):
    prompt: Prompt
    test: Sequence[Any]
    pool: Sequence[Any]


def read_inputs(settings: AnnotateSettings, reading: Reading) -> Inputs:
    _check_apart(settings)
    labels = read_labels_file(settings.labels_file, reading.encoding)
    say(f"{counted(len(labels), 'label', 'labels')}: {listed(labels)}")
    if isinstance(reading, TextReading) and len(labels) < 2:
        raise InputError(f"{settings.labels_file} has one class, and training needs two. Give a class on each line.")
    examples = _read_examples(settings.examples, labels, reading) if settings.examples else []
    test = _read_test(settings.test, labels, reading, examples) if settings.test else []
    pool = [] if settings.limit == 0 else _read_pool(settings, reading)
    if shared := len({each.text for each in pool} & {each.text for each in test}):
        warn(f"Texts in both --input and --test: {shared:,}. Do not score a model on them that has learnt from them.")
    if isinstance(reading, NerReading):
        return Inputs(EntityPrompt(labels, examples), test, pool)
    return Inputs((MultiLabelPrompt if reading.multi_label else ClassPrompt)(labels, examples), test, pool)


def _check_apart(settings: AnnotateSettings) -> None:
    """Refuse to write over an input, or into a folder that the next run would read."""
    for source in (settings.input, settings.labels_file, settings.examples, settings.test):
        for path in paths_of(source):
            for flag, written in (("--output", settings.output_path), ("--cache", settings.cache_path)):
                if written.resolve().is_relative_to(Path(path).expanduser().resolve()):
                    raise InputError(f"{flag} {written} would be written over or into {path}. Give another name.")


def _read_pool(settings: AnnotateSettings, reading: Reading) -> list[Any]:
    keep = Keep("keep_columns", settings.keep_columns)
    given = list(READERS[settings.task].stream(settings.input, reading, Columns(text="text"), keep))
    if empty := [each.origin for each in given if not each.text.strip()]:
        say(f"input: {Note('Empty texts, left out', empty)}")
    if not (texts := list(dict.fromkeys(each.text for each in given if each.text.strip()))):
        raise InputError("--input has no text. Give a file with a text on each line, or with a column of texts.")
    chosen = set(texts[: settings.limit])
    if len(chosen) < len(texts):
        say(f"input: --limit takes the first {len(chosen):,} of {len(texts):,} different texts.")
    return [each for each in given if each.text in chosen]


def _read_examples(source: object, labels: Collection[str], reading: Reading) -> Sequence[Any]:
    dataset = _read_labelled(source, labels, reading, "train")
    if unknown := [label for label in count_labels(dataset) if label not in labels]:
        raise InputError(f"{dataset.name} has labels that --labels-file lacks: {listed(unknown)}. Add or remove them.")
    say(f"examples: {dataset.name} ({dataset.format}), {len(dataset.examples):,} in every request")
    return list(dataset.examples)


def _read_test(source: object, labels: Collection[str], reading: Reading, shown: Sequence[Any]) -> list[Any]:
    dataset = _read_labelled(source, labels, reading, "test")
    say(f"test: {dataset.name} ({dataset.format})")
    own = count_labels(dataset)
    unknown = [label for label in own if label not in labels]
    if own and len(unknown) == len(own) and not reading.allow_unseen_labels:
        raise InputError(
            f"{dataset.name} shares no label with --labels-file: it has {listed(own, 5)}. "
            "Spell them alike and check the columns, or give --allow-unseen-labels."
        )
    if unknown:
        warn(f"{dataset.name} has labels that --labels-file lacks, which count as misses: {listed(unknown)}.")
    passed_over = {"", *(each.text.strip() for each in shown)}
    if left_out := [each.origin for each in dataset.examples if each.text.strip() in passed_over]:
        say(f"test: {Note('Texts that are empty or among --examples, left out', left_out)}")
    if len(left_out) == len(dataset.examples):
        raise InputError("--test has only texts that --examples shows to the chat model. Give other texts.")
    return [each for each in dataset.examples if each.text.strip() not in passed_over]


def _read_labelled(source: object, labels: Collection[str], reading: Reading, split: str) -> Dataset[Any]:
    dataset: Dataset[Any]
    if isinstance(reading, NerReading):
        dataset = ner.read(source, reading, split=split)
    else:
        dataset = _read_classes(source, labels, reading, split)
        if dataset.columns.pair:
            raise InputError(f"{dataset.name} has pairs of texts, and annotate labels single ones. Give --text-column.")
        if dataset.columns.multi_label and not reading.multi_label:
            raise InputError(f"{dataset.name} has several labels for a text. Give --multi-label or --single-label.")
    dataset = in_one_spelling(dataset, labels)
    for note in dataset.notes:
        say(f"{dataset.name}: {note}")
    return dataset


def _read_classes(source: object, labels: Collection[str], reading: TextReading, split: str) -> Dataset[Any]:
    if any(map(may_be_no_label, labels)):
        reading = reading.with_defaults(missing_labels=())
    try:
        return text.read(source, reading, split=split)  # as a training file, whose columns are guessed
    except InputError:
        # Training refuses a file with one class, or with one text for each of many. Here those are fine.
        like = Columns(text="text", label="label", labels=list(labels), multi_label=reading.multi_label)
        with suppress(InputError):
            return text.read(source, reading, like, split)
        raise
