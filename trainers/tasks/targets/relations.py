"""Directed relations between the entities that an earlier target of the task has found."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from trainers.data.examples import NerExample, Note, Relation, Span
from trainers.models.heads.relations import PAIR_ARRAYS, pair_logits
from trainers.tasks.featurizers.units import EncodedText
from trainers.tasks.platt import Platt
from trainers.tasks.targets.entities import spans_before_text
from trainers.tasks.targets.target import (
    Answer,
    HeldOutAnswers,
    Item,
    RowLabels,
    Suspect,
    Target,
    per_label,
    precision_recall_f1,
)
from trainers.utils.arrays import Array, Arrays, sigmoid

_MOST_NEGATIVES = 128  # pairs without a relation, that one row learns from
_PAIRS_AT_ONCE = 2048
_THRESHOLD = 0.35  # in training, and without a dev set: as for an F1 of 0.7
_LOWEST_LOGIT = -6.0  # of a pair that is kept until the answer is made

_APART = "Relations across sentences or windows, which count as gold but cannot be found without {}"
_NEW_TYPES = "Relations between types that they never join in train, which count as gold but cannot be found"
_NOT_SEARCHED = "The text was read in parts. No relation was looked for between entities that share none of them."


@dataclass(frozen=True)
class Relations(Target):
    """Its `labels` are the relations' names. An item is the head's span, the tail's span and the label, in a row.

    A row learns from the pairs of its gold entities, and answers for the pairs of its own `mentions`, which the target
    of the entities must have put into the row's outputs.
    """

    kind = "relations"
    metric = "f1"
    item_size = 7
    includes_earlier_items = True

    entity_types: Sequence[str]
    signatures: Sequence[Sequence[str]]  # a head's type, a relation and a tail's type; no other pair is answered
    relation_threshold: float = _THRESHOLD
    relation_calibration: Sequence[float] = Platt()

    @classmethod
    def from_examples(cls, examples: Sequence[NerExample], entity_types: Sequence[str]) -> "Relations":
        signatures = sorted({_signature(relation) for example in examples for relation in example.relations})
        return cls(sorted({label for _, label, _ in signatures}), entity_types, signatures)

    @cached_property
    def _joins(self) -> Array:
        """`[head's type, tail's type, relation]`: whether the relation may join them."""
        joins = np.zeros((len(self.entity_types), len(self.entity_types), len(self.labels)), bool)
        for head, label, tail in self.signatures:
            joins[self.entity_types.index(head), self.entity_types.index(tail), self.labels.index(label)] = True
        return joins

    @cached_property
    def _signatures(self) -> set[tuple[str, ...]]:
        return set(map(tuple, self.signatures))

    def _pairs(self, kinds: Array) -> Array:
        """Return the head's and the tail's index of each pair of entities that some relation may join."""
        may_join = np.asarray(self._joins.any(axis=2))[np.ix_(kinds, kinds)]
        np.fill_diagonal(may_join, False)
        return np.argwhere(may_join)

    # Training

    def encode(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> RowLabels:
        labels = [list(self._label_rows(*each)) for each in zip(examples, encoded, strict=True)]
        return lambda example, row: labels[example][row]

    def _label_rows(self, example: NerExample, encoded: EncodedText) -> Iterator[Arrays]:
        spans = [span for span in example.spans if span.label in self.entity_types]
        units = np.array([_units_of(span, encoded) for span in spans], np.int64).reshape(-1, 2)
        kinds = np.array([self.entity_types.index(span.label) for span in spans], np.int64)
        (firsts, stops), by_head = units.T, defaultdict(list)
        for relation in example.relations:
            if _signature(relation) in self._signatures:
                by_head[relation.head].append(relation)
        for row, window in zip(encoded.rows, encoded.windows, strict=True):
            (held,) = ((window.start <= firsts) & (firsts < stops) & (stops <= window.stop)).nonzero()
            index_of = {spans[at]: index for index, at in enumerate(held.tolist())}
            gold = np.zeros((len(held), len(held), len(self.labels)), bool)
            for head, tail, label in (each for span in index_of for each in by_head[span] if each.tail in index_of):
                gold[index_of[head], index_of[tail], self.labels.index(label)] = True
            pairs = self._pairs(kinds[held])
            chosen, weights = _with_fewer_negatives(gold[pairs[:, 0], pairs[:, 1]].sum(axis=1) > 0)
            heads, tails = pairs[chosen].T
            yield {
                "pairs": _as_tokens(units[held] - window.start, row)[pairs[chosen]].reshape(-1, 4),
                "pair_targets": gold[heads, tails].astype(np.float32),
                "pair_weights": self._joins[kinds[held][heads], kinds[held][tails]] * weights[:, None],
            }

    def collate(self, rows: Sequence[Arrays], inputs: Arrays) -> Arrays:
        """Return `[batch, pairs, ...]`. The padding has a weight of 0."""
        most, batch = max(1, *(len(row["pairs"]) for row in rows)), {}
        for name in PAIR_ARRAYS:
            batch[name] = np.stack([np.pad(row[name], [(0, most - len(row[name])), (0, 0)]) for row in rows])
        return batch

    def notes(self, examples: Sequence[NerExample], encoded: Sequence[EncodedText]) -> list[Note]:
        lines = defaultdict(list)
        for example, each in zip(examples, encoded, strict=True):
            for relation in example.relations:
                firsts, stops = zip(_units_of(relation.head, each), _units_of(relation.tail, each), strict=True)
                if not _one_holds(each.sentences, min(firsts), max(stops)):
                    lines[_APART.format("--segmentation documents")].append(example.origin)
                elif not _one_holds(each.windows, min(firsts), max(stops)):
                    lines[_APART.format("a higher --max-length")].append(example.origin)
                elif _signature(relation) not in self._signatures:
                    lines[_NEW_TYPES].append(example.origin)
        return [Note(message, where) for message, where in lines.items()]

    def tuned(self, held_out: HeldOutAnswers) -> "Relations":
        """Calibrate on the pairs whose entities are right, and then choose the threshold."""
        pairs = []
        for example, answer in held_out(replace(self, relation_threshold=0, relation_calibration=Platt())):
            entities = _entities_of(answer)
            for relation, score in self._between_gold_entities(example, answer):
                pairs.append((score / entities[relation.head] / entities[relation.tail], relation in example.relations))
        calibrated = replace(self, relation_calibration=Platt.fit(pairs), relation_threshold=_THRESHOLD)
        return replace(calibrated, relation_threshold=calibrated.best_threshold(held_out(calibrated)))

    def _between_gold_entities(self, example: NerExample, answer: Answer) -> Iterator[tuple[Relation, float]]:
        spans = set(example.spans)
        for item, score in self.found(answer).items():
            relation = Relation(Span(*item[:3]), Span(*item[3:6]), item[6])
            if relation.head in spans and relation.tail in spans:
                yield relation, score

    # Answers

    def reduce_outputs(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Keep the `links` that may be relations, each as two of the row's mentions and a label, and their logits."""
        reduced = dict(outputs)
        vectors, layer = reduced.pop("relation_vectors"), reduced.pop("relation_weights")
        tokens, kinds = _as_tokens(outputs["mentions"][:, :2], row), outputs["mentions"][:, 2]
        all_pairs, links, logits = self._pairs(kinds), [], []
        for pairs in np.split(all_pairs, range(_PAIRS_AT_ONCE, len(all_pairs), _PAIRS_AT_ONCE)):
            scores = pair_logits(vectors, layer, row["unit_mask"], tokens[pairs].reshape(-1, 4))
            at, relations = (self._joins[kinds[pairs[:, 0]], kinds[pairs[:, 1]]] & (scores > _LOWEST_LOGIT)).nonzero()
            links.append(np.column_stack([pairs[at], relations]).astype(np.int32))
            logits.append(scores[at, relations])
        return {**reduced, "links": np.concatenate(links), "link_logits": np.concatenate(logits)}

    def add_answer(self, answer: Answer, encoded: EncodedText, outputs: Sequence[Arrays]) -> Answer:
        """A relation's score is its own probability times those of its entities, in the window where it is highest."""
        entities, platt = answer["entities"], Platt(*self.relation_calibration)
        spans = [Span(each["start"], each["end"], each["label"]) for each in entities]
        units = np.array([_units_of(span, encoded) for span in spans], np.int64).reshape(-1, 2)
        scores: dict[tuple[int, int, str], float] = {}
        for window, output in zip(encoded.windows, outputs, strict=True):
            entity_of = self._entities_by_mention(spans, units - window.start, output["mentions"])
            chances = sigmoid(output["link_logits"].astype(np.float64)).tolist()
            for (first, second, relation), chance in zip(output["links"].tolist(), chances, strict=True):
                if first in entity_of and second in entity_of:
                    head, tail, label = entity_of[first], entity_of[second], self.labels[relation]
                    if (spans[head].label, label, spans[tail].label) in self._signatures:
                        score = platt.applied(chance) * entities[head]["score"] * entities[tail]["score"]
                        scores[head, tail, label] = max(score, scores.get((head, tail, label), 0))
        relations = [
            {"head": head, "tail": tail, "label": label, "score": score}
            for (head, tail, label), score in sorted(scores.items())
            if score > self.relation_threshold
        ]
        is_whole = len(spans) < 2 or _one_holds(encoded.windows, units[:, 0].min(), units[:, 1].max())
        return {**answer, "relations": relations, **({} if is_whole else {"notices": [_NOT_SEARCHED]})}

    def _entities_by_mention(self, spans: Sequence[Span], units: Array, mentions: Array) -> dict[int, int]:
        """Match each entity to the row's mention that is most like it. A rule or another window may have changed it."""
        if not len(mentions):
            return {}
        (near,) = ((units[:, 1] > mentions[:, 0].min()) & (units[:, 0] < mentions[:, 1].max())).nonzero()
        (firsts, stops), (own_firsts, own_stops, kinds) = units[near].T[..., None], mentions.T
        shared = np.minimum(stops, own_stops) - np.maximum(firsts, own_firsts)
        likeness = shared / (np.maximum(stops, own_stops) - np.minimum(firsts, own_firsts))
        same_type = np.array([spans[at].label for at in near], str)[:, None] == np.array(self.entity_types)[kinds]
        likeness = np.where(shared > 0, likeness + same_type / 1000, 0)
        # Where several entities want one mention, the most alike comes last and keeps it.
        best = sorted(zip(likeness.max(axis=1).tolist(), near.tolist(), likeness.argmax(axis=1).tolist(), strict=True))
        return {mention: entity for alike, entity, mention in best if alike > 0}

    def without_unsure_items(self, answer: Answer, keeps: Callable[[float], bool]) -> Answer:
        """Number the ends as they will stand without the unsure entities. No relation is surer than its ends."""
        kept = [at for at, entity in enumerate(answer["entities"]) if keeps(entity["score"])]
        relations = [
            {**each, "head": bisect_left(kept, each["head"]), "tail": bisect_left(kept, each["tail"])}
            for each in answer["relations"]
            if keeps(each["score"])
        ]
        return {**answer, "relations": relations}

    # Scores

    def gold(self, example: NerExample) -> set[Item]:
        unplaced = [Relation(end, end, end.label) for end in spans_before_text(example.unplaced_relation_labels)]
        return {(*head, *tail, label) for head, tail, label in (*example.relations, *unplaced)}

    def found(self, answer: Answer) -> dict[Item, float]:
        spans = list(_entities_of(answer))
        return {
            (*spans[each["head"]], *spans[each["tail"]], each["label"]): each["score"] for each in answer["relations"]
        }

    def moved_to(self, found: Mapping[Item, float], earlier: Mapping[Item, float]) -> Mapping[Item, float]:
        """An end that is gone gives way to an entity that overlaps it. The scores stay."""

        def successor(end: Item) -> Item | None:
            overlapping = (each for each in earlier if each[0] < end[1] and end[0] < each[1])
            return end if end in earlier else next(overlapping, None)

        moved = ((successor(item[:3]), item[6], successor(item[3:6]), score) for item, score in found.items())
        return {
            (*head, *tail, label): score
            for head, label, tail, score in moved
            if head and tail and head != tail and (head[2], label, tail[2]) in self._signatures
        }

    def scores(self, counts: Array) -> dict[str, float]:
        return precision_recall_f1(counts.sum(axis=0))

    def details(self, labels: Sequence[str], counts: Array, examples: int) -> dict[str, Any]:
        return {"relations": int(counts[:, 2].sum()), "per_relation": per_label(labels, counts, "relations")}

    def suspects(
        self, example: NerExample, encoded: EncodedText, answer: Answer, outputs: Sequence[Arrays]
    ) -> list[Suspect]:
        """Return the relations that the model finds between gold entities, and that the example lacks."""
        return [
            Suspect("", relation.label, score, _quoted(example.text, relation), score)
            for relation, score in self._between_gold_entities(example, answer)
            if relation not in example.relations
        ]


def _quoted(text: str, relation: Relation) -> str:
    head, tail, _ = relation
    around = text[min(head.start, tail.start) : max(head.end, tail.end)]
    return f"[{text[head.start : head.end]}] -> [{text[tail.start : tail.end]}] in: {around}"


def _signature(relation: Relation) -> tuple[str, str, str]:
    return relation.head.label, relation.label, relation.tail.label


def _entities_of(answer: Answer) -> Mapping[Span, float]:
    return {Span(each["start"], each["end"], each["label"]): each["score"] for each in answer["entities"]}


def _units_of(span: Span, encoded: EncodedText) -> tuple[int, int]:
    """Return the first unit that the span touches, and the end of those that it does."""
    return int(encoded.units[:, 1].searchsorted(span.start, "right")), int(encoded.units[:, 0].searchsorted(span.end))


def _as_tokens(runs: Array, row: Arrays) -> Array:
    """Return the first and the last token of each run of a row's units."""
    return np.flatnonzero(row["unit_mask"]).astype(np.int32).take(runs - np.array([0, 1]))


def _one_holds(runs: Sequence[range], first: int, stop: int) -> bool:
    """Tell whether one of the runs of units, which are in order, holds all from `first` to `stop`."""
    before = bisect_right(runs, first, key=lambda run: run.start)
    return before > 0 and stop <= runs[before - 1].stop


def _with_fewer_negatives(is_related: Array) -> tuple[Array, Array]:
    """Return the pairs to learn from, and their weights. A sample of the unrelated pairs stands for them all."""
    related, unrelated = np.flatnonzero(is_related), np.flatnonzero(~is_related)
    drawn = np.random.default_rng(len(unrelated)).permutation(unrelated)[:_MOST_NEGATIVES]
    weights = np.repeat([1, len(unrelated) / max(1, len(drawn))], [len(related), len(drawn)])
    return np.append(related, drawn), weights.astype(np.float32)
