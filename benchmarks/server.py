"""`serve` against FastAPI around a transformers pipeline, on loopback: MiniLM, and single texts of banking77."""

import argparse
import asyncio
import contextlib
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import psutil

import recipes
from benchmarks.common import MINILM, data, processor, quietly, scratch
from trainers import Predictor

CLIENTS, SECONDS, ROUNDS = 32, 8, 3
OVERLOAD, OVERLOAD_SECONDS, MOST_CONNECTIONS = 10, 30, 900


def peer(folder: str, port: str, form: str) -> None:
    """Its forms: FastAPI's pool of threads with one thread of torch each or with all, and one request at a time."""
    import torch
    import uvicorn
    from fastapi import FastAPI
    from transformers import pipeline

    app, classify = FastAPI(), pipeline("text-classification", folder, top_k=None)
    if form == "threads, one core each":
        torch.set_num_threads(1)

    def in_a_thread(body: dict[str, list[str]]) -> Any:
        return {"answers": classify(body["inputs"])}

    async def one_at_a_time(body: dict[str, list[str]]) -> Any:
        return in_a_thread(body)

    app.post("/predict")(one_at_a_time if form == "one at a time" else in_a_thread)
    uvicorn.run(app, port=int(port), log_level="warning")


@contextlib.contextmanager
def started(*words: Any) -> Iterator[tuple[int, psutil.Process]]:
    """PORT among the words stands for a free one."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, *(str(port if word == "PORT" else word) for word in words)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None, command
                time.sleep(0.1)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


async def post(connection: Any, text: str) -> int:
    """The least of HTTP, since the clients share the server's cores."""
    (reader, writer), body = connection, json.dumps({"inputs": [text]}).encode()
    head = f"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    answer = (await reader.readuntil(b"\r\n\r\n")).lower()
    await reader.readexactly(int(answer.split(b"content-length:")[1].split()[0]))
    return int(answer.split()[1])


async def closed_loop(port: int, texts: list[str], clients: int, seconds: float) -> tuple[float, list[float]]:
    """Requests a second, and each one's milliseconds. A client asks again once it has its answer."""
    remaining, times, start = cycle(texts), [], time.perf_counter()

    async def client() -> None:
        connection = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < start + seconds:
            assert await post(connection, next(remaining)) == 200
            times.append(1000 * (time.perf_counter() - sent))
        connection[1].close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return len(times) / (time.perf_counter() - start), times


async def open_loop(port: int, texts: list[str], rate: float, server: psutil.Process) -> tuple[Counter[int], float]:
    """The count of each status, and the seconds. Requests come at `rate`, whatever the answers."""
    statuses, memory, remaining = Counter[int](), [], cycle(texts)
    idle: asyncio.Queue[Any] = asyncio.Queue()
    for _ in range(MOST_CONNECTIONS):
        idle.put_nowait(await asyncio.open_connection("127.0.0.1", port))

    async def ask(connection: Any) -> None:
        statuses[await post(connection, next(remaining))] += 1
        idle.put_nowait(connection)

    start, requests = time.perf_counter(), []
    while (gone := time.perf_counter() - start) < OVERLOAD_SECONDS:
        while len(requests) < gone * rate and not idle.empty():
            requests.append(asyncio.create_task(ask(idle.get_nowait())))
        if gone >= 5 * (len(memory) + 0.99):
            memory.append(round(server.memory_info().rss / 1e6))
        await asyncio.sleep(0.005)
    await asyncio.gather(*requests)
    print(f"{len(requests) / gone:.0f} requests a second, of {rate:.0f} planned: statuses {dict(statuses)}")
    print(f"the server's MB, every 5 s: {memory}")
    return statuses, time.perf_counter() - start


def overload(port: int, texts: list[str], server: psutil.Process) -> None:
    """Compare the answers under overload with those at capacity. CPU time leaves out what the clients take."""

    def cpu_seconds() -> float:
        return float(sum(server.cpu_times()[:2]))

    start = cpu_seconds()
    capacity, times = asyncio.run(closed_loop(port, texts, CLIENTS, SECONDS))
    middle = cpu_seconds()
    statuses, seconds = asyncio.run(open_loop(port, texts, OVERLOAD * capacity, server))
    before, after = len(times) / (middle - start), statuses[200] / (cpu_seconds() - middle)
    print(f"answers a second: {capacity:.0f} at capacity, and {statuses[200] / seconds:.0f} under overload")
    print(f"answers a second of the server's CPU time: {before:.0f} and {after:.0f}, which is {after / before:.0%}")


def added_milliseconds(port: int, run: Path, texts: list[str]) -> tuple[float, float]:
    """The medians of one client and of `Predictor`, on the same texts."""
    _, served = asyncio.run(closed_loop(port, texts, 1, 3))
    predictor, direct = Predictor.load(run), []
    for text in texts[: len(served)]:
        start = time.perf_counter()
        predictor.predict([text])
        direct.append(1000 * (time.perf_counter() - start))
    return median(served), median(direct)


def main(peer_forms: list[str]) -> None:
    print(processor())
    texts = pd.read_csv(data("banking77/test.csv")).text.sample(frac=1, random_state=0).tolist()
    with scratch() as run, contextlib.ExitStack() as servers:
        settings = {"model": MINILM, "max_steps": 1, "few_shot": "no", "dev_fraction": 0, "max_metric_drop": 1}
        quietly(recipes.text.run, train=data("banking77/train5.csv"), export=["hf", "int8"], output_dir=run, **settings)
        ours = ["-m", "recipes", "serve", run, "--port", "PORT"]
        call = "import sys; from benchmarks.server import peer; peer(*sys.argv[1:])"
        commands = {"ours": ours, "ours, int8": [*ours, "--variant", "int8"]}
        commands |= {f"pipeline, {form}": ["-c", call, run / "export" / "hf", "PORT", form] for form in peer_forms}
        running = {name: servers.enter_context(started(*words)) for name, words in commands.items()}

        figures: dict[str, list[tuple[float, float]]] = {name: [] for name in running}
        for seconds in (1, *[SECONDS] * ROUNDS):  # the first is a warm-up
            for name, (port, _) in running.items():
                rate, times = asyncio.run(closed_loop(port, texts, CLIENTS, seconds))
                figures[name].append((rate, np.percentile(times, 99)))
        medians = {name: np.median(own[1:], axis=0) for name, own in figures.items()}
        for name, (rate, slowest) in medians.items():
            print(f"{name}: {rate:.0f} requests a second, 99th percentile {slowest:.0f} ms", flush=True)

        port, server = running["ours"]
        served, direct = np.median([added_milliseconds(port, run, texts) for _ in range(ROUNDS)], axis=0)
        print(f"one client: {served:.2f} ms, against {direct:.2f} ms for Predictor")
        overload(port, texts, server)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", default=["threads", "threads, one core each", "one at a time"])
    main(parser.parse_args().forms)
