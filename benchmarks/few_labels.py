"""A few labels for each class, with MiniLM and default settings. Name some parts to run only those.

Every contender runs in a new process, and is timed from reading the file to its answers for the test file.
"""

import contextlib
import io
import time
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd

import recipes
from benchmarks.common import MINILM, data, in_new_process, quietly, run_parts, scratch
from trainers import Predictor

SETS = ("banking77/train5.csv", "banking77/train10.csv", "clinc150/train5.csv")
SETFIT_ITERATIONS = 20  # as in its paper; its default takes every pair, from 10 to 19 times as many


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).set_axis(["text", "label"], axis=1)


def _train(train: Any, folder: Path, seed: int, **settings: Any) -> Any:
    return quietly(recipes.text.run, train=train, model=MINILM, seed=seed, output_dir=folder, **settings)


def ours(train: Path, texts: list[str], seed: int) -> list[str]:
    with scratch() as folder:
        return [answer["label"] for answer in Predictor.load(_train(train, folder, seed).output_dir).predict(texts)]


def frozen(train: Path, texts: list[str], seed: int) -> list[str]:
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    known, encoder = _read(train), SentenceTransformer(MINILM)
    head = LogisticRegression(C=100, max_iter=1000).fit(encoder.encode(known.text.tolist()), known.label.tolist())
    return list(head.predict(encoder.encode(texts)))


def setfit(train: Path, texts: list[str], seed: int) -> list[str]:
    import setfit
    import torch
    from datasets import Dataset

    model = setfit.SetFitModel.from_pretrained(MINILM)
    has_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with scratch() as folder, contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        arguments = setfit.TrainingArguments(str(folder), num_iterations=SETFIT_ITERATIONS, seed=seed, **quiet)
        # Its own use_amp needs a GPU. Without the cache, each step casts the weights as they are by then.
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bf16, cache_enabled=False):
            trainer = setfit.Trainer(model, arguments, Dataset.from_dict(_read(train).to_dict("list")))
            trainer.train_embeddings(*trainer.dataset_to_parameters(trainer.train_dataset), args=arguments)
        trainer.train_classifier(*trainer.dataset_to_parameters(trainer.train_dataset), args=arguments)
    return list(model.predict(texts))


CONTENDERS = {"ours": ours, "frozen": frozen, "SetFit": setfit}


def _timed(name: str, train: Path, seed: int) -> tuple[float, float]:
    test, started = _read(train.with_name("test.csv")), time.perf_counter()
    return float(
        np.mean(test.label == CONTENDERS[name](train, test.text.tolist(), seed))
    ), time.perf_counter() - started


def scores(seeds: list[int]) -> None:
    """The peers take the first seed alone: the frozen encoder draws nothing, and SetFit takes most of an hour."""
    print(f"| | {' | '.join(CONTENDERS)} |\n|---|---|---|---|")
    for name in SETS:
        runs = {
            each: [in_new_process(_timed, each, data(name), seed) for seed in seeds[: None if each == "ours" else 1]]
            for each in CONTENDERS
        }
        cells = ("{:.4f} ({:.0f} s)".format(*np.mean(own, axis=0)) for own in runs.values())
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def abstaining(seeds: list[int]) -> None:
    figures = []
    for seed in seeds:
        with scratch() as folder:
            _train(data("clinc150/train5.csv"), folder, seed, dev=data("clinc150/dev.csv"), target_precision=0.95)
            found = Predictor.load(folder).evaluate(
                data("clinc150/test.csv"), out_of_scope=data("clinc150/oos_test.txt")
            )
        figures.append(found["abstention"] | found["out_of_scope"])
    print(
        "clinc150 at 0.95:",
        ", ".join(f"{name} {mean(each[name] for each in figures):.4f}" for name in figures[0]),
        flush=True,
    )


def suspects(seeds: list[int]) -> None:
    """Of a twentieth of the labels that are changed at random, the fraction among that many first suspects."""
    penguins = pd.read_csv(data("penguins/penguins.csv")).rename(columns={"species": "label"})
    for name, clean, recipe, settings in (
        ("banking77/train10.csv", _read(data("banking77/train10.csv")), recipes.text, {"model": MINILM}),
        ("penguins", penguins, recipes.tabular, {"learner": "network"}),
    ):
        found = []
        for seed in seeds:
            random, train = np.random.default_rng(seed), clean.copy()
            changed = random.choice(len(train), round(len(train) / 20), replace=False)
            for at in changed:
                train.loc[at, "label"] = random.choice(sorted(set(clean.label) - {clean.label[at]}))
            with scratch() as folder:
                quietly(recipe.run, train=train, folds=5, seed=seed, export="none", output_dir=folder, **settings)
                found.append(np.isin(changed + 1, pd.read_csv(folder / "suspects.csv").line[: len(changed)]).mean())
        print(f"{name}: {mean(found):.3f} of the changed labels are among the first suspects", flush=True)


def selecting(seeds: list[int]) -> None:
    """The folds change no answer, so they are left out."""
    from recipes.commands.select import select_command

    few, test, accuracies = _read(data("banking77/train5.csv")), data("banking77/test.csv"), []
    pool = _read(data("banking77/train.csv")).loc[lambda rows: ~rows.text.isin(few.text)].reset_index(drop=True)
    for seed in seeds:
        with scratch() as folder:
            _train(few, folder / "first", seed, dev_fraction=0)
            pool[["text"]].reset_index().to_csv(folder / "pool.csv", index=False)
            flags = ["--input", folder / "pool.csv", "--count", len(few), "--keep-columns", "index"]
            select_command(list(map(str, [folder / "first", *flags, "--output", folder / "next.csv"])))
            choices = pool.loc[pd.read_csv(folder / "next.csv")["index"]], pool.sample(len(few), random_state=seed)
            settings = {"test": _read(test), "dev_fraction": 0, "export": "none", "overwrite": True}
            runs = (_train(pd.concat([few, more]), folder / "second", seed, **settings) for more in choices)
            accuracies.append([run.metrics.test.accuracy for run in runs])
    print(
        "banking77 with 385 more: {:.4f} by select, {:.4f} at random".format(*np.mean(accuracies, axis=0)), flush=True
    )


def with_pool(seeds: list[int]) -> None:
    pool, accuracies = _read(data("banking77/train.csv"))[["text"]], []
    for seed in seeds:
        with scratch() as folder:
            settings = {"test": data("banking77/test.csv"), "unlabelled": pool, "dev_fraction": 0, "export": "none"}
            accuracies.append(_train(data("banking77/train5.csv"), folder, seed, **settings).metrics.test.accuracy)
    print(f"banking77/train5.csv with the rest as --unlabelled: {mean(accuracies):.4f}", flush=True)


if __name__ == "__main__":
    run_parts(__doc__, scores, abstaining, suspects, selecting, with_pool)
