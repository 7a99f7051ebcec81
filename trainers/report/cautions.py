"""When a score says less than it seems to."""

from collections.abc import Iterator, Mapping
from typing import Any

from trainers.data.report import listed, shown

_MOST_NAMED = 5


def no_better_than_guessing(scores: Mapping[str, Any]) -> str | None:
    """From a split's entry in metrics.json. The guess is the same single label for every example."""
    way_out = "Check the examples and columns that the summary shows, or train longer."
    if "per_type" in scores and scores["entities"] and not scores["f1"]:
        return f"The model finds no entity right. {way_out}"
    counts = {label: each["examples"] for label, each in scores.get("per_class", {}).items() if each["examples"]}
    if len(counts) < 2:
        return None
    commonest = max(counts, key=counts.__getitem__)
    metric = "accuracy" if "accuracy" in scores else "micro_f1"
    baseline = 2 * counts[commonest] / (scores["examples"] + sum(counts.values()))
    if scores[metric] > baseline + 1e-9:
        return None
    return (
        f"The model does not beat the commonest class: always answering {commonest!r} gives "
        f"{metric} {baseline:.4f}, and the model {scores[metric]:.4f}. {way_out}"
    )


def cautions(scores: Mapping[str, Any]) -> list[str]:
    """All that a split's entry in metrics.json gives reason for."""
    leaks = [
        f"The column {shown(name)} is a likely leak: alone it gives the label of {right:.1%} of the rows. "
        "If it is not known before the label is, leave it out with --drop-columns."
        for name, right in scores.get("likely_leaks", {}).items()
    ]
    return [*filter(None, [no_better_than_guessing(scores)]), *_about_labels(scores), *leaks]


def _about_labels(scores: Mapping[str, Any]) -> Iterator[str]:
    by_label = scores.get("per_class") or scores.get("per_type") or {}
    unscored = scores.get("unscored", ())
    if missed := [label for label, each in by_label.items() if not each["recall"] and label not in unscored]:
        yield f"The model never finds {listed(missed, _MOST_NAMED)}."
    if unscored:
        yield f"No example has {listed(unscored, _MOST_NAMED)}, so these scores do not show if the model finds that."
