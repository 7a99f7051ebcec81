"""How long large tables take to be read and split, and in how much memory, beside pandas' `read_csv`.

A checkout of the release of format 2 is measured too, if its path is given.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import processor, scratch

ROOT = Path(__file__).parent.parent
# Each runs in a process of its own, and reads a small file first, so that no import counts.
_PROGRAM = """
import json, sys, time
{setup}
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
read(sys.argv[1])
before, started = peak(), time.perf_counter()
read(sys.argv[2])
print(json.dumps([time.perf_counter() - started, peak() - before]))
"""
_PANDAS = "from pandas import read_csv as read"
_OURS = """
from recipes import tabular
from trainers.workflows.settings import hold_out
def read(path):
    config = tabular.Config(train=path)
    hold_out(tabular.read(config), config)
"""
_FORMAT_2 = """
from recipes import tabular
from trainers.data.splits import load_splits
def read(path):
    load_splits(tabular.Config(train=path), tabular.TabularTask.reader.read, tabular.SAMPLE)
"""


def numbers(random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(100_000, 65)).round(5)).add_prefix("x")


def wide(random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(random.integers(10, size=(3_000, 2_000))).add_prefix("x")


def mixed(random: np.random.Generator, rows: int = 460_000) -> pd.DataFrame:
    """An id, timestamps, numbers with gaps, and categories."""
    table = {"id": np.arange(rows), "joined": np.datetime64("2015-01-01T00:00:00") + random.integers(10**8, size=rows)}
    for at in range(8):
        table[f"amount{at}"] = np.where(random.random(rows) < 0.05, np.nan, random.gamma(2, 100, rows).round(2))
    for at in range(4):
        table[f"kind{at}"] = random.choice([f"kind {number:03}" for number in range(5 * 3**at)], rows)
    return pd.DataFrame(table)


def measure(setup: str, checkout: Path, small: Path, file: Path) -> tuple[float, float]:
    """Seconds, and how many bytes the peak grew by."""
    command = [sys.executable, "-c", _PROGRAM.format(setup=setup), str(small), str(file)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    printed = subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.PIPE).stdout
    seconds, memory = json.loads(printed)
    return seconds, memory


def main(folder: Path, other: Path | None) -> None:
    readers = {"pandas": (_PANDAS, ROOT), "ours": (_OURS, ROOT)} | ({"format 2": (_FORMAT_2, other)} if other else {})
    tables: list[Callable[[np.random.Generator], pd.DataFrame]] = [numbers, mixed, wide]
    print(processor())
    for make in tables:
        random, file, small = np.random.default_rng(0), folder / "table.csv", folder / "small.csv"
        table = make(random)
        table["label"] = random.choice(["no", "yes", "maybe"], len(table))
        table.to_csv(file, index=False)
        table.iloc[:50, -10:].to_csv(small, index=False)
        size = file.stat().st_size
        print(f"{make.__name__}: {len(table):,} rows, {len(table.columns):,} columns, {size / 1e6:.0f} MB")
        results = {name: measure(*reader, small, file) for name, reader in readers.items()}
        for name, (seconds, memory) in results.items():
            ratio = seconds / results["ours"][0]
            print(f"  {name}: {seconds:.2f} s, {ratio:.2f} times ours; memory {memory / size:.1f} times the file")


if __name__ == "__main__":
    with scratch() as folder:
        main(folder, Path(sys.argv[1]).resolve() if sys.argv[1:] else None)
