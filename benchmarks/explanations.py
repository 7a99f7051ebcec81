"""Whether explanations find a known cause, how they compare with deletion at random and with SHAP, and their cost."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from scipy.stats import spearmanr

import recipes
from benchmarks.common import MINILM, TINY_BERT, data, quietly, run_parts, scratch
from trainers import Predictor
from trainers.config.reading import TableOptions, TextOptions
from trainers.data import tabular, text
from trainers.data.examples import Dataset, TableExample
from trainers.engine.trees.boosting import forest_of
from trainers.inference.exported import ExportedModel
from trainers.inference.session import Session
from trainers.models.architecture import Architecture
from trainers.models.encoders.trees import BOOSTING, Member, Trees
from trainers.models.heads.pooled import SoftmaxHead
from trainers.onnx.architecture import write_onnx
from trainers.tasks.column_summary import summarize_columns
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_privacy import sources_by_column
from trainers.tasks.summary import SUMMARY, Summary
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Task
from trainers.utils.arrays import Array
from trainers.utils.sequences import sampled

EXPLAINED = 200
TABLES = ("telco_churn", "adult", "magic", "spambase")
Row = dict[str, Any]


def planted_word(seeds: list[int]) -> None:
    """Half of some real texts get one more word, and only that gives the label."""
    for source, word, space in (("banking77/train.csv", "zebra", " "), ("tnews/test.csv", "北京", "")):
        texts = [each.text for each in text.read(data(source), TextOptions()).examples if word not in each.text]
        for seed in seeds:
            random = np.random.default_rng(seed)
            drawn = [texts[at] for at in random.permutation(len(texts))[: 1000 + EXPLAINED]]
            plant = partial(_with_word, word, space, random)
            rows = [{"text": plant(each) if at % 2 else each, "label": "ny"[at % 2]} for at, each in enumerate(drawn)]
            long_texts = [plant(space.join(drawn[at : at + 100])) for at in range(0, 1000, 50)]
            with scratch() as folder:
                settings = {"model": TINY_BERT, "epochs": 4, "max_length": 128, "seed": seed}
                quietly(recipes.text.run, train=rows[:1000], output_dir=folder, **settings)
                for name, inputs in (("texts", list(map(plant, drawn[1000:]))), ("documents of 100", long_texts)):
                    firsts = [each["explanation"][0]["text"] for each in Predictor.load(folder).explain(inputs)]
                    within = sum(word in first and len(first) <= len(word) + 2 for first in firsts)
                    print(
                        f"{source}, seed {seed}, {len(inputs)} {name}: the first piece is {word} in "
                        f"{firsts.count(word)}, and has it with at most two more characters in {within}"
                    )


def _with_word(word: str, space: str, random: np.random.Generator, text: str) -> str:
    words = text.split() if space else list(text)
    words.insert(int(random.integers(len(words) + 1)), word)
    return space.join(words)


def planted_column(seeds: list[int]) -> None:
    """telco_churn gets a date and a text, and one column gives the label. A twentieth of the labels are flipped."""
    causes: dict[str, Callable[[Any], bool]] = {
        "MonthlyCharges": lambda cell: float(cell) > 70,
        "PaymentMethod": lambda cell: cell == "Mailed check",
        "age": lambda cell: cell is None,
        "joined": lambda cell: date.fromisoformat(cell).weekday() >= 5,
        "note": lambda cell: "card" in cell.lower().split(),
    }
    examples = tabular.read(data("telco_churn/train.csv"), TableOptions()).examples
    notes = [each.text for each in text.read(data("banking77/train.csv"), TextOptions()).examples]
    for seed in seeds:
        random = np.random.default_rng(seed)
        rows: list[Row] = [
            {
                **each.cells,
                "age": None if random.random() < 0.3 else int(random.integers(18, 80)),
                "joined": str(date(2020, 1, 1) + timedelta(int(random.integers(1500)))),
                "note": notes[random.integers(len(notes))],
            }
            for each in sampled(examples, 2000 + EXPLAINED)
        ]
        for column, cause in causes.items():
            train = [{**row, "label": "ny"[cause(row[column]) != (random.random() < 0.05)]} for row in rows[:2000]]
            with scratch() as folder:
                quietly(recipes.tabular.run, train=train, text_columns="note", seed=seed, output_dir=folder)
                firsts = [each["explanation"][0]["column"] for each in Predictor.load(folder).explain(rows[2000:])]
            print(f"seed {seed}: {column} is first in {firsts.count(column)} of {EXPLAINED} rows")


def banking77(seeds: list[int]) -> None:
    texts = [each.text for each in sampled(text.read(data("banking77/test.csv"), TextOptions()).examples, EXPLAINED)]
    for seed in seeds:
        with scratch() as folder:
            quietly(recipes.text.run, train=data("banking77/train10.csv"), model=MINILM, seed=seed, output_dir=folder)
            print_deletion_and_cost(folder, texts, seed)


def print_deletion_and_cost(run: Path, texts: Sequence[str], seed: int) -> None:
    predictor, random = Predictor.load(run), np.random.default_rng(seed)
    answers = predictor.explain(texts)
    print(f"banking77, seed {seed}: the label's mean score is {np.mean([each['score'] for each in answers]):.3f}")
    words = [[entry for entry in each["explanation"] if entry["text"][0].isalnum()] for each in answers]
    heaviest = [sorted(own, key=lambda entry: -entry["weight"]) for own in words]
    for name, ranked in (("heaviest", heaviest), ("random", [random.permutation(own).tolist() for own in words])):
        for count in (1, 2, 3):
            altered = predictor.predict([_without(each, own[:count]) for each, own in zip(texts, ranked, strict=True)])
            score = np.mean([new["scores"][old["label"]] for new, old in zip(altered, answers, strict=True)])
            print(f"  without {count} {name}: {score:.3f}")
    ratios = np.array([_cpu_time(predictor.explain, each) / _cpu_time(predictor.predict, each) for each in texts])
    is_short = np.array([len(each.split()) <= 20 for each in texts])
    print(
        f"  CPU time, in predictions of the same text: median {np.median(ratios):.1f}, at most {ratios.max():.1f}, "
        f"and at most {ratios[is_short].max():.1f} for the {is_short.sum()} texts of up to 20 words"
    )


def _without(text: str, entries: Sequence[Row]) -> str:
    deleted = {at for entry in entries for at in range(entry["start"], entry["end"])}
    return "".join(character for at, character in enumerate(text) if at not in deleted)


def _cpu_time(work: Callable[[str], object], text: str) -> float:
    def once() -> float:
        start = time.process_time()
        work(text)
        return time.process_time() - start

    return min(once(), once())


def shap(seeds: list[int]) -> None:
    """One booster with LightGBM's defaults, as an ONNX graph. A column's SHAP value is the sum over its features."""
    for table in TABLES:
        train = tabular.read(data(f"{table}/train.csv"), TableOptions())
        test = tabular.read(data(f"{table}/test.csv"), TableOptions(), train.columns)
        signed, sizes = np.mean(shap_correlations(train, sampled(test.examples, EXPLAINED)), axis=0)
        print(f"{table}: mean rank correlation with SHAP {signed:.3f}, and {sizes:.3f} for the sizes alone")


def shap_correlations(train: Dataset[TableExample], explained: Sequence[TableExample]) -> list[tuple[float, float]]:
    """Return for each row the rank correlation of the weights with the SHAP values, and that of their sizes."""
    featurizer, classes = TableFeaturizer.fit(train, mark_missing=True), Classes.from_examples(train.examples)
    task, sources = Task("tabular", featurizer, [classes]), featurizer.by_number(sources_by_column(train))
    trees = Trees.fit(featurizer.numbers(train.examples), featurizer.fills, featurizer.width, sources, 2, False)

    def features(examples: Sequence[TableExample]) -> Array:
        return trees.with_missing_flags(task.collate(rows_of(task.encode(examples)))["features"])

    settings = {"objective": "binary", "use_missing": False, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(
        settings, lightgbm.Dataset(features(train.examples), classes.has_label(train.examples)[:, 1])
    )
    by_feature = np.asarray(booster.predict(features(explained), pred_contrib=True))
    by_feature[:, trees.missing] += by_feature[:, featurizer.width : -1]  # the flags of missing numbers

    member = Member(BOOSTING, 0, forest_of(booster, booster.num_trees(), range(1))._asdict())
    summarized = sampled(train.examples, 1000)
    summary = Summary(len(summarized), summarize_columns(task, summarized))
    with scratch() as folder:
        write_onnx(Architecture(trees, [SoftmaxHead(2)]), trees.weights_of([member]), folder / "model.onnx")
        model = ExportedModel(folder, {SUMMARY: asdict(summary)}, task, Session(folder / "model.onnx"), None, 0)

    correlations = []
    for (_, answer), values in zip(model.explained(explained), by_feature, strict=True):
        sign = 1 if answer["label"] == classes.labels[1] else -1
        theirs = [sign * values[featurizer.places[entry["column"]]].sum() for entry in answer["explanation"]]
        ours = [entry["weight"] for entry in answer["explanation"]]
        correlations.append((spearmanr(ours, theirs)[0], spearmanr(np.abs(ours), np.abs(theirs))[0]))
    return correlations


if __name__ == "__main__":
    run_parts(__doc__, planted_word, planted_column, banking77, shap)
