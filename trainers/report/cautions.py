"""Warnings about scores that say less than they seem to."""

from collections.abc import Iterator, Mapping
from typing import Any

from trainers.data.report import listed, shown

Scores = Mapping[str, Any]  # a split's entry in metrics.json

# The tables of each label's scores that a split may have, with the key under which each counts the gold.
LABEL_TABLES = {"per_class": "examples", "per_type": "entities", "per_relation": "relations"}
_MOST_NAMED = 5
_ADVICE = "Check the examples and columns that the summary shows, or train on more examples or for longer."


def cautions(scores: Scores) -> list[str]:
    """Return every warning that the scores give reason for."""
    return [
        *about_model_labels(scores),
        *no_better_than_guessing(scores),
        *_about_labels(scores),
        *_about_leaks(scores),
    ]


def about_model_labels(scores: Scores) -> Iterator[str]:
    if marked := scores.get("model_labelled"):
        yield (
            f"A model made {marked['examples']:,} of these labels. So each score is an agreement with that model, and "
            "does not say how often an answer is right. For that, score on people's labels."
        )


def no_better_than_guessing(scores: Scores) -> Iterator[str]:
    """Yield a warning for each target on which the model does no better than a constant answer."""
    counts = {label: each["examples"] for label, each in scores.get("per_class", {}).items() if each["examples"]}
    if cost := scores.get("cost"):  # the model gives up accuracy on purpose
        if len(counts) > 1 and cost["total"] >= cost["baseline_total"]:
            yield (
                f"The model does not beat a constant answer: always answering {cost['baseline_label']!r} costs "
                f"{cost['baseline_total']:,.10g}, and the model {cost['total']:,.10g}. Check --cost and the data."
            )
    elif len(counts) > 1:
        commonest = max(counts, key=counts.__getitem__)
        metric = "accuracy" if "accuracy" in scores else "micro_f1"
        baseline = 2 * counts[commonest] / (scores["examples"] + sum(counts.values()))
        if scores[metric] <= baseline + 1e-9:
            yield (
                f"The model does not beat the commonest class: always answering {commonest!r} gives "
                f"{metric} {baseline:.4f}, and the model {scores[metric]:.4f}. {_ADVICE}"
            )
    if "per_type" in scores and scores["entities"] and not scores.get("entity_f1", scores["f1"]):
        yield f"The model finds no entity right. {_ADVICE}"
    elif "per_relation" in scores and scores["relations"] and not scores["f1"]:
        yield f"The model finds no relation right. {_ADVICE}"


def _about_labels(scores: Scores) -> Iterator[str]:
    for table, gold in LABEL_TABLES.items():
        if missed := [label for label, each in scores.get(table, {}).items() if each[gold] and not each["recall"]]:
            yield f"The model never finds {listed(missed, _MOST_NAMED)}."
    of_rules = scores.get("rules", {}).get("unmarked", ())  # the line about the rules names these
    if unscored := [label for label in scores.get("unscored", ()) if label not in of_rules]:
        yield f"No example has {listed(unscored, _MOST_NAMED)}, so these scores do not show if the model finds that."


def _about_leaks(scores: Scores) -> Iterator[str]:
    for name, right in scores.get("likely_leaks", {}).items():
        yield (
            f"The column {shown(name)} is a likely leak: alone it gives the label of {right:.1%} of the rows. "
            "If it is not known before the label is, leave it out with --drop-columns."
        )
