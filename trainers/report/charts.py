"""The plots of a run: the report's charts, and loss.png.

The charts are written as plain SVG, since importing matplotlib takes longer than training on a small table.
"""

import io
import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np

from trainers.runs.checkpoints import Record
from trainers.storage import files
from trainers.utils.arrays import Array

_MOST_POINTS, _MOST_MARKED = 400, 30
_WIDTH, _HEIGHT = 360, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 342, 30, 192  # of the axes
_COLOURS = 6  # in page.css


def charts(history: Sequence[Record], reliability: Mapping[str, Sequence[Sequence[float]]]) -> list[str]:
    """Return the report's charts as HTML."""
    drawn = []
    steps, evaluations = ([record for record in history if key in record] for key in ("loss", "dev"))
    for key, title in (("loss", "Training loss"), ("lr", "Learning rate")) if steps else ():
        runs = np.array_split([(each["step"], each[key]) for each in steps], min(len(steps), _MOST_POINTS))
        drawn.append(_line_chart(title, "step", {"": np.array([run.mean(axis=0) for run in runs])}, from_zero=True))
    if evaluations:
        scores = {
            name: np.array([(each["epoch"], each["dev"][name]) for each in evaluations], float)
            for name in evaluations[0]["dev"]
        }
        drawn.append(_line_chart("Dev scores", "epoch", scores, from_zero=False))
    if any(reliability.values()):
        drawn.append(_reliability_chart(reliability))
    return drawn


def _line_chart(title: str, across: str, lines: Mapping[str, Array], from_zero: bool) -> str:
    """Each line is an array of points, `[points, 2]`."""
    lines = {name: points[np.isfinite(points).all(axis=1)] for name, points in lines.items()}
    x, y = np.concatenate([*lines.values()]).T
    chart = _Chart(_ticks(np.append(x, 0), least_step=1), _ticks(np.append(y, 0) if from_zero or not len(y) else y))
    marks = {
        name: chart.line(points) + (chart.dots(points, 2) if len(points) < _MOST_MARKED else "")
        for name, points in lines.items()
    }
    return chart.figure(title, across, marks)


def _reliability_chart(reliability: Mapping[str, Sequence[Sequence[float]]]) -> str:
    ticks = np.linspace(0, 1, 6)
    chart, marks = _Chart(ticks, ticks), {}
    for split, bins in reliability.items():
        rows = np.reshape(bins, (-1, 3))
        marks[split] = chart.dots(rows[:, 1:], np.sqrt(3 + 90 * rows[:, 0] / rows[:, 0].sum()))
    diagonal = f'<g class="ideal">{chart.line(np.array([[0, 0], [1, 1]]))}</g>'
    return chart.figure("Share that is right; a dot's area counts answers", "the model's score", marks, diagonal)


def _ticks(values: Array, least_step: float = 0) -> Array:
    """Return a few round numbers, evenly spaced, that enclose the values."""
    low, high = values.min(), values.max()
    wanted = max((high - low) / 5, least_step, 1e-4 * abs(high)) or 0.2
    power = 10.0 ** math.floor(math.log10(wanted))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= wanted)
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step), first + 1) + 1) * step


class _Chart:
    def __init__(self, x_ticks: Array, y_ticks: Array) -> None:
        self._x_ticks, self._y_ticks = x_ticks, y_ticks

    def line(self, points: Array) -> str:
        corners = " ".join(
            f"{x:.1f},{y:.1f}" for x, y in zip(self._x(points[:, 0]), self._y(points[:, 1]), strict=True)
        )
        return f'<polyline points="{corners}"/>'

    def dots(self, points: Array, radii: Array | float) -> str:
        dots = np.broadcast(self._x(points[:, 0]), self._y(points[:, 1]), radii)
        return "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"/>' for x, y, radius in dots)

    def figure(self, title: str, across: str, marks: Mapping[str, str], background: str = "") -> str:
        """Return the axes with the marks of each series, and a legend of the series that have a name."""
        parts, legend = [_text(_WIDTH / 2, 16, title, "title"), _text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, across)], ""
        for tick, x in zip(self._x_ticks, self._x(self._x_ticks), strict=True):
            parts += [f'<path d="M{x:.1f} {_TOP}V{_BOTTOM}"/>', _text(x, _BOTTOM + 15, f"{tick:,.10g}")]
        for tick, y in zip(self._y_ticks, self._y(self._y_ticks), strict=True):
            parts += [f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}"/>', _text(_LEFT - 5, y + 4, f"{tick:g}", "left")]
        parts.append(background)
        for at, (name, own) in enumerate(marks.items()):
            parts.append(f'<g class="series-{at % _COLOURS}">{own}</g>')
            legend += f'<span class="series-{at % _COLOURS}">● {escape(name)}</span> ' if name else ""
        image = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
        return f"<figure>{image}<figcaption>{legend}</figcaption></figure>"

    def _x(self, values: Array) -> Array:
        return np.interp(values, self._x_ticks[[0, -1]], [_LEFT, _RIGHT])

    def _y(self, values: Array) -> Array:
        return np.interp(values, self._y_ticks[[0, -1]], [_BOTTOM, _TOP])


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{style}">{escape(text)}</text>'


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
