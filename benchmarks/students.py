"""Students beside their teachers, with default settings: test scores, and speed from text to answer, all in int8.

The runs take over an hour. With --keep they stay in a folder, and are not made again.
"""

import argparse
import contextlib
import io
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import recipes
from benchmarks.common import MINILM, TINY_BERT, broad_twitter, data, in_new_process, processor, quietly, scratch
from trainers import Predictor
from trainers.config.reading import NerOptions, TextOptions
from trainers.data import ner, text
from trainers.inference.session import Session

CHINESE_BERT = "google-bert/bert-base-chinese"


class Work(NamedTuple):
    recipe: str
    files: Callable[[], dict[str, Path]]
    teacher: str
    students: dict[str, dict[str, Any]]


WORK = {
    "broad_twitter": Work(
        "ner",
        broad_twitter,
        MINILM,
        {"two layers": {"model": TINY_BERT}, "two layers, no teacher": {"model": TINY_BERT, "teacher": None}},
    ),
    "banking77": Work(
        "text",
        lambda: {split: data(f"banking77/{split}.csv") for split in ("train", "test")},
        MINILM,
        {"two layers": {"model": TINY_BERT}, "static": {"model": MINILM, "layers": 0}},
    ),
    "resume_zh": Work(
        "ner",
        lambda: {split: data(f"resume_zh/{split}.char.bmes") for split in ("train", "dev", "test")},
        CHINESE_BERT,
        {"three layers": {"model": CHINESE_BERT, "layers": 3}},
    ),
}


def train(name: str, run: Path, settings: dict[str, Any]) -> None:
    recipe = getattr(recipes, WORK[name].recipe)
    quietly(recipe.run, **WORK[name].files(), **settings, export="int8", output_dir=run, resume=True)


def timed(run: Path, texts: list[str]) -> tuple[float, float]:
    """Seconds, and the fraction of them in which onnxruntime ran nothing. A new Predictor remembers no word."""
    predictor, calls, original = Predictor.load(run, "int8"), [], Session.__call__

    def watched(session: Session, batch: Any) -> Any:
        called, outputs = time.perf_counter(), original(session, batch)
        calls.append((called, time.perf_counter()))
        return outputs

    Session.__call__ = watched
    started = time.perf_counter()
    predictor.predict(texts)
    seconds, (starts, ends) = time.perf_counter() - started, np.transpose(sorted(calls))
    Session.__call__ = original
    gaps = np.append(starts, started + seconds) - np.maximum.accumulate(np.append(started, ends))
    return seconds, gaps.clip(min=0).sum() / seconds


def compare(name: str, runs: dict[str, Path], rounds: int) -> None:
    test, is_ner = WORK[name].files()["test"], WORK[name].recipe == "ner"
    examples = (ner.read(test, NerOptions()) if is_ner else text.read(test, TextOptions())).examples
    texts = [example.text for example in examples]
    scores = {
        who: Predictor.load(run, "int8").evaluate(test)["f1" if is_ner else "accuracy"] for who, run in runs.items()
    }
    times = [{who: timed(run, texts) for who, run in runs.items()} for _ in range(rounds)]
    for who, run in runs.items():
        seconds, outside = (median(each[who][column] for each in times) for column in range(2))
        megabytes = (run / "export" / "model.int8.onnx").stat().st_size / 1e6
        ratios = sorted(each["teacher"][0] / each[who][0] for each in times)
        print(
            f"{name}, {who}: {scores[who]:.4f}, {scores[who] / scores['teacher']:.1%} of the teacher's; "
            f"{megabytes:.1f} MB; {len(texts) / seconds:,.0f} a second, "
            f"{median(ratios):.1f} times the teacher ({ratios[0]:.1f} to {ratios[-1]:.1f}); "
            f"{outside:.0%} outside onnxruntime",
            flush=True,
        )


def model2vec() -> float:
    """Distilled from MiniLM and then fine-tuned, both with its defaults."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    train, test = (text.read(path, TextOptions()).examples for path in WORK["banking77"].files().values())
    with contextlib.redirect_stdout(io.StringIO()):
        model = StaticModelForClassification.from_static_model(model=distill(MINILM))
        model.fit([each.text for each in train], [each.label for each in train])
    return float(np.mean(model.predict([each.text for each in test]) == [each.label for each in test]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*WORK, "Model2Vec"], default=[*WORK, "Model2Vec"])
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    print(processor())
    with scratch() as temporary:
        for name in filter(WORK.__contains__, flags.only):
            folder, work = (flags.keep or temporary).absolute() / name, WORK[name]
            students = {who: {"teacher": folder / "teacher", **own} for who, own in work.students.items()}
            runs = {who: folder / who for who in ("teacher", *students)}
            for who, settings in {"teacher": {"model": work.teacher}, **students}.items():
                in_new_process(train, name, runs[who], settings)
            in_new_process(compare, name, runs, flags.rounds)
    if "Model2Vec" in flags.only:
        print(f"banking77, Model2Vec: {in_new_process(model2vec):.4f}")


if __name__ == "__main__":
    main()
