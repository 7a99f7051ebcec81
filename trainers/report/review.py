"""Where a model fails. It is saved with the run, so that the report can be written again without the data."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from trainers.config.run import RunConfig
from trainers.config.settings import flag
from trainers.engine.evaluation import Evaluation
from trainers.report.mistakes import by_confusion, matches, most_confident, wrong_examples
from trainers.runs.migrations import FORMAT_VERSION
from trainers.tasks.abstention import coverage_table
from trainers.tasks.scoring import reliability
from trainers.utils.console import join_command

_NOT_REPEATED = ("output_dir", "train_url", "resume", "overwrite")


def review(evaluations: Mapping[str, Evaluation], command: str | None, has_dev: bool) -> dict[str, Any]:
    splits = {name: _split(each) for name, each in evaluations.items() if each.outcomes}
    folds_as_dev = "dev" in evaluations and not has_dev
    return {"format_version": FORMAT_VERSION, "command": command, "splits": splits, "folds_as_dev": folds_as_dev}


def command_to_repeat(recipe: str, config: RunConfig) -> str:
    """With every setting that is not the recipe's default, those that the run chose included."""
    words = ["python", "-m", f"recipes.{recipe}"]
    for name, value in config.to_json().items():
        is_default = (tuple(value) if isinstance(value, list) else value) == getattr(type(config), name)
        if is_default or name in _NOT_REPEATED or not config.rule(name).has_flag:
            continue
        values = [] if value is True else list(map(str, value if isinstance(value, list) else [value]))
        joined = len(values) == 1 and values[0].startswith("-")  # or it would be read as a flag
        words += [f"{flag(name)}={values[0]}"] if joined else [flag(name), *values]
    return join_command(words)


def _split(evaluation: Evaluation) -> dict[str, Any]:
    first, *others = map(_of_target, evaluation.by_target())
    return {**first, "coverage": coverage_table(evaluation.outcomes), "other_targets": others}


def _of_target(evaluation: Evaluation) -> dict[str, Any]:
    outcomes, wrong = evaluation.outcomes, wrong_examples(evaluation.outcomes)
    confusion = Counter((gold, found) for outcome in outcomes for gold, found, _ in matches(outcome))
    return {
        "confusion": [[*pair, count] for pair, count in sorted(confusion.items(), key=repr)],
        "reliability": reliability(outcomes),
        "wrong_examples": len(wrong),
        "mistakes": most_confident(evaluation, wrong),
        "by_confusion": by_confusion(evaluation, wrong),
    }
