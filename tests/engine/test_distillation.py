"""A teacher's work, shared among workers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import recipes
from tests.labelled import topic_rows
from trainers.backends.protocol import Workers
from trainers.engine.distillation import Distillation
from trainers.engine.supervision import TrainingSet


def on_threads(count, work):
    """Each thread is a worker. Their sums are taken in fp32, as on MindSpore."""
    barrier, given = threading.Barrier(count, timeout=60), {}

    def all_reduce(rank, values):
        given[rank] = values.astype(np.float32)
        barrier.wait()
        total = sum(given.values()).astype(values.dtype)
        barrier.wait()
        return total

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, [Workers(rank, count, partial(all_reduce, rank)) for rank in range(count)]))


@pytest.mark.slow
def test_all_gather_is_exact_for_any_size():
    contents = [b"", np.random.default_rng(0).bytes(2**24 + 1), b"\xff"]
    assert on_threads(3, lambda workers: workers.all_gather(contents[workers.rank]) == contents) == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("first_has_answers", [False, True])
def test_each_text_is_answered_once_and_all_workers_get_all_answers(run_of, tiny_bert, monkeypatch, first_has_answers):
    settings = {"train": topic_rows(7, 0), "model": tiny_bert, "teacher": run_of("text"), "augment": 0}
    config = recipes.text.Config.of(settings | {"dev_fraction": 0})
    experiment = recipes.text.build(config, recipes.text.read(config)).experiment
    (distillation,), train, store = experiment.supervision, experiment.samples["train"], {}

    def soft_targets(store, workers):
        data = distillation.apply(TrainingSet(experiment.task, train, train), store, workers)
        return [row["targets"] for row in data.rows()]

    def counted(distillation, examples):
        asked.append(len(examples))
        return answers(distillation, examples)

    alone, asked, answers = soft_targets(store, Workers()), [], Distillation._answers
    monkeypatch.setattr(Distillation, "_answers", counted)
    stores = [store if first_has_answers else {}, {}]
    for each in on_threads(2, lambda workers: soft_targets(stores[workers.rank], workers)):
        np.testing.assert_allclose(each, alone, atol=1e-5)
    total = len(train.examples)
    assert sorted(asked) == [total // 2, total - total // 2]
