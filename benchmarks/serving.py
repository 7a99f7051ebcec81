"""Speed from text to entities, and of exporting, against the peers: NER with a CRF on broad_twitter's test file."""

import argparse
import shutil
import time
from collections.abc import Callable, Mapping
from itertools import cycle, pairwise
from pathlib import Path
from statistics import median

import recipes
from benchmarks.common import BERT_BASE, MINILM, broad_twitter, in_new_process, processor, quietly, scratch
from benchmarks.peers import Peer
from trainers import Predictor
from trainers.config.reading import NerOptions
from trainers.config.run import GateConfig
from trainers.data import ner
from trainers.onnx.architecture import write_onnx
from trainers.runs.saved_model import SavedModel
from trainers.workflows.export import export_run


def race(title: str, work: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1) -> None:
    """Run all in turn, and print each of ours as a median ratio to each peer in the same round."""

    def seconds(job: Callable[[], object]) -> float:
        time.sleep(0.5)  # the last contender's threads spin for a while
        ticks = [time.perf_counter()]
        for _ in range(calls):
            job()
            ticks.append(time.perf_counter())
        return median(later - earlier for earlier, later in pairwise(ticks))

    times = [{name: seconds(job) for name, job in work.items()} for _ in range(rounds)]
    peers = [name for name in work if not name.startswith("ours")]
    for name in work:
        ratios = [f"{median(each[peer] / each[name] for each in times):.2f} times {peer}" for peer in peers]
        compared = "" if name in peers else "; " + ", ".join(ratios)
        print(f"{title}, {name}: {median(each[name] for each in times):.4g} s{compared}", flush=True)


def _passage(peer: Peer, texts: list[str]) -> str:
    """200 tokens, and the two special ones."""
    joined = " ".join(texts)
    return joined[: peer.tokenizer(joined, return_offsets_mapping=True)["offset_mapping"][200][1]]


def train(model: str, run: Path) -> None:
    """A short run will do, since speed does not depend on the weights. The open gate keeps every layer in int8."""
    settings = {"max_steps": 8, "lr": 1e-4, "dev_fraction": 0.005, "export": "int8", "max_metric_drop": 1}
    quietly(recipes.ner.run, train=broad_twitter()["train"], model=model, output_dir=run, **settings)


def time_exports(model: str, run: Path, rounds: int) -> None:
    peer, saved, copy = Peer(model), SavedModel.load(run / "best"), run.with_name("copy")
    shutil.copytree(run, copy, ignore=shutil.ignore_patterns("export", "checkpoints", "report.html"))

    def export_and_check() -> None:
        shutil.rmtree(export_run(copy, ["onnx"], GateConfig(), None, {}))

    exporters = {
        "ours": lambda: write_onnx(saved.architecture, saved.weights, run.with_name("ours.onnx")),
        "ours, with its check": export_and_check,
        "torch": lambda: peer.export(run.with_name("peer.onnx")),
    }
    race(f"{model}, export", exporters, rounds)


def time_tagging(model: str, run: Path, rounds: int) -> None:
    texts = [example.text for example in ner.read(broad_twitter()["test"], NerOptions()).examples]
    peer, fp32, int8 = Peer(model), Predictor.load(run), Predictor.load(run, "int8")
    quantized = peer.optimize_and_quantize(run.with_name("peer.onnx"))

    # A Predictor remembers the words that it has tokenized. So each call gets a new text, and the file a new Predictor.
    passages = [_passage(peer, texts[start : start + 40]) for start in range(0, len(texts) - 40, 40)]
    first, second, third = (cycle(passages) for _ in range(3))
    single = {
        "ours, fp32": lambda: fp32.predict(next(first)),
        "ours, int8": lambda: int8.predict(next(second)),
        "torch": lambda: peer.tag([next(third)]),
        "torch's forward pass alone": lambda: peer.forward_alone(202),
    }
    race(f"{model}, one text of 202 tokens", single, rounds, calls=15)
    unused = [Predictor.load(run, "int8") for _ in range(rounds)]
    whole = {
        "ours, int8": lambda: unused.pop().predict(texts),
        "onnxruntime's int8": lambda: peer.tag_sorted(texts, quantized),
        "torch": lambda: peer.tag(texts),
    }
    race(f"{model}, the test file", whole, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[MINILM, BERT_BASE])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--exports-only", action="store_true")
    flags = parser.parse_args()
    print(processor())
    for name in flags.models:
        with scratch() as scratch_folder:
            in_new_process(train, name, scratch_folder / "run")
            for measure in [time_exports] if flags.exports_only else [time_exports, time_tagging]:
                in_new_process(measure, name, scratch_folder / "run", flags.rounds)
