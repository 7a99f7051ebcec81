"""What the benchmarks share."""

import argparse
import contextlib
import io
import multiprocessing
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from trainers.workflows.run import Result

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
BERT_BASE = "google-bert/bert-base-cased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def data(name: str) -> Path:
    if not os.environ.get("RECIPES_DATA"):
        sys.exit("Set RECIPES_DATA to the folder of data sets that docs/results.md describes.")
    return Path(os.environ["RECIPES_DATA"]) / name


def broad_twitter() -> dict[str, Path]:
    return {split: data(f"broad_twitter/btc.{split}") for split in ("train", "dev", "test")}


def processor() -> str:
    facts = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", facts)
    features = [
        each
        for each in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_bf16")
        if each in facts.split()
    ]
    return f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores ({', '.join(features)})"


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="recipes-benchmark-") as folder:
        yield Path(folder)


def quietly(run: Callable[[dict[str, Any]], Result], **settings: Any) -> Result:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return run(settings)


def peak_megabytes() -> float:
    # Unlike getrusage, this does not inherit the parent's peak.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def run_parts(description: str | None, *parts: Callable[[list[int]], None]) -> None:
    """Run the parts that the command line names, or else all, with its seeds."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=list(by_name))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags = parser.parse_args()
    if unknown := [name for name in flags.names if name not in by_name]:
        parser.error(f"there is no part {unknown[0]}. The parts are {', '.join(by_name)}.")
    print(processor())
    for name in flags.names:
        by_name[name](flags.seeds)
