"""Applies --cost and --rules to a finished model: to its export, and to its scores.

best/ has neither. So they bend no weights, calibration, suspect or student, and `export` can change them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from trainers.config.run import cost_words
from trainers.engine.evaluation import Evaluation
from trainers.engine.model import Model
from trainers.export.exporter import Source
from trainers.report.review import review_of_split
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import read_json, read_manifest
from trainers.runs.outcomes import SplitOutcomes, load_outcomes, save_outcomes
from trainers.runs.saved_model import SavedModel
from trainers.storage import files
from trainers.tasks.abstention import confidences_and_hits
from trainers.tasks.costs import with_costs
from trainers.tasks.registry import load_task
from trainers.tasks.rule_scores import for_scoring, outcomes_with_rules, rule_scores
from trainers.tasks.rules.rules import Rules
from trainers.tasks.scoring import Outcome, predict_outcomes, scores_with_overlap
from trainers.tasks.summary import count_labels_found
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Task
from trainers.utils.console import warn
from trainers.workflows.costs import deployed_costs
from trainers.workflows.rules import deployed_rules


def source_as_deployed(source: Source, costs: Mapping[str, float], rules: Rules | None, folder: RunFolder) -> Source:
    """Return what an export is made from, with the answers that these costs and rules give."""
    if not costs and not rules:
        return source
    task, out_of_fold = with_costs(source.model.task, costs).with_rules(rules), None
    if source.examples.out_of_fold and folder.outcomes.exists():
        split = load_outcomes(folder.outcomes, task)["dev"]
        scored = _answered_again(task, split.outcomes, for_scoring(task, split.examples))
        confidences, right = confidences_and_hits(scored, task.targets)
        out_of_fold = {**source.examples.out_of_fold, "confidence": confidences.tolist(), "right": right.tolist()}
        answered = _answered_again(task, split.outcomes, split.examples) if rules else scored
        out_of_fold["labels"] = count_labels_found(task, (each.found for each in answered))
    examples = for_scoring(task, source.examples.examples)
    return replace(
        source,
        model=replace(source.model, task=task),
        examples=replace(source.examples, examples=examples, out_of_fold=out_of_fold),
        open_model=lambda: replace(source.open_model(), task=task),
    )


def keep_outcomes(folder: RunFolder, evaluations: Mapping[str, Evaluation]) -> None:
    """Save what `rescore` needs. A model with very many classes has kept too little for that."""
    splits, labels = {}, list[str]()
    for name, each in evaluations.items():
        if each.targets and each.outcomes and (each.outcomes[0].scores is not None or each.targets[0].item_size > 1):
            count, labels = len(each.outcomes), list(each.targets[0].labels)
            clusters = np.arange(count) if each.clusters is None else each.clusters
            overlap = np.zeros(count, bool) if each.overlap is None else each.overlap
            splits[name] = SplitOutcomes(each.outcomes, each.examples, clusters, overlap)
    if splits:
        save_outcomes(folder.outcomes, splits, labels)


def score_as_deployed(folder: RunFolder) -> None:
    """Make a finished run's scores those of the answers that its export gives."""
    if folder.metrics.exists() and not rescore(folder, deployed_costs(folder), deployed_rules(folder)):
        warn(
            f"{folder} has not kept each example's scores, so metrics.json and the report show the answers without "
            "--cost and --rules. `python -m recipes evaluate RUN --data FILE` scores the export."
        )


def rescore(folder: RunFolder, costs: Mapping[str, float], rules: Rules | None) -> bool:
    """Make metrics.json and review.json describe the answers under these costs and rules. Return whether they do."""
    metrics = read_json(folder.metrics)
    if all(describes(metrics[name], costs, rules) for name in metrics.keys() - {"train"}):
        return True
    if not (folder.outcomes.exists() and folder.review.exists()):
        return False
    task = with_costs(load_task(read_manifest(folder.best), folder.best), costs).with_rules(rules)
    review = read_json(folder.review)
    for name, split in load_outcomes(folder.outcomes, task).items():
        examples = for_scoring(task, split.examples)
        outcomes = _answered_again(task, split.outcomes, examples)
        if rules and name == "test" and any(target.includes_earlier_items for target in task.targets):
            # Only the model can tell which relations the rules' sure entities lift above the threshold.
            outcomes = predict_outcomes(task, task.sample(examples), Model.open(SavedModel.load(folder.best)).outputs)
        scores = scores_with_overlap(task, outcomes, split.overlap, split.clusters)
        metrics[name] = _updated(metrics[name], scores | rule_scores(task, examples, split.outcomes), task)
        evaluation = Evaluation.of(task, metrics[name], outcomes, examples)
        review["splits"][name] = review_of_split(evaluation, {at for at, each in enumerate(examples) if each})
    files.replace_file(folder.review, files.json_lines([review]))
    files.replace_file(folder.metrics, files.json_file(metrics))
    return True


def describes(scores: Mapping[str, Any], costs: Mapping[str, float], rules: Rules | None) -> bool:
    """Return whether a split's scores are those of the answers under these costs and rules."""
    has_costs = scores.get("cost", {}).get("given", []) == list(cost_words(costs))
    return has_costs and scores.get("rules", {}).get("digest") == (rules and rules.digest)


def _answered_again(task: Task, outcomes: Sequence[Outcome], examples: Sequence[Any]) -> Sequence[Outcome]:
    """Return the outcomes with the entities that the task's rules give, and the labels that its costs choose."""
    outcomes = outcomes_with_rules(task, examples, outcomes)
    if outcomes[0].scores is None:
        return outcomes
    target, chosen = cast(Classes, task.targets[0]), []
    for each in outcomes:
        assert each.scores is not None
        plain = set(each.of_target(target).found)
        others = {item: score for item, score in each.found.items() if item not in plain}
        answer = target.choose(each.scores, plain)
        confidence = target.confidence(answer) * math.prod(others.values())
        chosen.append(Outcome(target.found(answer) | others, each.gold, confidence, each.scores, plain))
    return chosen


def _updated(saved: Mapping[str, Any], new: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Return a split's entry with new scores. What picking the weights has gained is taken off them as before."""
    kept = {key: value for key, value in saved.items() if key not in ("cost", "rules", "unscored")}
    scores = {**kept, **new, "overlap": saved["overlap"]}
    for name, gain in saved.get("optimism", {}).items():
        scores[name] = max(scores[name] - gain, 0.0)
        scores["intervals"][name] = [max(end - gain, 0.0) for end in scores["intervals"][name]]
        for own in (
            scores["rules"][each] for each in ("model", "together") if name in scores.get("rules", {}).get(each, ())
        ):
            own[name] = max(own[name] - gain, 0.0)
    return scores | ({"agreement": scores[task.metric]} if "agreement" in saved else {})
