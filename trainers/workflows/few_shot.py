"""What a text classifier does when its classes have few examples."""

from collections.abc import Sequence
from statistics import mean, median
from typing import Any

import regex

from trainers.data.examples import Dataset, TextExample
from trainers.data.splits import count_labels
from trainers.tasks.featurizers.featurizer import TrainingDefaults

_MOST_EXAMPLES = 20  # in the median class
_STEPS, _MOST_EPOCHS = 150, 10
_WORD = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|[\p{Lo}\p{Lm}\p{M}]+|\d+")  # it also parts CamelCase


def has_few_examples(train: Dataset[Any]) -> bool:
    counts = count_labels(train).values()
    return median(counts) <= _MOST_EXAMPLES and mean(counts) <= 2 * _MOST_EXAMPLES  # not a large set with a long tail


def for_few_shot(usual: TrainingDefaults) -> TrainingDefaults:
    """The head starts where it belongs, so fewer steps are enough."""
    return usual._replace(steps=_STEPS, max_epochs=_MOST_EPOCHS)


def examples_from_names(labels: Sequence[str]) -> list[TextExample]:
    """Return each label's name as an example of it. There are none if the names are codes, such as `c1`."""
    parts = [_WORD.findall(label) for label in labels]
    words = [tuple(each.lower() for each in part if _is_word(each)) for part in parts]
    meant = [each for each in words if each and words.count(each) == 1]
    if 2 * len(meant) <= len(labels):
        return []
    named = zip(labels, parts, words, strict=True)
    return [TextExample(" ".join(part).lower(), label=label) for label, part, own in named if own in meant]


def _is_word(part: str) -> bool:
    return not part.isdigit() and (len(part) > 1 or not part.isascii())
