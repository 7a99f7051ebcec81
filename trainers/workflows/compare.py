"""Compares runs, and tests whether their scores on the same data differ by more than chance."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from trainers.data.overlap import new_examples
from trainers.data.provenance import model_labelled
from trainers.inference.exported import ExportedModel
from trainers.inference.reading import InputReader
from trainers.runs.folder import RunFolder
from trainers.runs.learnt import load_learnt
from trainers.runs.manifest import MANIFEST, read_json
from trainers.runs.migrations import migrate_config
from trainers.tasks.scoring import Outcome, Scorer, score_of
from trainers.tasks.task import Task
from trainers.utils import seeds
from trainers.utils.arrays import Array
from trainers.utils.errors import InputError

SIGNIFICANT = 0.05
_PERMUTATIONS = 5000
_PLACES = ("output_dir", "train_url", "resume", "overwrite")  # settings that say nothing of the model


def compare(runs: Sequence[str], data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return each run's scores, sizes and differing settings. On `data`, each is also tested against the first."""
    folders = [_finished(Path(run).expanduser()) for run in runs]
    settings = [migrate_config(read_json(folder.config)) for folder in folders]
    names = dict.fromkeys(name for each in settings for name in each if name not in _PLACES)
    differing = [name for name in names if any(each.get(name) != settings[0].get(name) for each in settings)]
    entries = [
        {"run": run, **_scores_and_sizes(folder), "settings": {name: own.get(name) for name in differing}}
        for run, folder, own in zip(runs, folders, settings, strict=True)
    ]
    if data is not None:
        for entry, tested in zip(entries, _on_data(folders, data, options), strict=True):
            entry["data"] = tested
    return {"runs": entries}


def paired_p_value(task: Task, first: Sequence[Outcome], second: Sequence[Outcome]) -> float:
    """Return how often the scores differ as much when the two answers to each example may change sides."""
    from scipy.stats import permutation_test  # slow to import

    scorer = Scorer(task, ({*each.gold, *each.found} for each in (*first, *second)))
    differ = [at for at in range(len(first)) if first[at].found.keys() != second[at].found.keys()]
    if len(differ) < 2:  # with one, changing sides only changes the sign
        return 1.0
    swappable = scorer.tally([answers[at] for answers in (first, second) for at in differ])
    shared = (scorer.tally([*first, *second]).counts() - swappable.counts()) // 2

    def score(places: Array) -> float:
        return scorer.score(shared + swappable.counts(np.bincount(places, minlength=2 * len(differ))))

    result = permutation_test(
        np.arange(2 * len(differ)).reshape(2, -1),
        lambda one, other: abs(score(one) - score(other)),
        permutation_type="samples",
        n_resamples=_PERMUTATIONS,
        batch=100,
        alternative="greater",
        random_state=seeds.generator(0, "permutations"),
    )
    return float(result.pvalue)


def _finished(path: Path) -> RunFolder:
    folder = RunFolder(path)
    if not folder.metrics.is_file():
        raise InputError(f"{path} is not a finished run: it has no metrics.json.")
    return folder


def _scores_and_sizes(folder: RunFolder) -> dict[str, Any]:
    metrics, exported = read_json(folder.metrics), folder.export / MANIFEST
    metrics |= {"test without overlap": new} if (new := metrics.get("test", {}).get("without_overlap")) else {}
    variants = read_json(exported)["variants"] if exported.exists() else {}
    scores = {
        split: {name: value for name, value in metrics[split].items() if isinstance(value, int | float)}
        for split in ("dev", "cv", "test", "test without overlap")
        if split in metrics
    }
    return {"scores": scores, "bytes": {name: each["bytes"] for name, each in variants.items()}}


def _on_data(folders: Sequence[RunFolder], data: Any, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    models = [ExportedModel.open(folder.path) for folder in folders]
    datasets, overlaps = [], []
    for model, learnt in ((model, load_learnt(model.folder)) for model in models):
        datasets.append(InputReader(model.task).labelled(data, options, learnt.group_columns))
        overlaps.append(learnt.includes(datasets[-1]))
    for folder, model, dataset in zip(folders, models, datasets, strict=True):
        golds = [list(map(each.task.gold, own.examples)) for each, own in ((models[0], datasets[0]), (model, dataset))]
        if model.task.metric != models[0].task.metric or golds[0] != golds[1]:
            raise InputError(f"{folders[0]} and {folder} read different labels from --data, so they cannot be paired.")
    new = new_examples(datasets[0], np.logical_or.reduce(overlaps))

    tested: list[dict[str, Any]] = []
    for model, dataset in zip(models, datasets, strict=True):
        task, outcomes = model.task, model.outcomes(list(compress(dataset.examples, new)))
        metric = "agreement" if model_labelled(dataset.examples)[new].any() else task.metric
        tested.append({"examples": len(outcomes), "metric": metric, "score": score_of(task, outcomes)})
        if len(tested) == 1:
            baseline = outcomes
            continue
        p_value = paired_p_value(task, baseline, outcomes)
        difference = tested[-1]["score"] - tested[0]["score"]
        tested[-1] |= {"difference": difference, "p_value": p_value, "significant": p_value < SIGNIFICANT}
    return tested
