"""The page, from the files of a finished run alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import jinja2

from trainers.report.cautions import cautions
from trainers.report.mistakes import CONTEXT
from trainers.report.suspects import first_suspects
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import MANIFEST, read_json, read_versioned
from trainers.storage import files
from trainers.tasks.abstention import Abstention
from trainers.utils.console import printable, warn

_MOST_LABELS = 100  # in the confusion matrix
_MOST_SUSPECTS = 30


@dataclass(frozen=True)
class Confusion:
    """Gold by found. The label None stands for no entity."""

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
    """A split's quoted confusions, and the page's anchors for them. A run of format 1 has none."""

    by_pair: dict[tuple[str | None, str | None], dict[str, Any]]
    by_label: dict[str | None, dict[str, Any]]

    @classmethod
    def of(cls, split: str, confusions: Sequence[dict[str, Any]]) -> "Examples":
        by_pair = {(each["gold"], each["found"]): {**each, "id": f"{split}-{at}"} for at, each in enumerate(confusions)}
        by_label: dict[str | None, dict[str, Any]] = {}
        for (gold, found), each in by_pair.items():
            # A confusion stands under its gold label, if it has one. The other label links to it.
            for label, role in zip([x for x in (gold, found) if x is not None], ("own", "linked"), strict=False):
                by_label.setdefault(label, {"id": f"{split}-label-{len(by_label)}", "own": [], "linked": []})
                by_label[label][role].append(each)
        return cls(by_pair, by_label)


def write_report(folder: RunFolder) -> None:
    from trainers.report.charts import charts  # matplotlib is slow to import

    if not folder.review.exists():
        warn(f"{folder.review} is missing, so no report is written.")
        return
    review, has_suspects = read_versioned(folder.review), folder.holds_suspects() and folder.suspects.exists()
    export = read_json(folder.export / MANIFEST) if (folder.export / MANIFEST).exists() else None
    reliability = {name: split["reliability"] for name, split in review["splits"].items()}
    page = _template().render(
        name=folder.home.name,
        recipe=read_json(folder.identity)["recipe"],
        config=read_json(folder.config),
        metrics=read_json(folder.metrics),
        review=review,
        thresholds=read_json(folder.best / MANIFEST).get("preprocessing", {}).get("thresholds"),
        export=export,
        charts=charts(folder.read_history(), reliability),
        abstention=Abstention(**export["abstention"]) if export and "abstention" in export else None,
        suspects=first_suspects(folder.suspects, _MOST_SUSPECTS) if has_suspects else [],
        confusion_of=Confusion.of,
        examples_of=Examples.of,
        marked=marked,
        cautions=cautions,
    )
    files.replace_file(folder.report, printable(page).encode())


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template("page.html")


def marked(mistake: dict[str, Any], side: str) -> Iterator[dict[str, Any]]:
    """The text around one mistake in stretches, with this side's spans that open, cover and close each."""
    text, other = mistake["text"], mistake["gold" if side == "found" else "found"]
    errors = (
        span for span in mistake["found"] + mistake["gold"] if (span in mistake["gold"]) != (span in mistake["found"])
    )
    centre = mistake.get("centre") or next(errors)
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
