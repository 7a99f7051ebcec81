"""NER on documents, a model that gains a type, and the span head: with MiniLM and default settings.

Name some parts to run only those. With --keep the runs stay in a folder, and are not made again.
"""

import argparse
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import recipes
from benchmarks.common import (
    MINILM,
    TINY_BERT,
    broad_twitter,
    data,
    in_new_process,
    peak_megabytes,
    processor,
    quietly,
    scratch,
)
from trainers import Predictor
from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import NerExample, Span

DOCUMENT = 20  # sentences


def read(name: str, split: str) -> Sequence[NerExample]:
    path = broad_twitter()[split] if name == "broad_twitter" else data(f"{name}/{split}.char.bmes")
    return ner.read(path, NerOptions()).examples


def records(examples: Sequence[NerExample], types: Sequence[str] | None = None) -> list[dict[str, Any]]:
    return [
        {"text": each.text, "spans": [span._asdict() for span in each.spans if types is None or span.label in types]}
        for each in examples
    ]


def joined(examples: Sequence[NerExample], separators: Sequence[str], size: int) -> list[NerExample]:
    """So many in each document. The separators take turns by document."""
    documents = []
    for number, first in enumerate(range(0, len(examples), size)):
        text, spans = "", []
        for each in examples[first : first + size]:
            text += separators[number % len(separators)] if text else ""
            spans += [Span(len(text) + start, len(text) + end, label) for start, end, label in each.spans]
            text += each.text
        documents.append(NerExample(text, tuple(spans)))
    return documents


def train(run: Path, settings: dict[str, Any]) -> tuple[dict[str, Any], float]:
    result = quietly(recipes.ner.run, **{"model": MINILM, **settings}, output_dir=run, resume=True)
    return dict(result.metrics), peak_megabytes()


def documents(folder: Path, split: str) -> None:
    for name, stop, space in (("broad_twitter", ".", " "), ("resume_zh", "。", "")):
        sentences, dev, scored = (read(name, each) for each in ("train", "dev", split))
        with_stop = [each for each in scored if each.text.endswith(stop)]
        longer = {"train": records(joined(sentences, ["\n\n", space], 4)), "batch_size": 8}
        for how, settings in (("cut", {"train": records(sentences)}), ("trained on joined sentences", longer)):
            in_new_process(train, run := folder / f"{name}, {how}", {**settings, "dev": records(dev)})
            model = Predictor.load(run)
            for examples, separator in ((scored, "\n\n"), (with_stop, space)):
                alone, together = (
                    model.evaluate(records(each))["f1"] for each in (examples, joined(examples, [separator], DOCUMENT))
                )
                print(f"{name}, {how}: {alone:.4f} alone, {together:.4f} joined by {separator!r}", flush=True)


def growing(folder: Path, split: str) -> None:
    sentences, dev, scored = (read("broad_twitter", each) for each in ("train", "dev", split))
    half, quarter, old = sentences[::2], sentences[1::4], ["LOC", "PER"]
    runs = {
        "PER and LOC on a half": {"train": records(half, old), "dev": records(dev, old)},
        "then ORG on a quarter": {"train": records(quarter, ["ORG"]), "dev": records(dev, ["ORG"])},
        "all types on that quarter": {"train": records(quarter), "dev": records(dev)},
    }
    runs["then ORG on a quarter"] |= {"init_from": folder / "PER and LOC on a half", "partial": True}
    for name, settings in runs.items():
        in_new_process(train, folder / name, settings)
        by_type = Predictor.load(folder / name).evaluate(records(scored))["per_type"]
        print(f"{name}:", ", ".join(f"{kind} {each['f1']:.4f}" for kind, each in by_type.items()), flush=True)


def heads(folder: Path, split: str) -> None:
    splits = {name: records(read("broad_twitter", name)) for name in ("train", "dev")}
    for head, run in (("crf", "broad_twitter, cut"), ("span", "span")):
        metrics, _ = in_new_process(train, folder / run, {**splits, "head": head})
        print(f"--head {head}: dev F1 {metrics['dev']['f1']:.4f}", flush=True)


def types(folder: Path, split: str) -> None:
    """A short run, with its scores and its export. An entity's type follows from a hash of its text."""
    for model, count in ((MINILM, 40), (TINY_BERT, 40), (TINY_BERT, 100), (TINY_BERT, 500)):
        splits = {name: records(read("broad_twitter", name)) for name in ("train", "dev")}
        for record in (*splits["train"], *splits["dev"]):
            for span in record["spans"]:
                span["label"] = f"type{zlib.crc32(record['text'][span['start'] : span['end']].encode()) % count}"
        for head in ("crf", "span") if count <= 100 else ("span",):
            with scratch() as run:
                started = time.perf_counter()
                metrics, memory = in_new_process(train, run, {**splits, "model": model, "head": head, "max_steps": 50})
            step, seconds = 32 / metrics["train"]["samples_per_second"], time.perf_counter() - started
            print(f"{model}, {count} types, {head}: {memory:,.0f} MB, {step:.2f} s a step, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (documents, growing, heads, types)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    flags = parser.parse_args()
    print(processor())
    with scratch() as temporary:
        for part in flags.only:
            parts[part]((flags.keep or temporary).absolute(), flags.split)
