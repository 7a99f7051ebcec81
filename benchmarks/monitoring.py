"""How often `drift` and `compare --check` raise an alarm when they should, and when they should not."""

import contextlib
import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import recipes
from benchmarks.common import MINILM, TINY_BERT, data, quietly, run_parts, scratch
from trainers.data.by_column import numbers_of
from trainers.data.examples import TextExample
from trainers.inference.exported import ExportedModel
from trainers.inference.reading import InputReader
from trainers.workflows.compare import compare
from trainers.workflows.drift import Observation, drift_in, observe, summary_of

DRAWS, INPUTS, NEW_TOPIC = 100, 500, 75
NEW_INTENTS = ("book_flight", "oil_change_how", "pto_request", "recipe", "weather")  # of five domains
UNIT_FACTORS = (2.54, 1 / 2.205, 12, 1 / 1000)
TABLES = ("telco_churn", "adult", "magic", "spambase")
Draw = Callable[[np.random.Generator], Sequence[Observation]]


def rows(name: str) -> list[dict[str, str]]:
    with data(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def drawn(pool: Sequence[Any], count: int, random: np.random.Generator) -> list[Any]:
    return [pool[at] for at in random.choice(len(pool), count, replace=False)]


def show_draws(title: str, model: ExportedModel, draw: Draw) -> None:
    summary, random, alarms, topics, errors, truths = summary_of(model), np.random.default_rng(0), 0, 0, [], []
    for _ in range(DRAWS):
        observations = draw(random)
        result = drift_in(model, summary, observations)
        alarms, topics = alarms + result["drifted"], topics + bool(result["topics"])
        truths.append(np.mean([each.outcome.found.keys() == model.task.gold(each.example) for each in observations]))
        errors += [result["score"]["estimate"] - truths[-1]] if result["score"] else []
    line = f"  {title:<22}{alarms:>4} alarms,{topics:>4} with a topic, accuracy {np.mean(truths):.3f}"
    if errors:
        line += f", {len(errors)} estimates: bias {np.mean(errors):+.3f}, mean error {np.abs(errors).mean():.3f}"
    print(line, flush=True)


def text_drift(model: ExportedModel, split: str = "test") -> None:
    def answered(texts: Sequence[dict[str, str]]) -> list[Observation]:
        examples = [TextExample(row["text"], label=row["label"]) for row in texts]
        return list(observe(model, summary_of(model), examples))

    known = answered([row for row in rows(f"clinc150/{split}.csv") if row["label"] in model.task.labels])
    lines = data(f"clinc150/oos_{split}.txt").read_text(encoding="utf-8").splitlines()
    out_of_scope = answered([{"text": line, "label": "out of scope"} for line in lines])
    intents = [answered([row for row in rows("clinc150/train.csv") if row["label"] == name]) for name in NEW_INTENTS]

    def mixed(pool: Sequence[Observation], random: np.random.Generator) -> list[Observation]:
        return drawn(known, INPUTS - NEW_TOPIC, random) + drawn(pool, NEW_TOPIC, random)

    show_draws("no change", model, lambda random: drawn(known, INPUTS, random))
    show_draws("15% of a new intent", model, lambda random: mixed(drawn(intents, 1, random)[0], random))
    show_draws("15% out of scope", model, lambda random: mixed(out_of_scope, random))


def texts(seeds: list[int]) -> None:
    """On clinc150, without the new intents."""
    few, many = (
        [row for row in rows(f"clinc150/{name}.csv") if row["label"] not in NEW_INTENTS] for name in ("train5", "train")
    )
    settings = {"5 a class, by folds": {"train": few, "model": MINILM}, "all": {"train": many, "model": TINY_BERT}}
    for seed in seeds:
        for name, own in settings.items():
            with scratch() as folder:
                quietly(recipes.text.run, **own, seed=seed, output_dir=folder)
                print(f"clinc150, {name}, {own['model']}, seed {seed}")
                text_drift(ExportedModel.open(folder))


def table_drift(model: ExportedModel, file: Path) -> None:
    summary, examples = summary_of(model), InputReader(model.task).labelled(file, {}).examples
    pool = list(observe(model, summary, examples))
    measured = [name for name in model.task.columns.numeric if name not in model.task.columns.booleans]

    def in_another_unit(random: np.random.Generator) -> list[Observation]:
        (name,), (factor,) = drawn(measured, 1, random), drawn(UNIT_FACTORS, 1, random)
        changed = (
            replace(each, cells={**each.cells, name: each.cells[name] and repr(float(each.cells[name]) * factor)})
            for each in drawn(examples, INPUTS, random)
        )
        return list(observe(model, summary, changed))

    def of_another_population(random: np.random.Generator) -> list[Observation]:
        """Rows above a column's median are drawn four times as often as the others."""
        numbers = numbers_of(examples, *drawn(measured, 1, random))
        odds = np.where(numbers > np.nanmedian(numbers), 4, 1)
        return [pool[at] for at in random.choice(len(pool), INPUTS, p=odds / odds.sum())]

    show_draws("no change", model, lambda random: drawn(pool, INPUTS, random))
    show_draws("another population", model, of_another_population)
    show_draws("one column's unit", model, in_another_unit)


def tables(seeds: list[int]) -> None:
    for name in TABLES:
        for seed in seeds:
            with scratch() as folder:
                quietly(recipes.tabular.run, train=data(f"{name}/train.csv"), seed=seed, output_dir=folder)
                print(f"{name}, seed {seed}")
                table_drift(ExportedModel.open(folder), data(f"{name}/test.csv"))


def show_gate(name: str, run: Any, seeds: list[int], split: str = "test", **settings: Any) -> None:
    """Train on fifteen classes. A worse model lacks one, or has all but two of its examples under another label."""
    train, test = rows(f"{name}/train.csv"), rows(f"{name}/{split}.csv")
    classes = sorted({row["label"] for row in train})[:15]
    train, test = ([row for row in each if row["label"] in classes] for each in (train, test))

    def passes(runs: Sequence[str]) -> list[bool]:
        with contextlib.redirect_stderr(io.StringIO()):
            return [each["may_replace"] for each in compare(runs, test, {}, max_drop=0.01)["runs"][1:]]

    with scratch() as folder:

        def trained(kind: str, examples: list[dict[str, str]], seed: int) -> str:
            output_dir = folder / f"{kind}-{seed}"
            return str(quietly(run, train=examples, seed=seed, output_dir=output_dir, **settings).output_dir)

        whole = [trained("whole", train, seed) for seed in seeds]
        alike = [each for old in whole for each in passes([old, *(new for new in whole if new != old)])]
        worse: dict[str, list[bool]] = {"lacks a class": [], "mislabelled a class": []}
        for seed in seeds:
            lost, other = drawn(classes, 2, np.random.default_rng(seed))
            own, others = ([row for row in train if (row["label"] == lost) == side] for side in (True, False))
            mislabelled = [*others, *own[:2], *(row | {"label": other} for row in own[2:])]
            for kind, examples in zip(worse, (others, mislabelled), strict=True):
                new = trained(kind, examples, seed)
                worse[kind] += [passes([old, new])[0] for old in whole]
    print(f"{name}, {len(test):,} examples: another seed passes {sum(alike)} of {len(alike)}")
    for kind, passed in worse.items():
        print(f"  a model that {kind} passes {sum(passed)} of {len(passed)}", flush=True)


def gate(seeds: list[int]) -> None:
    show_gate("clinc150", recipes.text.run, seeds, model=TINY_BERT)
    show_gate("letter", recipes.tabular.run, seeds)


if __name__ == "__main__":
    run_parts(__doc__, texts, tables, gate)
