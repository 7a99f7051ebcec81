"""Finds labels that are joined in one cell, by their structure: classes that are made of other classes."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from trainers.data import limits
from trainers.data.tables import numerals
from trainers.data.values import normalise

# What may be a separator: a sign, all that stands between two words, or a short word such as "and".
_SIGN, _GAP = re.compile(r"""[^\w\s()\[\]{}"']"""), re.compile(r"(?<=\w)[\W_]+(?=\w)")
_WORD = re.compile(r" \w{1,3} |[和与及]")
_IN_NAMES = re.compile(r"[\w\s.:'-]+")  # what the name of one class is written with
_IN_PATHS = re.compile(r"[/>\\&]")  # a class may stand beside its own parts, as Animal does beside Animal > Cat
_MOST_TRIED = 20  # separators
_DECIMAL = re.compile(r"-?[0-9]*\.[0-9]+")
_ITEM = re.compile(r"[\w.]+(?:(?<=e)-[0-9]+)?")
_FROM_0_TO_1 = re.compile(r"0?\.[0-9]+|[0-9.]+e-[0-9]+|[01](?:\.0*)?|true|false")
_PAIR = re.compile("[01][-/:][01]")  # a result, or a genotype


class Join(NamedTuple):
    separator: str
    examples: Sequence[str]  # the classes that it seems to join
    is_certain: bool

    @property
    def is_in_names(self) -> bool:
        return bool(_IN_NAMES.fullmatch(self.separator))


def find(classes: Collection[str]) -> list[Join]:
    """Return each separator that could join these classes.

    One that names are written with comes only for lack of another.
    """
    classes = [each for each in classes if not _DECIMAL.fullmatch(each)][: 10 * limits.CLASSES]
    joins = [join for separator in _separators(classes) if (join := _join(classes, separator))]
    joins = [join for join in joins if not join.is_in_names] or joins
    best: list[Join] = []
    for join in sorted(joins, key=lambda join: (len(join.examples), len(join.separator)), reverse=True):
        if not any(join.separator in other.separator or other.separator in join.separator for other in best):
            best.append(join)  # or it is the same one again, as | is beside ||
    return best


def are_multi_hot(cells: Collection[str]) -> bool:
    """Return whether each is a row of 0 and 1, or of probabilities, with a place for each label.

    [0, 1] alone may be two ids of labels.
    """
    rows = [_ITEM.findall(cell.lower()) for cell in cells]
    are_probabilities = all(len(row) > 1 and all(map(_FROM_0_TO_1.fullmatch, row)) for row in rows)
    if not are_probabilities or all(map(_PAIR.fullmatch, cells)):
        return False
    widths = set(map(len, rows))
    return len(widths) == 1 and (widths != {2} or all(len(set(place)) > 1 for place in zip(*rows, strict=True)))


def _separators(classes: Collection[str]) -> list[str]:
    found = Counter[str]()
    for each in classes:
        gaps = [gap if _IN_NAMES.fullmatch(gap) else gap.strip() for gap in _GAP.findall(each)]
        found.update(list(dict.fromkeys([*gaps, *_SIGN.findall(each), *_WORD.findall(each)])))
    return [separator for separator, _ in found.most_common(_MOST_TRIED)]


def _join(classes: Collection[str], separator: str) -> Join | None:
    split = {each: [normalise(part) for part in each.split(separator) if part.strip()] for each in classes}
    joined = {each: own for each, own in split.items() if len(own) > 1}
    alone = {own[0] for own in split.values() if len(own) == 1}
    uses = Counter(part for own in split.values() for part in set(own))
    # In a hierarchy or a grid, such as alarm/set and timer/set, each part keeps its place.
    moving = {own[0] for own in joined.values()} & {part for own in joined.values() for part in own[1:]}
    made_of_classes = [each for each, own in joined.items() if alone.issuperset(own)]
    if _IN_NAMES.fullmatch(separator):
        is_free = any(moving.intersection(split[each]) for each in made_of_classes)
        is_free |= len(made_of_classes) > 1 and separator not in "_-."  # card_loan and home_loan are names
        return Join(separator, made_of_classes, False) if is_free and len(made_of_classes) > len(joined) / 2 else None

    def is_likely(own: Sequence[str]) -> bool:
        stand_elsewhere = all(uses[part] > 1 for part in own) and any(part in alone or part in moving for part in own)
        return stand_elsewhere or len(alone.intersection(own)) > bool(_IN_PATHS.search(separator))

    likely = [each for each, own in joined.items() if is_likely(own)]
    if not likely:
        return None
    is_certain = len(made_of_classes) == len(joined) > 1 and not all(map(numerals.is_number, joined))
    return Join(separator, likely, is_certain)
