"""Chooses the variant for a page: the smallest that answers as fp32 does, often enough."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from trainers.engine.augmentation import altered_inputs
from trainers.export.exporter import Entry, Export
from trainers.inference.exports import VARIANTS
from trainers.inference.session import Session
from trainers.runs.examples import Examples
from trainers.tasks.abstention import Abstention, lower_bound
from trainers.tasks.featurizers.featurizer import Encoded, Featurizer
from trainers.tasks.prediction import predict_in_chunks
from trainers.tasks.targets.target import Item
from trainers.tasks.task import Task
from trainers.utils.console import say
from trainers.utils.sequences import evenly

_FEWEST_INPUTS, _MOST_INPUTS = 1000, 4000


def first_that_agrees(export: Export, variants: Iterable[str]) -> Entry:
    """Return the first of the variants that agrees with fp32, with its figures, or else fp32 itself."""
    source, saved = export.source, export.manifest.get("abstention")
    rule = Abstention(**saved) if saved else None
    gate = WebGate(export.path, source.model.task, rule, source.examples, export.gate.max_disagreement)
    for variant in variants:
        if figures := gate.check(variant):
            return {"variant": variant, **figures}
    return {"variant": "fp32", "disagreement": 0.0}


class WebGate:
    def __init__(
        self, export: Path, task: Task, abstention: Abstention | None, examples: Examples, limit: float
    ) -> None:
        """`limit` is the fraction of the answers that may differ."""
        self._export, self._task, self._abstention, self._limit = export, task, abstention, limit
        self._examples = examples

    def check(self, variant: str) -> dict[str, Any] | None:
        """Return the figures for the manifest, or None if the variant fails. A margin allows for chance."""
        same = np.array([own == other for own, other in zip(self._answers(variant), self._in_fp32, strict=True)])
        count, disagreement, data = len(same), float(np.mean(~same)), self._inputs[1]
        bound = 1 - float(lower_bound(same.sum(), np.array(count)))
        say(
            f"web: {variant} gives another answer than fp32 on {disagreement:.2%} of {count:,} inputs ({data}). "
            f"With a margin that is {bound:.2%}, and --max-disagreement allows {self._limit:.2%}."
        )
        figures = {"disagreement": disagreement, "max_disagreement": self._limit, "examples": count, "data": data}
        return figures if bound <= self._limit else None

    @cached_property
    def _inputs(self) -> tuple[Sequence[Encoded], str]:
        """The encoded inputs to compare on, and their name."""
        inputs, name = _unseen_inputs(self._examples, self._task.featurizer)
        return self._task.encode(inputs), name

    @cached_property
    def _in_fp32(self) -> list[tuple[set[Item], bool]]:
        return self._answers("fp32")

    def _answers(self, variant: str) -> list[tuple[set[Item], bool]]:
        """Return each input's labels or entities, without their scores, and whether it is declined."""
        task, rule = self._task, self._abstention
        session = Session(self._export / VARIANTS[variant])  # on the CPU, as in a page: a GPU rounds fp16 otherwise
        plain = predict_in_chunks(task, self._inputs[0], session)
        answers = (rule.applied(task, each) if rule else each for each in plain)
        return [(set(task.found(each)), each.get("abstain", False)) for each in answers]


def _unseen_inputs(examples: Examples, featurizer: Featurizer) -> tuple[Sequence[Any], str]:
    """Return inputs that the model has not learnt, and their name.

    Where too few are held out, altered copies of training inputs are added. Unaltered ones would hide differences.
    """
    held_out = evenly(examples.examples, _MOST_INPUTS) if examples.scored else []
    if (missing := _FEWEST_INPUTS - len(held_out)) <= 0:
        return held_out, examples.name
    sources = examples.references or examples.examples
    copies = altered_inputs(featurizer, sources, math.ceil(missing / len(sources)), seed=0)
    places = np.linspace(0, len(copies) - 1, missing).round().astype(int).tolist()
    altered = [type(sources[0])(*copies[place]) for place in places]
    name = f"altered copies of {'training inputs' if examples.references else examples.name}"
    return [*held_out, *altered], f"{examples.name} and {name}" if held_out else name
