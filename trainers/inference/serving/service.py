"""A request's body to its answers, within the server's limits."""

import asyncio
import json
from collections.abc import AsyncIterable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from fastapi import HTTPException

from trainers.inference.exported import NOT_FINITE, ExportedModel
from trainers.inference.reading import InputReader
from trainers.inference.serving.batching import Batcher
from trainers.inference.serving.metrics import Metrics
from trainers.inference.serving.options import ServerOptions
from trainers.storage import files
from trainers.tasks.running import run_rows
from trainers.tasks.task import Encoded
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

T = TypeVar("T")
UPLOAD_SECONDS = 30
_SMALL_BYTES = 4096  # such a body is read on the event loop, so it never waits behind a large one
_LARGEST_BODIES = 16  # the queue holds as many bytes as so many of the largest requests


class Service:
    def __init__(self, model: ExportedModel, options: ServerOptions, metrics: Metrics) -> None:
        self._model, self._options, self._metrics = model, options, metrics
        self._reader, self._batcher = InputReader(model.task), Batcher(self._run_batch)
        self._thread = ThreadPoolExecutor(1, "large requests")
        self._requests = self._bytes = 0
        metrics.queue.set_function(lambda: self._requests)

    async def answer(self, chunks: AsyncIterable[bytes], announced_bytes: int) -> bytes:
        self._check_size(announced_bytes)
        with self._place_in_queue():
            try:
                body = await asyncio.wait_for(self._joined(chunks), UPLOAD_SECONDS)
            except asyncio.TimeoutError:
                raise HTTPException(408, f"The body did not arrive within {UPLOAD_SECONDS} seconds.") from None
            with self._room_for(body):
                encoded = await self._compute(body, lambda: self._encoded(body))
                outputs = await self._batcher.outputs([row for each in encoded for row in each.rows])
                return await self._compute(body, lambda: self._answers(encoded, outputs))

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        if self._requests >= self._options.max_queue:
            raise _busy()
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1

    @contextmanager
    def _room_for(self, body: bytes) -> Iterator[None]:
        if len(body) > _SMALL_BYTES and self._bytes + len(body) > _LARGEST_BODIES * self._options.max_body_bytes:
            raise _busy()
        self._bytes += len(body)
        try:
            yield
        finally:
            self._bytes -= len(body)

    def _check_size(self, size: int) -> None:
        if size > (limit := self._options.max_body_bytes):
            raise HTTPException(413, f"The body has more than {limit:,} bytes, the server's --max-body-bytes.")

    async def _joined(self, chunks: AsyncIterable[bytes]) -> bytes:
        body = bytearray()
        async for chunk in chunks:
            body += chunk
            self._check_size(len(body))
        return bytes(body)

    async def _compute(self, body: bytes, work: Callable[[], T]) -> T:
        if len(body) <= _SMALL_BYTES:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _encoded(self, body: bytes) -> list[Encoded]:
        inputs = _inputs_of(body)
        if len(inputs) > (limit := self._options.max_inputs):
            raise HTTPException(413, f"There are {len(inputs):,} inputs, and the server's --max-inputs is {limit:,}.")
        encoded: list[Encoded] = []
        for index, value in enumerate(inputs):
            try:
                encoded += self._model.encode(list(self._reader.values([value], {})))
            except InputError as error:
                raise _bad_input(index, str(error)) from None
        return encoded

    def _run_batch(self, rows: Sequence[Arrays]) -> list[Arrays]:
        """A row whose outputs are not finite gets none, and fails no other row."""

        def session(batch: Arrays) -> Arrays:
            self._metrics.batch_size.observe(len(next(iter(batch.values()))))
            return self._model.session(batch)

        task = self._model.task
        outputs = {
            index: task.condense(rows[index], each) if all(np.isfinite(x).all() for x in each.values()) else {}
            for index, each in run_rows(task, rows, session)
        }
        return [outputs[index] for index in range(len(rows))]

    def _answers(self, encoded: Sequence[Encoded], outputs: Sequence[Arrays]) -> bytes:
        answers, remaining = [], iter(outputs)
        for index, each in enumerate(encoded):
            if not all(own := list(islice(remaining, len(each.rows)))):
                raise _bad_input(index, NOT_FINITE)
            answers.append(self._model.finished(self._model.task.answer(each, own)))
        self._metrics.inputs.inc(len(answers))
        return files.to_json({"answers": answers}).encode()


def _inputs_of(body: bytes) -> list[Any]:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(content, dict) or list(content) != ["inputs"] or not isinstance(content["inputs"], list):
        raise HTTPException(422, 'The body must be {"inputs": [...]}, with a list even for one input, and no more.')
    return content["inputs"]


def _bad_input(index: int, reason: str) -> HTTPException:
    return HTTPException(422, f"inputs[{index}]: {reason}")


def _busy() -> HTTPException:
    return HTTPException(503, "The server's queue is full. Try again shortly.", {"Retry-After": "1"})
