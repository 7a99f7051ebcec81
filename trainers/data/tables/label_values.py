"""What a label stands for: the same class under another spelling, or no class at all."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from trainers.config.reading import LabelOptions
from trainers.data.column import Column, Lines, count_items
from trainers.data.examples import Columns
from trainers.data.report import listed, shown
from trainers.data.tables import categories, numerals
from trainers.data.tables.table import Table
from trainers.data.values import Spelling, spelling_of

LabelSets = Column[tuple[str, ...] | None]  # None for a row that is not labelled

_ORDINARY_WORDS = frozenset({"none", "nil", "missing", "缺失"})  # as in: none, mild, severe
_CODE = re.compile(r"(?!no$|ok$)[a-z]{2}|0[0-9]+|amer|anz|apac|apj|asia|emea|europe|latam|mena", re.IGNORECASE)
_MINUS_ONE = "-1"  # as the datasets library and scikit-learn mark a row without a label


def of_training(table: Table, found: LabelSets, lines: Lines, column: str, options: LabelOptions) -> LabelSets:
    """Drop the placeholders from training labels, and give each class its commonest spelling."""
    if not options.follows("cleaned labels"):
        return found
    counts = count_items(found.values, found.sizes())
    beside_others = {label for each in found.values if each and len(each) > 1 for label in each}
    missing = _placeholders(counts, beside_others, options.missing_labels, options)
    if options.missing_labels is None:
        _check_doubtful(table, [label for label in counts if label not in missing], missing, column, options)
    classes = Counter({label: count for label, count in counts.items() if label not in missing})
    spellings = commonest_spellings(classes, spelling_of(options), table.semicolons)
    if missing and len(left := set(spellings.values())) < 2:
        rest = f"holds a single class, {listed(left)}," if left else "is empty,"
        raise table.report.error(
            f"the label column {shown(column)} {rest} since {listed(missing)} is read as no label. "
            "Name another with --label-column, or give --missing-labels alone to make every label a class."
        )
    return _respelt(table, found, lines, spellings)


def like_training(table: Table, found: LabelSets, lines: Lines, options: LabelOptions, like: Columns) -> LabelSets:
    """Drop the placeholders from dev or test labels, and spell each class as the training file did."""
    if not options.follows("cleaned labels"):
        return found
    labels = dict.fromkeys(label for each in found.values for label in each or ())
    named = like.missing_labels if options.missing_labels is None else options.missing_labels
    named = () if not like.follows("cleaned labels") and named is None else named
    missing = _placeholders(labels, like.labels, named, options, like.labels)
    spelt = matcher(like.labels, spelling_of(options), table.semicolons)
    return _respelt(table, found, lines, {label: spelt(label) for label in labels if label not in missing})


def commonest_spellings(counts: Counter[str], spelling: Spelling, decimal_commas: bool = False) -> dict[str, str]:
    """Map each label to the commonest spelling of its class."""
    plain = {label: categories.read(label, decimal_commas) or label for label in counts}
    same = spelling.commonest(Counter(plain.values()))
    commonest: dict[str, str] = {}
    return {label: commonest.setdefault(same[plain[label]], label) for label, _ in counts.most_common()}


def matcher(known: Collection[str], spelling: Spelling, decimal_commas: bool = False) -> Callable[[str], str]:
    """Return a function that maps a label to the one `known` label that it stands for, or else to itself."""
    exact, by_key = set(known), dict[str, list[str]]()
    for label in known:
        by_key.setdefault(spelling.key(categories.read(label, decimal_commas) or label), []).append(label)

    def spelt(label: str) -> str:
        key = spelling.match(categories.read(label, decimal_commas) or label, by_key.__contains__)
        return label if label in exact or key is None or len(by_key[key]) > 1 else by_key[key][0]

    return spelt


def in_other_spelling(what: str, changed: Mapping[str, str]) -> str:
    written, spelt = map(shown, next(iter(changed.items())))
    return f"{what} in another spelling, such as {written} for {spelt}, read as the same"


def _placeholders(
    labels: Collection[str],
    classes: Collection[str],
    named: Sequence[str] | None,
    options: LabelOptions,
    trained: Collection[str] = (),
) -> list[str]:
    """Return the labels that mean "no label". `classes` never do, unless a flag has `named` them."""
    spelling = spelling_of(options)
    if named is not None:
        spelt = matcher(named, spelling)
        return [label for label in labels if spelt(label) in named]
    as_class = matcher(classes, spelling)
    others = [label for label in trained or labels if not spelling.may_be_no_label(label)]
    unknown = [label for label in labels if as_class(label) not in classes]
    found = [label for label in unknown if spelling.may_be_no_label(label) and not _fits(label, others)]
    among_words = trained or not any(numerals.is_number(label) for label in others if label != _MINUS_ONE)
    if options.follows("normalised values") and _MINUS_ONE in unknown and among_words and len(others) > 2:
        found.append(_MINUS_ONE)
    return found


def _fits(label: str, others: Sequence[str]) -> bool:
    """Return whether what could be a placeholder is of one kind with the other labels."""
    if label.lower() == "na":  # North America, Namibia or sodium
        return any(map(_CODE.fullmatch, others))
    if label == "None":  # among numbers, it is Python's
        return not all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?|True|False", other) for other in others)
    if not any(map(str.isalnum, label)):  # - beside +, or ? beside !
        return any(other.isascii() and not any(map(str.isalnum, other)) for other in others)
    return label.lower() in _ORDINARY_WORDS


def _check_doubtful(
    table: Table, classes: Sequence[str], missing: Sequence[str], column: str, options: LabelOptions
) -> None:
    """Refuse or note classes that may be placeholders.

    --missing-labels replaces the usual placeholders, so the advice repeats those that are `missing`.
    """
    numbers = {categories.read(label) for label in classes}
    counts_from_zero = numbers == {_MINUS_ONE, *map(str, range(len(numbers) - 1))}
    if options.follows("normalised values") and counts_from_zero and len(numbers) > 3:  # -1, 0 and 1 are a scale
        raise table.report.error(
            f"-1 in the label column {shown(column)} could be a class, or mean no label. "
            f"Give {_flag([_MINUS_ONE, *missing])} to leave those rows out, or {_flag(missing)} to keep them."
        )
    if kept := list(filter(spelling_of(options).may_be_no_label, classes)):
        table.report.note(
            f"Labels that are read as classes: {listed(kept)}; {_flag([*kept, *missing])} leaves them out"
        )


def _flag(labels: Sequence[str]) -> str:
    return f"--missing-labels {shlex.join(labels) or 'alone'}"


def _respelt(table: Table, found: LabelSets, lines: Lines, spellings: Mapping[str, str]) -> LabelSets:
    """Replace each label by its spelling, and drop those that `spellings` lacks, which are placeholders."""

    def respelt(written: tuple[str, ...] | None) -> tuple[str, ...] | None:
        labels = tuple(sorted({spellings[label] for label in written or () if label in spellings}))
        return labels if labels or written == () else None

    def having(labels: Collection[str]) -> Lines:
        return lines.of_value(found, lambda each: any(label in labels for label in each or ()))

    for label in dict.fromkeys(label for each in found.values for label in each or () if label not in spellings):
        message = f"Labels {shown(label)}, read as no label and left out; --missing-labels overrides"
        table.report.note(message, *having([label]))
    if changed := {label: spelt for label, spelt in spellings.items() if label != spelt}:
        table.report.note(in_other_spelling("Labels", changed), *having(changed))
    return found.map(respelt)
