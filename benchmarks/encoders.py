"""The dev score and the CPU time of each candidate for the default encoder. No test file is read.

Each set is cut to a small part, so that the base-sized encoders take minutes. `--whole` keeps all of it.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import recipes
from benchmarks.common import BERT_BASE, MINILM, MULTILINGUAL_MINILM, data, processor, quietly, scratch
from trainers.config.reading import IntentOptions, NerOptions, TextOptions
from trainers.data import intents, ner, text

Records = list[dict[str, Any]]
XLM_R = "FacebookAI/xlm-roberta-base"
ENGLISH = [
    MINILM,
    "sentence-transformers/all-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    f"{BERT_BASE}:4",
    BERT_BASE,
    "FacebookAI/roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "answerdotai/ModernBERT-base",
]
CHINESE = [MULTILINGUAL_MINILM, *(f"google-bert/bert-base-chinese:{layers}" for layers in (3, 4, 6, 12)), XLM_R]


def shuffled(records: Records) -> Records:
    return [records[at] for at in np.random.default_rng(0).permutation(len(records))]


def entities(train: str, dev: str) -> tuple[Records, Records]:
    def read(name: str) -> Records:
        examples = ner.read(data(name), NerOptions()).examples
        return shuffled([{"text": each.text, "entities": list(map(list, each.spans))} for each in examples])

    return read(train), read(dev)


def classes(examples: Any, dev_size: int) -> tuple[Records, Records]:
    records = shuffled([{"text": each.text, "label": each.label} for each in examples])
    return records[dev_size:], records[:dev_size]


def banking77() -> tuple[Records, Records]:
    return classes(text.read(data("banking77/train.csv"), TextOptions()).examples, 1500)


def smp2019() -> tuple[Records, Records]:
    return classes(intents.read(data("smp2019/train.json"), IntentOptions()).examples, 800)


# The recipe, its train and dev sets, how many training examples the part has, its epochs, and the candidates.
WORK: dict[str, tuple[str, Callable[[], tuple[Records, Records]], int, int, list[str]]] = {
    "banking77": ("text", banking77, 2000, 3, ENGLISH),
    "broad_twitter": ("ner", lambda: entities("broad_twitter/btc.train", "broad_twitter/btc.dev"), 1000, 4, ENGLISH),
    "wnut17": ("ner", lambda: entities("wnut17/wnut17train.conll", "wnut17/emerging.dev.conll"), 1000, 4, ENGLISH),
    "smp2019": ("text", smp2019, 1800, 3, CHINESE),
    "resume_zh": ("ner", lambda: entities("resume_zh/train.char.bmes", "resume_zh/dev.char.bmes"), 1000, 3, CHINESE),
}


def measure(name: str, candidate: str, whole: bool, more: dict[str, Any]) -> None:
    recipe, load, size, epochs, _ = WORK[name]
    (train, dev), (model, _, layers) = load(), candidate.partition(":")
    settings = {"train": train, "dev": dev} if whole else {"train": train[:size], "dev": dev[:1000], "epochs": epochs}
    settings |= {"model": model, "layers": layers or None, "export": "none", "save_steps": 10**6}
    settings |= {"few_shot": "no"} if recipe == "text" else {}
    started = time.process_time()
    with scratch() as folder:
        result = quietly(getattr(recipes, recipe).run, **settings | more, output_dir=folder)
    score, config = result.metrics.dev["f1" if recipe == "ner" else "accuracy"], result.config
    chosen = f"lr {config.lr:g}, {result.metrics.train.steps} steps"
    seconds = time.process_time() - started
    print(f"{name}{' (whole)' * whole}, {candidate}, {chosen}, {more}: {score:.4f}, {seconds:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORK))
    parser.add_argument("--models", nargs="+", metavar="NAME[:LAYERS]")
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--settings", type=json.loads, default={}, help='more settings, such as {"layer_decay": 0.8}')
    arguments = parser.parse_args()
    print(processor())
    for name in arguments.names:
        for candidate in arguments.models or WORK[name][-1]:
            measure(name, candidate, arguments.whole, arguments.settings)


if __name__ == "__main__":
    main()
