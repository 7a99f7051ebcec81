"""Where a model fails. It is saved, so that the report can be rewritten without the data."""

from collections import Counter
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from trainers.config.run import RunConfig
from trainers.config.settings import flag
from trainers.engine.evaluation import Evaluation
from trainers.report.mistakes import by_confusion, matches, most_confident, wrong_examples
from trainers.runs.migrations import FORMAT_VERSION
from trainers.tasks.abstention import coverage_table
from trainers.tasks.scoring import ranking_of, reliability
from trainers.utils.console import join_command

_NOT_REPEATED = ("output_dir", "train_url", "resume", "overwrite")


def review(evaluations: Mapping[str, Evaluation], command: str | None, has_dev: bool) -> dict[str, Any]:
    """Return the content of review.json."""
    splits = {name: review_of_split(each) for name, each in evaluations.items() if each.outcomes}
    folds_as_dev = "dev" in evaluations and not has_dev
    content: dict[str, Any] = {"command": command, "splits": splits, "folds_as_dev": folds_as_dev}
    if held_out := evaluations.get("cv") or evaluations.get("dev"):  # the suspects are judged by it
        right = [score for each in held_out.outcomes for item, score in each.found.items() if item in each.gold]
        content["median_right_score"] = float(np.median(right or 1))
    return {"format_version": FORMAT_VERSION, **content}


def command_to_repeat(recipe: str, config: RunConfig) -> str:
    """Return a command with every setting that is not the recipe's default, also those that the run chose."""
    words = ["python", "-m", f"recipes.{recipe}"]
    for name, value in config.to_json().items():
        is_default = (tuple(value) if isinstance(value, list) else value) == getattr(type(config), name)
        if is_default or name in _NOT_REPEATED or not config.rule(name).has_flag:
            continue
        values = [] if value is True else list(map(str, value if isinstance(value, list) else [value]))
        joined = len(values) == 1 and values[0].startswith("-")  # or it would be read as a flag
        words += [f"{flag(name)}={values[0]}"] if joined else [flag(name), *values]
    return join_command(words)


def review_of_split(evaluation: Evaluation, quotable: Container[int] | None = None) -> dict[str, Any]:
    """Return the first target's review, with those of the others under "other_targets".

    `quotable` has the indices of the examples that can be quoted, if not all can.
    """
    outcomes = evaluation.outcomes
    quotable = range(len(outcomes)) if quotable is None else quotable
    first, *others = (_of_target(each, quotable) for each in evaluation.by_target())
    if evaluation.targets and (ranking := ranking_of(evaluation.targets[0], outcomes)):
        first["by_threshold"] = ranking.by_threshold()
    return {**first, "coverage": coverage_table(outcomes, evaluation.targets), "other_targets": others}


def _of_target(evaluation: Evaluation, quotable: Container[int]) -> dict[str, Any]:
    outcomes, wrong = evaluation.outcomes, wrong_examples(evaluation.outcomes)
    confusion = Counter((gold, found) for index in wrong for gold, found, _ in matches(outcomes[index]))
    confusion.update((item[-1], item[-1]) for each in outcomes if each.is_right for item in each.gold)
    return {
        "confusion": [[*pair, count] for pair, count in sorted(confusion.items(), key=repr)],
        "reliability": reliability(outcomes),
        "wrong_examples": len(wrong),
        "mistakes": most_confident(evaluation, (index for index in wrong if index in quotable)),
        "by_confusion": by_confusion(evaluation, wrong, quotable),
    }
