"""The time from a command to its model: with no flag, against its own estimate, and under a time limit.

Each figure is the wall time of a whole command, so run nothing beside it.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import MINILM, TINY_BERT, data, processor, scratch
from trainers.utils.durations import parse_duration

HERE = Path(__file__).parent.parent
NO_FLAG = {
    "banking77": "text --train train.csv --test test.csv",
    "broad_twitter": "ner --train btc.train --dev btc.dev --test btc.test",
    "resume_zh": "ner --train train.char.bmes --dev dev.char.bmes --test test.char.bmes",
}
# The third learns from the second.
UNLIKE_RUNS = [
    ("banking77", "text --train train5.csv"),
    ("nlupp", f"text --train train.jsonl --model {MINILM} --epochs 3 --export int8"),
    ("nlupp", f"text --train train.jsonl --model {TINY_BERT} --augment 3 --teacher {{earlier}}"),
    ("wnut17", f"ner --train wnut17train.conll --model {TINY_BERT} --folds 3 --epochs 4"),
    ("telco_churn", "tabular --learner network --train train.csv --test test.csv"),
    ("snips", f"intents --train dev --model {TINY_BERT} --export fp16 server"),
]


class Outcome(NamedTuple):
    seconds: float
    estimate: float | None
    config: dict[str, Any]
    metrics: dict[str, Any]

    def __str__(self) -> str:
        settings = [f"{name} {self.config[name]}" for name in ("model", "layers") if self.config.get(name) is not None]
        parts = [*settings, f"{self.metrics['train']['steps']} steps", f"{self.seconds:.0f} s"]
        if self.estimate:
            parts.append(f"estimated {self.estimate:.0f} s ({self.estimate / self.seconds - 1:+.0%})")
        for split in ("dev", "test"):
            scores = self.metrics.get(split, {})
            parts += [f"{split} {name} {scores[name]:.4f}" for name in ("accuracy", "f1") if name in scores]
        return ", ".join(parts)


def run(name: str, command: str, folder: Path, checkout: Path = HERE) -> Outcome:
    arguments = [sys.executable, "-m", "recipes", *command.split(), "--data_url", data(name), "--output-dir", folder]
    started = time.perf_counter()
    done = subprocess.run(arguments, cwd=checkout, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    said = re.search(r"Estimated time: (\w+)", done.stderr)
    config, metrics = (json.loads((folder / file).read_bytes()) for file in ("config.json", "metrics.json"))
    return Outcome(seconds, parse_duration(said[1], "the estimate") if said else None, config, metrics)


def defaults(flags: argparse.Namespace, folder: Path) -> None:
    for name in flags.data:
        ours = run(name, NO_FLAG[name], folder / name)
        print(f"{name}: {ours}", flush=True)
        if flags.checkout:
            theirs = run(name, NO_FLAG[name], folder / f"{name}-peer", flags.checkout)
            print(f"{name}, the checkout: {theirs}; we take {ours.seconds / theirs.seconds:.2f} of that", flush=True)


def estimates(flags: argparse.Namespace, folder: Path) -> None:
    for number, (name, command) in enumerate(UNLIKE_RUNS):
        outcome = run(name, command.format(earlier=folder / str(number - 1)), folder / str(number))
        print(f"{name}, {command}: {outcome}", flush=True)


def limits(flags: argparse.Namespace, folder: Path) -> None:
    for limit in flags.limits:
        outcome = run("banking77", f"{NO_FLAG['banking77']} --time-limit {limit}", folder / limit)
        print(f"banking77, --time-limit {limit}: {outcome}", flush=True)


def waiting(flags: argparse.Namespace, folder: Path) -> None:
    """Print the time to a command's first line of results and to its end, with Python's bytecode cached."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    dry_run, iris = f"text --train {data('banking77/train.csv')} --dry-run", f"iris --output-dir {folder} --overwrite"
    for command in ("--help", "text --help", dry_run, iris):
        times = []
        for _ in range(3):
            started, arguments = time.perf_counter(), [sys.executable, "-m", "recipes", *command.split()]
            with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as job:
                assert job.stdout
                job.stdout.readline()
                first_line = time.perf_counter() - started
                job.stdout.read()
            times.append((first_line, time.perf_counter() - started))
        print("{}: the first line after {:.2f} s, and the end after {:.2f} s".format(command, *sorted(times)[1]))


def main() -> None:
    parts = {part.__name__: part for part in (defaults, estimates, limits, waiting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", nargs="+", default=list(NO_FLAG))
    parser.add_argument("--limits", nargs="+", default=["20s", "45s", "90s", "5m"])
    parser.add_argument("--checkout", type=Path, help="also run another version of this project with no flag")
    flags = parser.parse_args()
    print(processor())
    for name in flags.parts:
        with scratch() as folder:
            parts[name](flags, folder)


if __name__ == "__main__":
    main()
