"""A split's scores as a line for the terminal."""

from typing import Any

from trainers.data.report import listed, shown


def headline(scores: dict[str, Any]) -> str:
    """Return a split's scores as a line to print."""
    if marked := scores.get("model_labelled"):
        return _as_agreement(scores, marked["metric"])

    def described(name: str, value: float) -> str:
        interval = scores.get("intervals", {}).get(name)
        return f"{name} {value:.4f}" + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")

    counts = [f"{value:,} {name}" for name, value in scores.items() if isinstance(value, int) and name != "overlap"]
    line = ", ".join(counts + [described(name, value) for name, value in scores.items() if isinstance(value, float)])
    if baseline := scores.get("baseline"):
        line += f"; always answering {shown(baseline['label'])}: {headline(baseline)}"
    if cost := scores.get("cost"):
        line += f"\n  cost {cost['total']:,.10g}, against {cost['plain_total']:,.10g} without --cost"
    if rules := scores.get("rules"):
        line += f"\n  {_model_and_rules(rules)}"
    if new := scores.get("without_overlap"):
        line += f"\n  without the {scores['overlap']:,} that the model learnt from: {headline(new)}"
    return line


def _model_and_rules(scores: dict[str, Any]) -> str:
    metric = next(name for name in scores["model"] if name.endswith("f1"))
    model, rules, together = (scores[each][metric] for each in ("model", "rules", "together"))
    line = f"{metric} of the model alone {model:.4f}, of the rules alone {rules:.4f}, together {together:.4f}"
    return line + (f"; not scored, since no example marks it: {listed(scores['unmarked'])}" * bool(scores["unmarked"]))


def _as_agreement(scores: dict[str, Any], metric: str) -> str:
    shown_scores = {name: scores[name] for name in ("examples", "agreement")}
    return headline(shown_scores | {"intervals": {"agreement": scores["intervals"][metric]}})
