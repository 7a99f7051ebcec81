"""Turns a request's body into its answers within the server's limits."""

import asyncio
import collections
import json
import time
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from trainers.inference.explanation.explainer import why_unexplained
from trainers.inference.explanation.log_odds import Explanation
from trainers.inference.exported import NOT_FINITE, ExportedModel, all_finite
from trainers.inference.reading import InputReader
from trainers.inference.serving.batching import Batcher
from trainers.inference.serving.metrics import Metrics
from trainers.inference.serving.options import ServerOptions
from trainers.storage import files
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.prediction import run_rows
from trainers.tasks.targets.target import Answer
from trainers.utils.arrays import Arrays
from trainers.utils.console import warn
from trainers.utils.errors import InputError

T = TypeVar("T")
Handler = Callable[[bytearray], Coroutine[None, None, bytes]]  # from the body of a request to that of its response
QUEUE_FULL, RETRY_AFTER = "The server's queue is full. Try again shortly.", {"Retry-After": "1"}
_SMALL_BYTES = 4096  # such a body is encoded on the event loop, which is quicker than a thread
_LARGEST_BODIES = 16  # the queue holds as many bytes as so many of the largest requests


class Service:
    def __init__(self, model: ExportedModel, options: ServerOptions) -> None:
        self._model, self._options, self.metrics = model, options, Metrics(model.task)
        self._reader, self._batcher = InputReader(model.task), Batcher(self._run_batch)
        self._threads: dict[int, ThreadPoolExecutor] = collections.defaultdict(lambda: ThreadPoolExecutor(1))
        self._explaining = ThreadPoolExecutor(1, "explanation")
        self._requests = self._bytes = self._explained = 0
        self.metrics.queue.set_function(lambda: self._requests)

    async def respond(self, request: Request, authorize: Callable[[Request], None], handler: Handler) -> Response:
        """Return the handler's JSON, or the reason why there is none. Either is counted."""
        started = time.perf_counter()
        try:
            authorize(request)
            response = Response(await self._queued(request, handler), media_type="application/json")
            self.metrics.seconds.observe(time.perf_counter() - started)
        except HTTPException as refusal:
            response = json_response({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        except ClientDisconnect:
            response = json_response({"detail": "The client hung up."}, 499)  # as nginx counts it
        except asyncio.CancelledError:
            response = json_response({"detail": "The server was stopped."}, 503)
        except Exception as error:  # its message may quote an input, so that is not logged
            warn(f"A request failed with {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}")
            response = json_response({"detail": "The server failed on this request. Its log says where."}, 500)
        self.metrics.count_request(response.status_code)
        return response

    async def _queued(self, request: Request, handler: Handler) -> bytes:
        """Return the response's body. A request joins the queue only once it is whole, so a stalled one blocks none."""
        announced = int(request.headers.get("content-length", 0))
        self._check_room(announced, more=announced)
        body, seconds = bytearray(), self._options.client_timeout
        try:
            await asyncio.wait_for(self._read(request, body), seconds)
            self._check_room(len(body), more=0)
            with self._place_in_queue():
                return await _unless_disconnected(request.receive(), handler(body))
        except asyncio.TimeoutError:
            raise HTTPException(408, f"The body did not arrive within {seconds} seconds.") from None
        finally:
            self._bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        async for chunk in request.stream():
            self._check_room(len(body) + len(chunk), more=len(chunk))
            body += chunk
            self._bytes += len(chunk)

    def _check_room(self, size: int, more: int) -> None:
        """Refuse a body of `size` bytes if it is too large or the queue is full. `more` of them are not counted yet."""
        if size > (limit := self._options.max_body_bytes):
            raise HTTPException(413, f"The body has more than {limit:,} bytes, the server's --max-body-bytes.")
        too_many_bytes = size > _SMALL_BYTES and more > 0 and self._bytes + more > _LARGEST_BODIES * limit
        if too_many_bytes or self._requests >= self._options.max_queue:
            raise HTTPException(503, QUEUE_FULL, RETRY_AFTER)

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1

    async def predict(self, body: bytearray) -> bytes:
        """Handle /predict, where one bad input fails the whole request."""
        examples, encoded, explain = await self.compute(len(body), lambda: self._parse(body))
        with self._places_for_explanations(len(examples) if explain else 0):
            outputs = await self._batcher.outputs([row for each in encoded for row in each.rows])
            answers = await self.compute(len(body), lambda: self._answers(encoded, outputs))
            for index, answer in enumerate(answers) if explain else ():
                answer["explanation"] = await self._explanation(index, examples[index], answer)
        return await self.compute(len(body), lambda: self._response_body(encoded, answers))

    @contextmanager
    def _places_for_explanations(self, count: int) -> Iterator[None]:
        if self._explained + count > self._options.max_explained:
            raise HTTPException(503, "Too many inputs wait for an explanation. Try again shortly.", RETRY_AFTER)
        self._explained += count
        try:
            yield
        finally:
            self._explained -= count

    async def _explanation(self, index: int, example: Any, answer: Answer) -> Explanation:
        """Explain in one thread, through the batcher. So all explanations together get the turns of one request."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        async def outputs(rows: Sequence[Arrays]) -> list[Arrays]:
            found = await _unless_disconnected(ended.wait(), self._batcher.outputs(rows))
            if not all(found):
                raise _bad_input(index, NOT_FINITE)
            return found

        def run(rows: Sequence[Arrays]) -> list[Arrays]:
            return asyncio.run_coroutine_threadsafe(outputs(rows), loop).result()

        try:
            return await loop.run_in_executor(self._explaining, self._model.explanation, example, answer, run)
        finally:
            ended.set()

    async def answer_each(self, items: Sequence[T], input_of: Callable[[T], Any], size: int) -> list[Answer | str]:
        """Return each item's answer, or the reason why it has none. Each is read alone, so that none fails another."""

        def encode(item: T) -> Encoded | str:
            try:
                return self._encode(input_of(item))
            except InputError as error:
                return str(error)

        def answer(each: Encoded) -> Answer | str:
            if found := self._answer(each, outputs):
                self.metrics.count_answer(found, each.notices)
            return found or NOT_FINITE

        self._check_count(items)
        encoded = await self.compute(size, lambda: [encode(item) for item in items])
        rows = [row for each in encoded if not isinstance(each, str) for row in each.rows]
        outputs = iter(await self._batcher.outputs(rows))
        return await self.compute(size, lambda: [each if isinstance(each, str) else answer(each) for each in encoded])

    async def compute(self, size: int, work: Callable[[], T]) -> T:
        """Do the work in the thread for bodies of this size, so that none waits for one over four times as large."""
        if size <= _SMALL_BYTES:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._threads[size.bit_length() // 2], work)

    def _check_count(self, inputs: Sequence[Any]) -> None:
        if len(inputs) > (limit := self._options.max_inputs):
            raise HTTPException(413, f"There are {len(inputs):,} inputs, and the server's --max-inputs is {limit:,}.")

    def _check_explainable(self, inputs: Sequence[Any]) -> None:
        if refusal := why_unexplained(self._model.task):
            raise HTTPException(422, refusal)
        if len(inputs) > (limit := self._options.max_explained):
            raise HTTPException(413, f"Inputs to explain: {len(inputs):,}. The server's --max-explained is {limit:,}.")

    def _parse(self, body: bytearray) -> tuple[list[Any], list[Encoded], bool]:
        """Return the examples of a request, their encoded inputs, and whether to explain them."""
        inputs, explain = _request_of(body)
        self._check_count(inputs)
        if explain:
            self._check_explainable(inputs)
        try:
            examples = list(self._reader.values(inputs, {}))
            return examples, _with_counts(list(self._model.encode(examples))), explain
        except InputError as error:
            raise self._refusal(inputs, str(error)) from None

    def _encode(self, value: Any) -> Encoded:
        return self._model.encode(list(self._reader.values([value], {})))[0]

    def _refusal(self, inputs: list[Any], reason: str) -> HTTPException:
        """Return an error that names the input which also fails alone. If none does, they contradict each other."""
        for index, value in enumerate(inputs):
            try:
                self._encode(value)
            except InputError as error:
                if str(error) == reason:
                    return _bad_input(index, reason)
        return HTTPException(422, f"The inputs of a request are read together, as the rows of one file. {reason}")

    def _run_batch(self, rows: Sequence[Arrays]) -> list[Arrays]:
        """Return each row's reduced outputs. They are empty if they are not finite, so that no other row fails."""

        def session(batch: Arrays) -> Arrays:
            self.metrics.batch_size.observe(len(next(iter(batch.values()))))
            return self._model.session(batch)

        def reduce_outputs(row: Arrays, outputs: Arrays) -> Arrays:
            return self._model.task.reduce_outputs(row, outputs) if all_finite(outputs) else {}

        outputs = dict(run_rows(self._model.task, rows, session, reduce_outputs))
        return [outputs[index] for index in range(len(rows))]

    def _answers(self, encoded: Sequence[Encoded], outputs: Sequence[Arrays]) -> list[Answer]:
        answers, remaining = [], iter(outputs)
        for index, each in enumerate(encoded):
            if (answer := self._answer(each, remaining)) is None:
                raise _bad_input(index, NOT_FINITE)
            answers.append(answer)
        return answers

    def _response_body(self, encoded: Sequence[Encoded], answers: Sequence[Answer]) -> bytes:
        for each, answer in zip(encoded, answers, strict=True):
            self.metrics.count_answer(answer, each.notices)
        return files.to_json({"answers": answers}).encode()

    def _answer(self, encoded: Encoded, outputs: Iterator[Arrays]) -> Answer | None:
        """Take the input's rows from the outputs. Return its answer, or None if they are not finite."""
        own = list(islice(outputs, len(encoded.rows)))
        return self._model.with_abstention(self._model.task.answer(encoded, own)) if all(own) else None


def json_response(content: Any, status: int = 200, headers: Any = None) -> Response:
    """Return a JSON response. Unlike FastAPI's own, it can hold a lone surrogate."""
    return Response(files.to_json(content), status, headers, "application/json")


def parse_json(body: bytearray) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8: {error}.") from None


async def _unless_disconnected(hang_up: Awaitable[Any], work: Coroutine[None, None, T]) -> T:
    """Await the work, and cancel it if the client hangs up. A client that retries must not fill the queue."""
    answer, disconnect = asyncio.create_task(work), asyncio.ensure_future(hang_up)
    try:
        await asyncio.wait([answer, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        disconnect.cancel()


def _request_of(body: bytearray) -> tuple[list[Any], bool]:
    """Return the inputs, and whether to explain them."""
    match parse_json(body):
        case {"inputs": list(inputs), **others} if not others:
            return inputs, False
        case {"inputs": list(inputs), "explain": bool(explain), **others} if not others:
            return inputs, explain
    form = '{"inputs": [...]}, with a list even for one input'
    raise HTTPException(422, f'The body must be {form}. It may also have "explain": true, and no more.')


def _with_counts(encoded: list[Encoded]) -> list[Encoded]:
    """Add to each notice how many of the inputs have one for the same column."""
    counts = collections.Counter(column for each in encoded for column in each.notices)
    if len(encoded) == 1 or not counts:
        return encoded
    count = {name: f"Inputs with a notice for this column: {counts[name]:,} of {len(encoded):,}." for name in counts}
    return [
        replace(each, notices={name: f"{notice} {count[name]}" for name, notice in each.notices.items()})
        for each in encoded
    ]


def _bad_input(index: int, reason: str) -> HTTPException:
    return HTTPException(422, f"inputs[{index}]: {reason}")
