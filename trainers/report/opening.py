"""The three lines that open the report: how good the model is, where it is weakest, and what to do next."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trainers.data.report import counted, shown
from trainers.report.cautions import LABEL_TABLES, Scores, no_better_than_guessing

_CLAIMS = {  # by main score; of several that a split has, the first is its main one
    "sentence_accuracy": "gets the class and all the entities right {:.1%} of the time",
    "accuracy": "is right {:.1%} of the time",
    "micro_f1": "has a micro F1 of {:.1%}",
    "f1": "has an F1 of {:.1%}",
}
_FEWEST_TO_JUDGE = 3  # examples of a label
_WIDE_INTERVAL = 0.15
_SURE_ENOUGH_TO_DOUBT = 0.8  # a model that scores less mostly doubts labels that are right
_LOW_RECALL = 0.8


class Weakness(NamedTuple):
    label: str
    unit: str  # "examples", "entities" or "relations"
    scores: Mapping[str, float]
    taken_for: str | None


def opening_lines(
    split: str, scores: Scores, confusions: Sequence[Any], suspects: Mapping[str, int], export: Mapping[str, Any] | None
) -> dict[str, str]:
    """Return each line by its title. `confusions` has the cells of each target's confusion matrix."""
    if scores.keys().isdisjoint(_CLAIMS) or scores.keys().isdisjoint(LABEL_TABLES):  # a user's own scores
        return {}
    weakness = _weakness(scores, confusions)
    return {
        "How good": _how_good(split, scores),
        "Weakest": _where_weakest(weakness),
        "Next": _what_next(scores, weakness, suspects, export),
    }


def _how_good(split: str, scores: Scores) -> str:
    by_model = " A model made these labels, so this is only agreement with it." * ("model_labelled" in scores)
    if scores.get("without_overlap", {}).get("examples"):
        split, scores = f"{split} that it has not learnt from", scores["without_overlap"]
    elif column := scores.get("time_column"):
        split = f"{split}, which are later rows by {shown(column)}"
    metric = _main_metric(scores)
    claim, (low, high) = _CLAIMS[metric].format(scores[metric]), scores["intervals"][metric]
    examples = counted(scores["examples"], "example", "examples")
    line = f"On the {examples} in {split}, the model {claim} (likely {low:.1%} to {high:.1%})."
    return f"{line} {_against(scores)}{by_model}"


def _against(scores: Scores) -> str:
    """Return what to compare the score with. No constant answer finds entities, so they get the score's two sides."""
    if cost := scores.get("cost"):
        return (
            f"Its mistakes cost {cost['total']:,.10g}, against {cost['plain_total']:,.10g} without --cost, and "
            f"{cost['baseline_total']:,.10g} for always answering {shown(cost['baseline_label'])}."
        )
    if "per_relation" in scores:
        return (
            f"It finds {scores['recall']:.0%} of the relations, with a precision of {scores['precision']:.0%}. "
            f"The entities alone have an F1 of {scores['entity_f1']:.1%}."
        )
    if _main_metric(scores) == "f1":
        return f"It finds {scores['recall']:.0%} of the entities, with a precision of {scores['precision']:.0%}."
    if not (baseline := scores.get("baseline")):
        return ""
    always = f"Always answering {shown(baseline['label'])} gives {baseline[_main_metric(baseline)]:.1%}."
    return (
        f"The class alone is right in {scores['accuracy']:.1%}. {always}" if "sentence_accuracy" in scores else always
    )


def _main_metric(scores: Scores) -> str:
    return next(name for name in _CLAIMS if name in scores)


def _weakness(scores: Scores, confusions: Sequence[Any]) -> Weakness | None:
    """Return the label with the lowest F1, if any has a mistake. One with very few examples may be bad luck."""
    tables = [(scores[table], unit) for table, unit in LABEL_TABLES.items() if table in scores]
    flawed = [
        (each[unit] < _FEWEST_TO_JUDGE, each["f1"], label, unit, each, cells)
        for (table, unit), cells in zip(tables, confusions, strict=False)
        for label, each in table.items()
        if each[unit] and each["f1"] < 1
    ]
    if not flawed:
        return None
    *_, label, unit, own, cells = min(flawed, key=lambda each: each[:3])
    misses = [(count, found) for gold, found, count in cells if gold == label != found]
    count, found = max(misses, key=lambda each: each[0], default=(0, None))
    is_telling = count > 1 and "micro_f1" not in scores and not scores.get("positive_class")
    return Weakness(label, unit, own, found if is_telling else None)


def _where_weakest(weakness: Weakness | None) -> str:
    if weakness is None:
        return "It has no mistake on any label that these examples have."
    label, unit, scores, taken_for = weakness
    line = f"{shown(label)}: it finds {round(scores['recall'] * scores[unit]):,} of {scores[unit]:,}"
    if scores["recall"]:
        line += f", and is right {scores['precision']:.0%} of the times that it gives this label"
    return f"{line}." + (f" Its commonest mistake on these {unit} is {shown(taken_for)}." if taken_for else "")


def _what_next(
    scores: Scores, weakness: Weakness | None, suspects: Mapping[str, int], export: Mapping[str, Any] | None
) -> str:
    """Return the first advice that applies. A doubt about the score comes before a way to raise it."""
    low, high = scores["intervals"][_main_metric(scores)]
    if leak := next(iter(scores.get("likely_leaks", ())), None):
        return f"Check whether the column {shown(leak)} is known before the label is. If not, give --drop-columns."
    if "model_labelled" in scores:
        return "Have people label some examples, and give those as --test."
    if any(no_better_than_guessing(scores)):
        return "Do not deploy it yet, since a constant answer does as well. Check the label column and the inputs."
    if high - low > _WIDE_INTERVAL:
        return "Label more examples. These are too few to say how good the model is."
    if weakness is None:
        return "Score it on newer data with the command evaluate, and then deploy it."
    label = shown(weakness.label)
    if (
        weakness.label == scores.get("positive_class")
        and weakness.scores["recall"] < _LOW_RECALL
        and "cost" not in scores
    ):
        return f"If missing {label} is worse than a false alarm, choose a --cost under Thresholds."
    if suspects and low >= _SURE_ENOUGH_TO_DOUBT and suspects["count"] > 2 * suspects["model_errors"]:
        return "Go through Labels to check, correct the wrong ones, and train again."
    advice = f"Read its mistakes on {label}, and label more examples like them."
    if export is None:
        return f"{advice} To deploy it, run the command export."
    return advice if "abstention" in export else f"{advice} Or let it decline unsure answers, with --target-precision."
