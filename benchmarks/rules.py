"""--rules: what 100,000 names cost in prediction, and what a model learns from rules and unlabelled texts.

python -m benchmarks.rules [speed] [learning]
"""

import random
import shutil
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import recipes
from benchmarks.common import MINILM, TINY_BERT, broad_twitter, data, quietly, run_parts, scratch
from trainers import Predictor
from trainers.config.reading import NerOptions
from trainers.config.run import GateConfig
from trainers.data import ner
from trainers.data.examples import NerExample
from trainers.workflows.export import export_run

NAMES, ROUNDS = 100_000, 5
LISTED_FROM = 200  # training sentences, whose entities are the names


def cpu_seconds(*calls: Callable[[], Any]) -> list[float]:
    """Return each call's median. They take turns, so that a change of the machine's load meets them alike."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, seconds, strict=True):
            started = time.process_time()
            call()
            own.append(time.process_time() - started)
    return list(map(median, seconds))


def names_in(examples: list[NerExample]) -> dict[str, str]:
    return {each.text[start:end]: label for each in examples for start, end, label in each.spans if end - start > 2}


def as_rules(names: dict[str, str]) -> list[dict[str, str]]:
    return [{"label": label, "text": name} for name, label in names.items()]


def speed(seeds: list[int]) -> None:
    """The names are the corpus's own entities, and pairs of its words, so that many begin as its texts do."""
    train, dev = (list(ner.read(broad_twitter()[split], NerOptions()).examples) for split in ("train", "dev"))
    names, words, chance = names_in(train), [word for each in train for word in each.text.split()], random.Random(0)
    while len(names) < NAMES:
        names[" ".join(chance.sample(words, 2))] = "PRODUCT"
    texts = [each.text for each in dev[:500]]
    for model in (MINILM, TINY_BERT):
        with scratch() as folder:
            settings = {"train": broad_twitter()["train"], "dev_fraction": 0, "max_steps": 30, "model": model}
            plain = quietly(recipes.ner.run, **settings, output_dir=folder / "plain").output_dir
            ruled = shutil.copytree(plain, folder / "ruled")
            export_run(ruled, ["onnx"], GateConfig(), None, {}, rules_file=as_rules(names))
            loading = cpu_seconds(*(partial(Predictor.load, each) for each in (plain, ruled)))
            predicting = cpu_seconds(*(partial(Predictor.load(each).predict, texts) for each in (plain, ruled)))
        for title, (without, with_rules) in {"loading": loading, f"{len(texts):,} texts": predicting}.items():
            print(f"{model}, {title}: {without:.3f} s, and {with_rules:.3f} s with ({with_rules / without - 1:+.1%})")


def learning(seeds: list[int]) -> None:
    """The names come from some training sentences of conll04, and the others lose their labels."""
    train = list(ner.read(data("conll04/train.json"), NerOptions()).examples)
    random.Random(0).shuffle(train)
    settings = {
        "rules": as_rules(names_in(train[:LISTED_FROM])),
        "unlabelled": [{"text": each.text} for each in train[LISTED_FROM:]],
        "test": data("conll04/dev.json"),  # as --test, it picks no weights
    }
    for seed in seeds:
        with scratch() as folder:
            result = quietly(
                recipes.ner.run, **settings, model=MINILM, seed=seed, export="none", output_dir=folder / "run"
            )
        for name in ("rules", "model", "together"):
            scores = result.metrics.test.rules[name]
            print(
                f"seed {seed}, {name}: "
                + ", ".join(f"{each} {scores[each]:.3f}" for each in ("precision", "recall", "f1"))
            )


if __name__ == "__main__":
    run_parts(__doc__, speed, learning)
