"""Writes report.html from the files of a finished run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from trainers.report import charts
from trainers.report.cautions import cautions
from trainers.report.excerpts import CONTEXT
from trainers.report.explanations import with_explanations
from trainers.report.opening import opening_lines
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import MANIFEST, read_json, read_versioned
from trainers.storage import files
from trainers.tasks.abstention import Abstention
from trainers.tasks.registry import CUSTOM_MODEL, TARGETS
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.target import Target
from trainers.utils.console import join_command, printable, warn
from trainers.utils.errors import InputError

_MOST_LABELS = 100  # in the confusion matrix


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, whose keys are a gold and a found label. The label None stands for no entity."""

    labels: list[str | None]
    counts: Counter[tuple[str | None, str | None]]
    totals: Counter[str | None]
    left_out: int

    @classmethod
    def of(cls, cells: Sequence[Sequence[Any]]) -> "Confusion":
        counts = Counter({(gold, found): count for gold, found, count in cells})
        totals: Counter[str | None] = Counter()
        errors: Counter[str | None] = Counter()
        for (gold, found), count in counts.items():
            totals[gold] += count
            errors.update(dict.fromkeys((gold, found), count * (gold != found)))
        worst = (label for label, _ in errors.most_common(_MOST_LABELS))
        labels = sorted(worst, key=lambda label: (label is None, (label or "").casefold()))
        return cls(labels, counts, totals, len(errors) - len(labels))

    def commonest_errors(self) -> list[tuple[str | None, str | None, int]]:
        ranked = sorted(self.counts.items(), key=lambda each: (-each[1], repr(each[0])))  # as their examples are
        return [(gold, found, count) for (gold, found), count in ranked if gold != found][:10]


@dataclass(frozen=True)
class Examples:
    """The confusions that the page quotes examples of, each with the anchor that links lead to."""

    by_pair: dict[tuple[str | None, str | None], dict[str, Any]]
    by_label: dict[str | None, dict[str, Any]]

    @classmethod
    def of(cls, anchor: str, confusions: Sequence[dict[str, Any]]) -> "Examples":
        by_pair = {
            (each["gold"], each["found"]): {**each, "id": f"{anchor}-{at}"} for at, each in enumerate(confusions)
        }
        by_label: dict[str | None, dict[str, Any]] = {}
        for (gold, found), each in by_pair.items():
            # A confusion stands under its gold label, if it has one. The other label links to it.
            for label, role in zip([x for x in (gold, found) if x is not None], ("own", "linked"), strict=False):
                by_label.setdefault(label, {"id": f"{anchor}-label-{len(by_label)}", "own": [], "linked": []})
                by_label[label][role].append(each)
        return cls(by_pair, by_label)


@dataclass(frozen=True)
class TargetView:
    """How the page shows one of the task's targets."""

    title: str
    table: str | None = None  # the key of each label's scores in metrics.json
    entities: bool = False
    thresholds: Mapping[str, float] | None = None  # those of a target with several labels

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> "TargetView":
        """`saved` is the target's entry in the manifest, together with what the task has fitted."""
        kind = TARGETS.get(saved["kind"], Target)
        if issubclass(kind, Entities):
            return cls("entities", "per_type", entities=True)
        if kind is Relations:
            return cls("relations", "per_relation")
        if issubclass(kind, MultiLabel):
            return cls("labels", "per_class", thresholds=saved["thresholds"])
        return cls("classes", "per_class") if kind is Classes else cls(saved["kind"])


def write_report(folder: RunFolder) -> None:
    if not folder.review.exists():
        warn(f"{folder.review} is missing, so no report is written.")
        return
    review, metrics = read_versioned(folder.review), read_json(folder.metrics)
    export = read_json(folder.export / MANIFEST) if (folder.export / MANIFEST).exists() else None
    deployed = export.get("preprocessing", {}) if export else {}
    targets = _targets(folder, deployed)
    splits: list[str] = [name for name in ("test", "dev", "cv") if name in metrics]
    if "cv" in splits and review.get("folds_as_dev"):
        splits.remove("dev")
    by_target = {
        name: [review["splits"][name], *review["splits"][name]["other_targets"]]
        for name in splits
        if name in review["splits"]
    }
    first, opening = next(iter(by_target), ""), {}
    if first:
        confusions = [each["confusion"] for each in by_target[first]]
        opening = opening_lines(first, metrics[first], confusions, review.get("suspects", {}), export)
    if first and export:
        _explain_mistakes(by_target[first][0], folder)
    reliability = {
        f"{name}, {target.title}" if len(targets) > 1 else name: each["reliability"]
        for name, reviews in by_target.items()
        for target, each in zip(targets, reviews, strict=True)
    }
    page = _template().render(
        name=folder.home.name,
        recipe=read_json(folder.identity)["recipe"],
        config=read_json(folder.config),
        metrics=metrics,
        splits=splits,
        opening=opening,
        review=review,
        targets=targets,
        by_target=by_target,
        export=export,
        charts=charts.charts(folder.read_history(), reliability),
        abstention=Abstention(**export["abstention"]) if export and "abstention" in export else None,
        costs=deployed.get("costs", {}),
        has_rules=bool(deployed.get("rules")),
        confusion_of=Confusion.of,
        examples_of=Examples.of,
        marked=marked,
        cautions=cautions,
        quoted_word=lambda word: join_command([word]),
    )
    files.replace_file(folder.report, printable(page).encode())


def _explain_mistakes(reviewed: dict[str, Any], folder: RunFolder) -> None:
    if any("example" in each for each in reviewed["mistakes"]):
        try:
            reviewed["mistakes"] = with_explanations(reviewed["mistakes"], folder.export)
        except InputError as error:
            warn(f"The report explains no mistake: {error}")


def _targets(folder: RunFolder, deployed: Mapping[str, Any]) -> list[TargetView]:
    manifest = read_versioned(folder.best / MANIFEST)
    if manifest["task"] == CUSTOM_MODEL:
        return [TargetView("classes")]
    fitted = manifest["preprocessing"]
    if "thresholds" in deployed:  # costs may have moved them
        fitted = fitted | {"thresholds": deployed["thresholds"]}
    return [TargetView.of(fitted | each) for each in fitted["targets"]]


@cache
def _template() -> Any:
    import jinja2  # slow to import

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template("page.html")


def marked(mistake: dict[str, Any], side: str) -> Iterator[dict[str, Any]]:
    """Yield the text around a mistake in pieces, each with the gold or found spans that open, cover and close it."""
    text, other = mistake["text"], mistake["gold" if side == "found" else "found"]
    centre = mistake["centre"]
    first, last = max(0, centre[0] - CONTEXT), min(len(text), centre[1] + CONTEXT)
    spans = [{"start": span[0], "end": span[1], "label": span[2], "right": span in other} for span in mistake[side]]
    cuts = {first, last, *(span[edge] for span in spans for edge in ("start", "end") if first < span[edge] < last)}
    for start, end in pairwise(sorted(cuts)):
        covering = sorted(
            (span for span in spans if span["start"] <= start < span["end"]), key=lambda span: -span["start"]
        )
        yield {
            "text": "…" * (start == first > 0) + text[start:end] + "…" * (end == last < len(text)),
            "covering": covering,
            "opening": [span for span in covering if span["start"] == start],
            "closing": [span for span in covering if span["end"] == end],
        }
