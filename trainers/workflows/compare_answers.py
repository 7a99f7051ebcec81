"""Compares the answers of models to the same labelled examples."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from trainers.data.groups import clusters_or_rows
from trainers.data.overlap import new_examples
from trainers.data.provenance import model_labelled
from trainers.data.report import listed, shown
from trainers.inference.exported import ExportedModel
from trainers.inference.reading import InputReader
from trainers.runs.learnt import load_learnt
from trainers.tasks.abstention import confidences_and_hits
from trainers.tasks.costs import costs_of
from trainers.tasks.scoring import Outcome, outcomes_by_target, outcomes_of, score_of
from trainers.tasks.targets.target import Item
from trainers.tasks.task import Task
from trainers.utils.arrays import Array
from trainers.utils.console import warn
from trainers.utils.errors import InputError
from trainers.utils.sequences import sampled, take
from trainers.workflows.paired_test import PairedTest, f1_of

# The gate has two chances to fail a model that is just as good, so the labels' test is the stricter.
_SIGNIFICANT, _SIGNIFICANT_IN_A_LABEL = 0.05, 0.02
_FEWEST_TO_TEST = 10  # examples of a label; with fewer, even the loss of all may be chance
_MOST_QUOTED = 50  # of the fixed examples, and of the broken ones


def compare_on_data(models: Sequence[ExportedModel], data: Any, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return each model's scores on the examples that none has learnt from, and how they differ from the first's."""
    records = [load_learnt(model.folder) for model in models]
    datasets = [
        InputReader(model.task).labelled(data, options, learnt.group_columns)
        for model, learnt in zip(models, records, strict=True)
    ]
    golds = [list(map(model.task.gold, dataset.examples)) for model, dataset in zip(models, datasets, strict=True)]
    for model, learnt, gold in zip(models, records, golds, strict=True):
        if gold != golds[0]:
            raise InputError(
                f"{models[0].folder} and {model.folder} read different labels from --data, so they cannot be paired."
            )
        if not learnt.is_complete:
            warn(
                f"{model.folder} has no full record of what it has learnt from, so its overlap with --data is unknown. "
                "Examples that it has learnt would make it look better. A run's own folder has that record."
            )
    hashes = [learnt.hashes_of(dataset) for learnt, dataset in zip(records, datasets, strict=True)]
    overlaps = [own.among(learnt.hashes) for own, learnt in zip(hashes, records, strict=True)]
    new = np.flatnonzero(new_examples(datasets[0], np.logical_or.reduce(overlaps)))
    coarsest = min((each[new].linked_by_group() for each in hashes), key=lambda groups: len(np.unique(groups)))
    clusters = clusters_or_rows(coarsest, len(new))
    _warn_of_rare_labels(models[0].task, take(golds[0], new))

    tested: list[dict[str, Any]] = []
    by_model = []
    for model, dataset, learnt, overlap in zip(models, datasets, records, overlaps, strict=True):
        task, examples = model.task, take(dataset.examples, new)
        outcomes, figures = _answered(model, examples)
        by_model.append(outcomes)
        metric = "agreement" if model_labelled(examples).any() else task.metric
        entry = {"examples": len(outcomes), "metric": metric, "score": score_of(task, outcomes), **figures}
        entry["overlap"] = int(overlap.sum()) if learnt.is_complete else None
        if tested:
            entry |= differences(models[0].task, task, by_model[0], outcomes, clusters)
            entry |= _fixed_and_broken(examples, by_model[0], outcomes)
        tested.append(entry)
    # Every model is charged the same costs, or their totals could not be compared.
    if charged := [model.task for model in models if costs_of(model.task)]:
        task = charged[-1]
        for entry, outcomes in zip(tested, by_model, strict=True):
            own = outcomes_by_target(task.targets, outcomes)[0]
            entry["cost"] = float(sum(task.targets[0].cost(each.found.keys(), each.gold) for each in own))
    return tested


def differences(
    old: Task, new: Task, before: Sequence[Outcome], now: Sequence[Outcome], clusters: Array
) -> dict[str, Any]:
    """Test the change of the score and of each label's F1. Labels that both models have are also tested apart.

    The old model gets every example of a new label wrong, which would hide a loss in the others.
    """
    added = _label_keys(new) - _label_keys(old)
    on_all = on_shared = PairedTest(new, before, now, clusters)
    result = _change(on_all)
    if added:
        # An example has only one class, so one of a new class is left out. Of others, only the new labels are.
        classes = set() if new.columns.multi_label else {key for key in added if key[0] == 1}
        kept = np.array([classes.isdisjoint(map(_label_key, each.gold)) for each in now])
        if kept.any():
            sides = ([_without(each, added) for each in compress(side, kept)] for side in (before, now))
            on_shared = PairedTest(new, next(sides), next(sides), clusters[kept])
            scores = {"examples": int(kept.sum()), "score": on_shared.scorer.score(on_shared.second)}
            result["shared"] = scores | _change(on_shared)
    lost = _label_keys(old) - _label_keys(new)
    labels = _by_label(new, on_shared)
    labels |= {key: each for key, each in _by_label(new, on_all).items() if key in added} if added else {}
    statuses = dict.fromkeys(added, "new") | dict.fromkeys(lost, "lost")
    rows = [{"label": key[1], "status": statuses.get(key, "shared"), **each} for key, each in labels.items()]
    return result | {"labels": sorted(rows, key=lambda row: row["difference"])}


def losses(tested: Mapping[str, Any], max_drop: float) -> list[str]:
    """Describe each loss that is beyond both chance and `max_drop`."""
    metric = tested["metric"]
    parts = [(f"Its {metric}", tested), *((f"The F1 of {shown(each['label'])}", each) for each in tested["labels"])]
    if "shared" in tested:
        parts.insert(1, (f"Its {metric} on the shared labels", tested["shared"]))
    return [
        f"{subject} falls from {each['score'] - each['difference']:.4f} to {each['score']:.4f} "
        f"(p = {each['p_value']:.2g})."
        for subject, each in parts
        if each["significant"] and round(-each["difference"], 9) > max_drop
    ]


def _warn_of_rare_labels(task: Task, golds: Sequence[set[Item]]) -> None:
    counts = Counter(key for gold in golds for key in set(map(_label_key, gold)))
    if rare := sorted(key[1] for key in _label_keys(task) if counts[key] < _FEWEST_TO_TEST):
        warn(f"--data has fewer than {_FEWEST_TO_TEST} examples of {listed(rare, 5)}, too few to show a loss there.")


def _answered(model: ExportedModel, examples: Sequence[Any]) -> tuple[list[Outcome], dict[str, float]]:
    """Return the outcomes, with the model's speed and the coverage and precision of what it does not decline."""
    task, rule, outcomes, kept = model.task, model.abstention, [], list[bool]()
    model.outcomes(examples[:1])  # the first call is slow
    started = time.perf_counter()
    for example, plain in replace(model, abstention=None).answered(examples):
        answer = model.with_abstention(plain)
        outcomes += outcomes_of(task, [example], [answer])
        kept += rule.kept(task, example, plain) if rule else []
    speed = {"examples_per_second": len(examples) / (time.perf_counter() - started)}
    if rule:
        return outcomes, rule.scores(task, outcomes, np.array(kept, bool)) | speed
    _, right = confidences_and_hits(outcomes, task.targets)
    return outcomes, {"coverage": 1.0, "precision": float(right.sum() / max(1, len(right)))} | speed


def _change(test: PairedTest) -> dict[str, Any]:
    return _tested(test.scorer.score(test.second) - test.scorer.score(test.first), test.p_value(), _SIGNIFICANT)


def _tested(difference: float, p_value: float, level: float) -> dict[str, Any]:
    return {"difference": difference, "p_value": p_value, "significant": p_value < level}


def _by_label(task: Task, test: PairedTest) -> dict[tuple[int, str], dict[str, Any]]:
    """Return the figures of each label that the data has."""
    by_target = zip(task.targets, test.scorer.labels, strict=True)
    keys = [(target.item_size, label) for target, labels in by_target for label in labels]
    columns = (each.tolist() for each in (test.first[:, 2], f1_of(test.first), f1_of(test.second)))
    return {
        key: {"gold": gold, "score": now, **_tested(now - before, p_value, _SIGNIFICANT_IN_A_LABEL)}
        for key, p_value, gold, before, now in zip(keys, test.label_p_values().tolist(), *columns, strict=False)
        if gold
    }


def _label_key(item: Item) -> tuple[int, str]:
    """Return an item's label, with the size that tells its target. An intent and a slot may have one name."""
    return len(item), item[-1]


def _label_keys(task: Task) -> set[tuple[int, str]]:
    return {(target.item_size, label) for target in task.targets for label in target.labels}


def _without(outcome: Outcome, labels: set[tuple[int, str]]) -> Outcome:
    found = {item: score for item, score in outcome.found.items() if _label_key(item) not in labels}
    return Outcome(found, {item for item in outcome.gold if _label_key(item) not in labels})


def _fixed_and_broken(examples: Sequence[Any], before: Sequence[Outcome], now: Sequence[Outcome]) -> dict[str, Any]:
    """Count the examples that only the new model gets wholly right, and those that only the old one does."""

    def quoted(at: int) -> dict[str, Any]:
        text, sides = str(examples[at]), {"gold": now[at].gold, "old": before[at].found, "new": now[at].found}
        labels = {name: list(_described(text, sorted(items, key=_in_order))) for name, items in sides.items()}
        return {"place": str(examples[at].origin), "input": text, **labels}

    gains = np.array([new.is_right - old.is_right for old, new in zip(before, now, strict=True)])
    places = {"fixed": np.flatnonzero(gains > 0).tolist(), "broken": np.flatnonzero(gains < 0).tolist()}
    return {
        name: {"count": len(own), "examples": list(map(quoted, sampled(own, _MOST_QUOTED)))}
        for name, own in places.items()
    }


def _in_order(item: Item) -> tuple[int, Item]:
    return len(item), item


def _described(text: str, items: Sequence[Item]) -> Iterator[str]:
    """Yield each item as its label, an entity as `PER [Ada]`, and a relation as `PER [Ada] works_for ORG [Acme]`."""
    for item in items:
        spans = [item[at : at + 3] for at in range(0, len(item) - 2, 3)]
        quoted = [f"{label} [{text[start:end]}]" for start, end, label in spans if start >= 0]
        yield f" {item[-1]} ".join(quoted) or item[-1] + " (unplaced)" * bool(spans)
