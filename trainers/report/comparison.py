"""Shows a comparison of runs, as lines of text and as a page."""

from collections.abc import Iterator, Sequence
from typing import Any

from trainers.config.settings import flag
from trainers.data.report import shown

Run = dict[str, Any]  # an entry of the comparison's `runs`
_ABSENT = "-"
_LABELS_SHOWN, _EXAMPLES_SHOWN = 10, 3  # in text; the page and the JSON have more


def comparison_lines(runs: Sequence[Run]) -> Iterator[str]:
    yield from _aligned(list(_rows(runs)))
    for run in runs[1:]:
        if tested := run.get("data"):
            yield from ("", *_scores(run, runs[0]), "", *_aligned(list(_label_rows(tested["labels"]))))
            for name in ("fixed", "broken"):
                yield from ("", f"{tested[name]['count']:,} {name}")
                yield from map(_example, tested[name]["examples"][:_EXAMPLES_SHOWN])
        if notes := _notes(run):
            yield from ("", f"What changes with {run['run']}:", *(f"  {each}" for each in notes))
        if "may_replace" in run:
            yield from ("", _verdict(run, runs[0]), *(f"  {each}" for each in run["reasons"]))


def comparison_page(runs: Sequence[Run]) -> str:
    import jinja2  # slow to import

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("comparison.html").render(
        runs=runs, rows=list(_rows(runs)), scores=_scores, notes=_notes, verdict=_verdict
    )


def _rows(runs: Sequence[Run]) -> Iterator[list[str]]:
    yield ["", *(run["run"] for run in runs)]
    abstains = any(run["data"]["coverage"] < 1 for run in runs if "data" in run)
    columns = [dict(_cells(run, abstains)) for run in runs]
    names = dict.fromkeys(name for column in columns for name in column)
    for name in sorted(names, key=lambda name: name.startswith("-")):  # the flags come last
        yield [name, *(column.get(name, _ABSENT) for column in columns)]


def _cells(run: Run, abstains: bool) -> Iterator[tuple[str, str]]:
    if tested := run.get("data"):
        yield f"{tested['metric']} on --data", f"{tested['score']:.4f}"
        for name in ("coverage", "precision") if abstains else ():
            yield f"{name} on --data", f"{tested[name]:.4f}"
        if "cost" in tested:
            yield "cost on --data", f"{tested['cost']:,.10g}"
        yield "overlap with --data", "unknown" if tested["overlap"] is None else f"{tested['overlap']:,}"
        yield "examples a second", f"{tested['examples_per_second']:,.0f}"
    for variant, size in run["bytes"].items():
        yield f"{variant} size", f"{size / 1e6:,.2f} MB"
    for split, scores in run["scores"].items():
        for name, value in scores.items():
            yield f"{split} {name}", f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    for name, value in run["settings"].items():
        if isinstance(value, list):
            yield flag(name), " ".join(map(str, value))
        else:
            yield flag(name), _ABSENT if value is None else str(value)


def _scores(run: Run, baseline: Run) -> list[str]:
    def change(tested: dict[str, Any]) -> str:
        chance = "more than chance" if tested["significant"] else "within chance"
        return (
            f"on {tested['examples']:,} examples: {run['data']['metric']} {tested['difference']:+.4f}, "
            f"which is {chance} (p = {tested['p_value']:.2g})."
        )

    shared = [f"Without the new labels, {change(run['data']['shared'])}"] if "shared" in run["data"] else []
    return [f"{run['run']} against {baseline['run']}, {change(run['data'])}", *shared]


def _label_rows(labels: Sequence[dict[str, Any]]) -> Iterator[list[str]]:
    """The label stands last, so that wide characters do not shift the numbers."""
    ranked = sorted(labels, key=lambda each: (each["status"] == "shared", -abs(each["difference"])))
    listed = ranked[:_LABELS_SHOWN] + [each for each in ranked[_LABELS_SHOWN:] if each["significant"]]
    some = f" ({len(listed)} of {len(labels):,}; --output and --json have all)" if len(listed) < len(labels) else ""
    yield ["old f1", "new f1", "change", "gold", "", f"label{some}"]
    for each in sorted(listed, key=lambda each: (each["status"] == "new", each["difference"])):
        remark = each["status"] if each["status"] != "shared" else "beyond chance" * each["significant"]
        scores = (f"{each['score'] - each['difference']:.4f}", f"{each['score']:.4f}", f"{each['difference']:+.4f}")
        yield [*scores, f"{each['gold']:,}", remark, each["label"]]


def _example(example: dict[str, Any]) -> str:
    """Show only the labels or entities in which the two answers differ."""
    old, new = (
        ", ".join(each for each in example[own] if each not in example[other]) or "nothing"
        for own, other in (("old", "new"), ("new", "old"))
    )
    place = f"line {example['place']}" if example["place"].isdigit() else example["place"]
    return f"  {place}: {shown(example['input'])}: {old} -> {new}"


def _notes(run: Run) -> list[str]:
    """Return the changes that the verdict does not give as reasons."""
    return [each["message"] for each in run["changes"] if each["message"] not in run.get("reasons", ())]


def _verdict(run: Run, baseline: Run) -> str:
    if run["may_replace"]:
        return f"{run['run']} may replace {baseline['run']}."
    return f"{run['run']} may not replace {baseline['run']}:"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
