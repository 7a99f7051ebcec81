"""Whether time and memory grow in proportion to the input, and stay flat where it streams."""

import itertools
import os
import sys
import time
from pathlib import Path
from statistics import median

from tokenizers import Tokenizer

import recipes
from benchmarks.common import TINY_BERT, broad_twitter, in_new_process, peak_megabytes, processor, quietly, scratch
from trainers import Predictor
from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task

SIZES = (10_000, 100_000)


def read_and_encode(file: Path, run: Path) -> tuple[float, float]:
    """Seconds, and how many MB the peak grew by."""
    tokenizer = Tokenizer.from_file(str(run / "export" / "tokenizer.json"))
    before, started = peak_megabytes(), time.perf_counter()
    dataset = ner.read(file, NerOptions())
    task = Task("ner", UnitFeaturizer(dataset.columns, tokenizer, 256, "words"), [Tags(["LOC", "ORG", "PER"])])
    task.labelled_rows(task.sample(dataset.examples))
    return time.perf_counter() - started, peak_megabytes() - before


def stream(file: Path, run: Path) -> float:
    from recipes.commands.inference import predict_command

    with Path(os.devnull).open("w") as sys.stdout:
        predict_command([str(run), "--input", str(file)])
    return peak_megabytes()


def report(what: str, unit: str, small: float, large: float) -> None:
    print(f"{what}: {small:.2f} and {large:.2f} {unit}, {large / small:.2f} times")


def main(folder: Path) -> None:
    source, run = broad_twitter()["train"], folder / "run"
    quietly(recipes.ner.run, train=source, model=TINY_BERT, lr=5e-4, epochs=1, output_dir=run)
    sentences = source.read_text(encoding="utf-8").strip().split("\n\n")
    texts = [example.text for example in ner.read(source, NerOptions()).examples]
    for size in SIZES:
        for name, items, gap in (("conll", sentences, "\n\n"), ("txt", texts, "\n")):
            content = gap.join(itertools.islice(itertools.cycle(items), size))
            (folder / f"{size}.{name}").write_text(content + "\n", encoding="utf-8")

    rounds = [[in_new_process(read_and_encode, folder / f"{size}.conll", run) for size in SIZES] for _ in range(3)]
    for column, unit in enumerate(("s", "MB")):
        medians = (median(each[index][column] for each in rounds) for index in range(2))
        report("reading and encoding 10,000 and 100,000 sentences", unit, *medians)
    peaks = (in_new_process(stream, folder / f"{size}.txt", run) for size in SIZES)
    report("predict --input on 10,000 and 100,000 lines, peak", "MB", *peaks)

    predictor, seconds = Predictor.load(run), []
    for size in SIZES:
        document, times = " ".join(texts)[:size], []
        for _ in range(5):
            started = time.perf_counter()
            entities = predictor.predict(document)[0]["entities"]
            times.append(1000 * (time.perf_counter() - started))
        sliced = sum(document[each["start"] : each["end"]] == each["text"] for each in entities)
        print(f"a document of {size:,} characters: {sliced:,} of {len(entities):,} entities slice their text")
        seconds.append(median(times))
    report("documents of 10,000 and 100,000 characters", "ms", *seconds)


if __name__ == "__main__":
    print(processor())
    with scratch() as scratch_folder:
        main(scratch_folder)
