"""Dynamic batching: the rows of all waiting requests share the model, in turns."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from trainers.tasks.featurizers.featurizer import row_length
from trainers.tasks.prediction import MOST_PADDING, batches_by_length
from trainers.utils.arrays import Arrays

# Requests take turns, so that a long document does not hold the others up. A table's row counts as one token.
_TURN = 256  # tokens of one request, or one row if that is longer
_ROUND = 2048  # tokens that are sorted by length together


@dataclass
class _Job:
    rows: Sequence[Arrays]
    done: "asyncio.Future[list[Arrays]]"
    taken: int = 0
    outputs: dict[int, Arrays] = field(default_factory=dict)


class _Row(NamedTuple):
    length: int
    job: _Job
    place: int


class Batcher:
    """Runs rows as soon as the model is free. Those that arrive while it works make the next batch.

    All but `run_batch` happens on the event loop, so nothing needs a lock.
    """

    def __init__(self, run_batch: Callable[[Sequence[Arrays]], Sequence[Arrays]]) -> None:
        self._run_batch = run_batch
        self._jobs: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "model")
        self._worker: asyncio.Task[None] | None = None

    async def outputs(self, rows: Sequence[Arrays]) -> list[Arrays]:
        if not rows:
            return []
        job = _Job(rows, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.done

    async def _work(self) -> None:
        while self._jobs:
            jobs, rows = self._next_round()
            for batch in batches_by_length([row.length for row in rows], MOST_PADDING):
                await self._run([rows[index] for index in batch])
            self._jobs.extend(job for job in jobs if not job.done.done())

    def _next_round(self) -> tuple[list[_Job], list[_Row]]:
        jobs, rows, tokens = [], [], 0
        while self._jobs and tokens < _ROUND:
            jobs.append(job := self._jobs.popleft())
            end_of_turn = tokens + _TURN
            while job.taken < len(job.rows) and tokens < end_of_turn:
                rows.append(_Row(row_length(job.rows[job.taken]), job, job.taken))
                job.taken += 1
                tokens += rows[-1].length
        return jobs, rows

    async def _run(self, batch: Sequence[_Row]) -> None:
        rows = [job.rows[place] for _, job, place in batch]
        try:
            outputs = await asyncio.get_running_loop().run_in_executor(self._thread, self._run_batch, rows)
        except Exception as error:  # the requests report it, and the server goes on
            for _, job, _ in batch:
                if not job.done.done():
                    job.done.set_exception(error)
            return
        for (_, job, place), output in zip(batch, outputs, strict=True):
            job.outputs[place] = output
            if len(job.outputs) == len(job.rows) and not job.done.done():
                job.done.set_result([job.outputs[each] for each in range(len(job.rows))])
