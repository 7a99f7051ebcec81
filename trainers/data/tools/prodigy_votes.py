"""What the annotators of a Prodigy export agree on, from their decisions on one text."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from trainers.data.cells import cell
from trainers.data.examples import Position
from trainers.data.report import Report
from trainers.data.tools import agreement

T = TypeVar("T", bound=Hashable)
Record = Mapping[str, Any]
Group = Sequence[tuple[Position, Record]]  # decisions, each with its line


class Opinion(NamedTuple):
    items: dict[Any, bool]  # yes or no, to each label or span
    is_whole: bool = False  # whether it is a no to all others, as when they were chosen or marked by hand


class Votes:
    def __init__(self, decisions: Group, labels_of: Callable[[Record], Iterable[str]], agreed: bool) -> None:
        """Unless `agreed` is true, all decisions are taken as one annotator's, and add to each other."""
        self._agreed, self._decisions, self._labels_of = agreed, decisions, labels_of
        self._used: dict[Hashable, set[str]] = defaultdict(set)  # the labels that each annotator was asked about
        for _, decision in decisions:
            options = decision["options"] if isinstance(decision.get("options"), list) else ()
            offered = (cell(each.get("id")) for each in options if isinstance(each, Mapping))
            self._used[annotator_of(decision)].update(labels_of(decision), offered)

    def are_classes(self) -> bool:
        """Return whether annotators were asked about several labels, and none has accepted two for one text."""
        accepted: dict[Hashable, set[str]] = defaultdict(set)
        for _, decision in self._decisions:
            if decision["answer"] == "accept":
                accepted[annotator_of(decision), cell(decision["_input_hash"])].update(self._labels_of(decision))
        several = any(len(labels) > 1 for labels in self._used.values())
        return self._agreed and several and all(len(labels) < 2 for labels in accepted.values())

    def agreed(
        self,
        group: Group,
        opinion_of: Callable[[Record], Opinion],
        overlap: Callable[[T, T], bool] | None,
        line: Position,
        report: Report,
    ) -> list[T] | None:
        """Return the labels or spans that most have chosen, or None for a tie."""
        if not self._agreed:
            return _chosen(_folded(group, opinion_of, corrects=False))
        opinions = self._opinions(group, opinion_of, apart=False)

        def had_same_task(one: Hashable, other: Hashable) -> bool:
            """Return whether two annotators answered the same question.

            Sessions that each had labels of their own say nothing about each other's, unless their spans meet.
            """
            if not self._used[one] or not self._used[other] or self._used[one] & self._used[other]:
                return True
            pairs = ((a, b) for a in _chosen(opinions[one]) for b in _chosen(opinions[other]))
            return overlap is not None and any(overlap(*pair) for pair in pairs)

        votes = []
        for annotator, (items, is_whole) in opinions.items():
            others = [
                other for other in opinions if is_whole and other != annotator and had_same_task(annotator, other)
            ]
            votes.append({item: False for other in others for item in _chosen(opinions[other])} | items)
        return agreement.majority_of_each(votes, line, report, overlap or (lambda *_: True))

    def agreed_class(
        self, group: Group, opinion_of: Callable[[Record], Opinion], line: Position, report: Report
    ) -> list[str] | None:
        """Return what `agreed` does, for texts that have at most one class."""
        votes = [each.items for each in self._opinions(group, opinion_of, apart=True).values()]
        if (kept := agreement.majority_of_each(votes, line, report)) is None or len(kept) < 2:
            return kept
        label = agreement.majority([label for each in votes for label in kept if each.get(label)], line, report)
        return None if label is None else [label]

    def _opinions(self, group: Group, opinion_of: Callable[[Record], Opinion], apart: bool) -> dict[Hashable, Opinion]:
        """Return each annotator's opinion. With `apart`, each anonymous decision counts as another annotator's."""
        review = _folded([each for each in _in_order(group) if is_review(each[1])], opinion_of, corrects=True)
        if review.is_whole:
            return {None: review}
        opinions = {}
        for index, own in enumerate(by_annotator(group, apart)):
            annotator = annotator_of(own[0][1])
            items, is_whole = _folded(own, opinion_of, corrects=annotator is not None)
            opinions[annotator or (index if apart else None)] = Opinion(items | review.items, is_whole)
        return opinions


def is_review(decision: Record) -> bool:
    return decision.get("_view_id") == "review" or isinstance(decision.get("versions"), list)


def reviewed(group: Group) -> Group:
    """Return the reviewers' decisions if there are any, since they overrule the annotators, or else all."""
    return [each for each in group if is_review(each[1])] or group


def by_annotator(group: Group, apart: bool = True) -> list[Group]:
    """Return each annotator's decisions, the oldest first."""
    own: dict[Hashable, list[tuple[Position, Record]]] = defaultdict(list)
    for index, (line, decision) in enumerate(_in_order(group)):
        own[annotator_of(decision) or (index if apart else None)].append((line, decision))
    return list(own.values())


def annotator_of(decision: Record) -> Hashable:
    return cell(decision.get("_annotator_id")) or cell(decision.get("_session_id")) or None


def _in_order(group: Group) -> Group:
    has_times = all(isinstance(decision.get("_timestamp"), int | float) for _, decision in group)
    return sorted(group, key=lambda each: each[1]["_timestamp"]) if has_times else group


def _folded(group: Group, opinion_of: Callable[[Record], Opinion], corrects: bool) -> Opinion:
    """Combine decisions into one opinion. With `corrects`, a whole opinion replaces the earlier ones."""
    items: dict[Any, bool] = {}
    is_whole = False
    for opinion in (opinion_of(decision) for _, decision in group):
        items = opinion.items if corrects and opinion.is_whole else items | opinion.items
        is_whole |= opinion.is_whole
    return Opinion(items, is_whole)


def _chosen(opinion: Opinion) -> list[Any]:
    return [item for item, yes in opinion.items.items() if yes]
