"""Applies --cost to a finished model: to its export, and to its scores.

Training never sees the costs, and best/ has none. So they bend no weights, and `export` can change them.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from trainers.config.data import DataConfig
from trainers.config.run import CostConfig, cost_words
from trainers.engine.evaluation import Evaluation
from trainers.export.exporter import Source, check_keep_costs
from trainers.export.formats import exporters_of
from trainers.report.review import review_of_split
from trainers.runs.folder import RunFolder, best_of
from trainers.runs.manifest import MANIFEST, DamagedError, read_json, read_manifest
from trainers.runs.outcomes import SplitOutcomes, load_outcomes, save_outcomes
from trainers.storage import files
from trainers.tasks.abstention import confidences_and_hits
from trainers.tasks.costs import costs_of, with_costs
from trainers.tasks.registry import load_task
from trainers.tasks.scoring import Outcome, scores_with_overlap
from trainers.tasks.summary import count_labels_found
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Task
from trainers.utils.console import say, warn
from trainers.workflows.settings import run_folder, saved_settings

D = TypeVar("D", bound=DataConfig)


def resolve_costs(config: D, task: Task) -> D:
    """Keep the costs of the run to resume or of `--init-from`, and refuse those that cannot be applied."""
    costs = config.costs()
    if config.cost is None and saved_settings(config):
        costs = deployed_costs(run_folder(config))
    elif config.cost is None and config.init_from:
        earlier = deployed_costs(RunFolder(best_of(Path(config.init_from).expanduser()).parent))
        if costs := {label: cost for label, cost in earlier.items() if label in task.labels}:
            say(f"The costs of --init-from stay: {' '.join(cost_words(costs))}. --cost none removes them.")
    if not costs:
        return config
    task = with_costs(task, costs)
    check_keep_costs(exporters_of(config.formats()), task)
    return replace(config, cost=cost_words(costs_of(task)))


def deployed_costs(folder: RunFolder) -> dict[str, float]:
    """Return the export's costs, which may have been set after training, or else the run's."""
    with suppress(DamagedError):
        return dict(read_json(folder.export / MANIFEST).get("preprocessing", {}).get("costs", {}))
    return CostConfig(cost=folder.saved_config().get("cost")).costs()


def source_with_costs(source: Source, costs: Mapping[str, float], folder: RunFolder) -> Source:
    """Return what an export is made from, with the answers that these costs give."""
    if not costs:
        return source
    task, out_of_fold = with_costs(source.model.task, costs), None
    if source.examples.out_of_fold and folder.outcomes.exists():
        outcomes = _chosen_again(task, load_outcomes(folder.outcomes, task)["dev"].outcomes)
        confidences, right = confidences_and_hits(outcomes)
        out_of_fold = {**source.examples.out_of_fold, "confidence": confidences.tolist(), "right": right.tolist()}
        out_of_fold["labels"] = count_labels_found(task, (each.found for each in outcomes))
    return replace(
        source,
        model=replace(source.model, task=task),
        examples=replace(source.examples, out_of_fold=out_of_fold),
        open_model=lambda: replace(source.open_model(), task=task),
    )


def keep_outcomes(folder: RunFolder, evaluations: Mapping[str, Evaluation]) -> None:
    """Save what `rescore` needs, if the model has classes."""
    splits, labels = {}, list[str]()
    for name, each in evaluations.items():
        if each.outcomes and each.outcomes[0].scores is not None:
            count, labels = len(each.outcomes), list(each.targets[0].labels)
            clusters = np.arange(count) if each.clusters is None else each.clusters
            overlap = np.zeros(count, bool) if each.overlap is None else each.overlap
            splits[name] = SplitOutcomes(each.outcomes, each.examples, clusters, overlap)
    if splits:
        save_outcomes(folder.outcomes, splits, labels)


def score_as_deployed(folder: RunFolder) -> None:
    """Make a finished run's scores those of the answers that its export gives."""
    if folder.metrics.exists() and not rescore(folder, deployed_costs(folder)):
        warn(
            f"{folder} has not kept each example's scores, so metrics.json and the report show the answers without "
            "--cost. `python -m recipes evaluate RUN --data FILE` scores the export."
        )


def rescore(folder: RunFolder, costs: Mapping[str, float]) -> bool:
    """Make metrics.json and review.json describe the answers under these costs. Return whether they now do."""
    metrics, given = read_json(folder.metrics), list(cost_words(costs))
    if all(metrics[name].get("cost", {}).get("given", []) == given for name in metrics.keys() - {"train"}):
        return True
    if not (folder.outcomes.exists() and folder.review.exists()):
        return False
    task, review = with_costs(load_task(read_manifest(folder.best), folder.best), costs), read_json(folder.review)
    for name, split in load_outcomes(folder.outcomes, task).items():
        outcomes = _chosen_again(task, split.outcomes)
        metrics[name] = _updated(
            metrics[name], scores_with_overlap(task, outcomes, split.overlap, split.clusters), task
        )
        reviewed = review_of_split(Evaluation.of(task, metrics[name], outcomes, split.examples), split.examples)
        review["splits"][name] = reviewed | {"other_targets": review["splits"][name]["other_targets"]}
    files.replace_file(folder.review, files.json_lines([review]))
    files.replace_file(folder.metrics, files.json_file(metrics))
    return True


def _chosen_again(task: Task, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return the outcomes with the labels that the task's costs choose. The other targets' items stay."""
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
    scores = {**{key: value for key, value in saved.items() if key != "cost"}, **new, "overlap": saved["overlap"]}
    for name, gain in saved.get("optimism", {}).items():
        scores[name] = max(scores[name] - gain, 0.0)
        scores["intervals"][name] = [max(end - gain, 0.0) for end in scores["intervals"][name]]
    return scores | ({"agreement": scores[task.metric]} if "agreement" in saved else {})
