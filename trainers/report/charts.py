"""The plots of a run: the report's charts, and loss.png."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainers.runs.checkpoints import Record
from trainers.storage import files

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.axes import Axes

_MOST_POINTS = 400
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "report", "font.size": 9}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25}


def charts(history: Sequence[Record], reliability: Mapping[str, Sequence[Sequence[float]]]) -> list[str]:
    """Return the report's charts as SVG, whose text the browser draws."""
    from matplotlib.ticker import MaxNLocator

    drawn: list[str] = []
    steps, evaluations = ([record for record in history if key in record] for key in ("loss", "dev"))
    for key, title in (("loss", "Training loss"), ("lr", "Learning rate")) if steps else ():
        with _chart(drawn, title, "step") as axes:
            runs = np.array_split([(each["step"], each[key]) for each in steps], min(len(steps), _MOST_POINTS))
            axes.plot(*np.transpose([run.mean(axis=0) for run in runs]), lw=1.2, marker="." * (len(steps) < 30))
            axes.set_ylim(bottom=0)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if evaluations:
        with _chart(drawn, "Dev scores", "epoch") as axes:
            for name in evaluations[0]["dev"]:
                epochs, scores = zip(*((each["epoch"], each["dev"][name]) for each in evaluations), strict=True)
                axes.plot(epochs, scores, lw=1.2, marker=".", label=name)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.legend(frameon=False, fontsize="small", ncols=1 + (len(evaluations[0]["dev"]) > 3))
    if any(reliability.values()):
        with _chart(drawn, "Share that is right; a dot's area counts answers", "the model's score") as axes:
            axes.plot([0, 1], [0, 1], color="grey", lw=0.8, ls="--")
            for split, bins in reliability.items():
                sizes, scores, accuracies = np.reshape(bins, (-1, 3)).T
                axes.scatter(scores, accuracies, 6 + 200 * sizes / sizes.sum(), alpha=0.7, label=split, clip_on=False)
            axes.legend(frameon=False, markerscale=0.6)
    return drawn


@contextmanager
def _chart(drawn: list[str], title: str, across: str) -> Iterator["Axes"]:
    """Give axes to draw on, and then append their SVG to `drawn`."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 2.7))
        figure.subplots_adjust(left=0.15, right=0.96, bottom=0.17, top=0.89)
        yield figure.subplots(subplot_kw={"title": title, "xlabel": across})
        image = io.StringIO()
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    drawn.append(image.getvalue()[image.getvalue().index("<svg") :])


def plot_losses(path: Path, histories: Mapping[str, Sequence[Record]]) -> None:
    """Write a PNG with the training loss of each history."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for name, history in histories.items():
        steps = [record for record in history if "loss" in record]
        marker = "." if len(steps) < 30 else None
        axes.plot([each["step"] for each in steps], [each["loss"] for each in steps], label=name, lw=1, marker=marker)
    axes.set(xlabel="step", ylabel="training loss")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    if len(histories) > 1:
        axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png")
    files.replace_file(path, image.getvalue())
