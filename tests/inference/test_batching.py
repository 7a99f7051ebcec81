"""The order of the batcher's work, with a function in the model's place that gives each row back."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from trainers.inference.serving.batching import Batcher


def run(coroutine):
    """In another thread, since the browser's tests leave an event loop running in this one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def rows(name, *lengths):
    return [{"input_ids": np.zeros(length), "name": f"{name}{at}"} for at, length in enumerate(lengths)]


def names(outputs):
    return [each["name"] for each in outputs]


@pytest.fixture
def batches():
    return []


@pytest.fixture
def batcher(batches):
    def run_batch(batch):
        batches.append(names(batch))
        if "bad0" in batches[-1]:
            raise MemoryError
        return batch

    return Batcher(run_batch)


def together(batcher, *requests):
    async def ask():
        return await asyncio.gather(*map(batcher.outputs, requests), return_exceptions=True)

    return run(ask())


def test_requests_that_arrive_together_share_a_batch_with_those_of_like_length(batcher, batches):
    answers = together(batcher, rows("a", 100, 9), rows("b", 8), [], rows("c", 10, 99))
    assert list(map(names, answers)) == [["a0", "a1"], ["b0"], [], ["c0", "c1"]]
    assert batches == [["b0", "a1", "c0"], ["c1", "a0"]]


def test_a_short_request_waits_for_one_window_of_a_long_document(batcher, batches):
    async def ask():
        long = asyncio.create_task(batcher.outputs(rows("long", *[256] * 50)))
        while len(batches) < 3:
            await asyncio.sleep(0)
        before = len(batches)
        await batcher.outputs(rows("short", 5))
        return before, await long

    before, long = run(ask())
    assert batches.index(["short0"]) <= before + 1
    assert names(long) == names(rows("long", *[256] * 50))


def test_a_batch_that_fails_fails_its_own_requests_and_no_later_one(batcher, batches):
    failed, other = together(batcher, rows("bad", *[256] * 5), rows("other", 5, 300, 7))
    assert (type(failed), names(other)) == (MemoryError, ["other0", "other1", "other2"])
    assert ["bad1"] not in batches
