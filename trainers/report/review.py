"""Where a model fails. It is saved with the run, so that the report can be written again without the data."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from trainers.config.run import RunConfig
from trainers.config.settings import flag
from trainers.data.examples import file_of, place_of
from trainers.engine.evaluation import Evaluation
from trainers.runs.migrations import FORMAT_VERSION
from trainers.tasks.abstention import coverage_table
from trainers.tasks.scoring import Outcome, reliability
from trainers.utils.shell import join_command

_MOST_MISTAKES = 30
_NOT_REPEATED = ("output_dir", "train_url", "resume", "overwrite")


def review(evaluations: Mapping[str, Evaluation], command: str | None, has_dev: bool) -> dict[str, Any]:
    splits = {name: _split(each) for name, each in evaluations.items() if each.outcomes}
    folds_as_dev = "dev" in evaluations and not has_dev
    return {"format_version": FORMAT_VERSION, "command": command, "splits": splits, "folds_as_dev": folds_as_dev}


def command_to_repeat(recipe: str, config: RunConfig) -> str:
    """With every setting that is not the recipe's default, those that the run chose included."""
    words = ["python", "-m", f"recipes.{recipe}"]
    for name, value in config.to_json().items():
        if name in _NOT_REPEATED or (tuple(value) if isinstance(value, list) else value) == getattr(type(config), name):
            continue
        values = [] if value is True else list(map(str, value if isinstance(value, list) else [value]))
        joined = len(values) == 1 and values[0].startswith("-")  # or it would be read as a flag
        words += [f"{flag(name)}={values[0]}"] if joined else [flag(name), *values]
    return join_command(words)


def _split(evaluation: Evaluation) -> dict[str, Any]:
    outcomes = evaluation.outcomes
    confusion = Counter(pair for outcome in outcomes for pair in _label_pairs(outcome))
    wrong = [index for index, outcome in enumerate(outcomes) if _errs(outcome)]
    wrong.sort(key=lambda index: -(_surest_error(outcomes[index]) or 0))
    return {
        "confusion": [[*pair, count] for pair, count in sorted(confusion.items(), key=repr)],
        "reliability": reliability(outcomes),
        "coverage": coverage_table(outcomes),
        "wrong_examples": len(wrong),
        "mistakes": [_mistake(*evaluation.describe(index), outcomes[index]) for index in wrong[:_MOST_MISTAKES]],
    }


def _label_pairs(outcome: Outcome) -> Iterator[tuple[str | None, str | None]]:
    """The gold and the found label of each example, or of each span. None stands for no entity at those offsets."""
    for place in {item[:-1] for item in (*outcome.found, *outcome.gold)}:
        gold, found = ({item[-1] for item in items if item[:-1] == place} for items in (outcome.gold, outcome.found))
        yield from ((label, label) for label in gold & found)
        yield from zip_longest(sorted(gold - found), sorted(found - gold))


def _errs(outcome: Outcome) -> bool:
    return outcome.found.keys() != outcome.gold


def _surest_error(outcome: Outcome) -> float | None:
    """None where entities were only missed."""
    return max((score for item, score in outcome.found.items() if item not in outcome.gold), default=None)


def _mistake(line: int, text: str, outcome: Outcome) -> dict[str, Any]:
    found = sorted(outcome.found, key=outcome.found.__getitem__, reverse=True)
    place = {"line": line, **({"place": place_of(line)} if file_of(line) else {})}
    return {**place, "text": text, "score": _surest_error(outcome), "gold": sorted(outcome.gold), "found": found}
