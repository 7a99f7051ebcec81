"""Kill a run with SIGKILL at seeded random moments, resume it each time, and compare it with an unbroken one."""

import argparse
import json
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import TINY_BERT, broad_twitter, data, scratch


def steps_logged(run: Path) -> int:
    try:
        return (run / "history.jsonl").read_bytes().count(b'"loss"')
    except FileNotFoundError:
        return 0


def start(arguments: Sequence[object], run: Path) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "recipes", *map(str, arguments), "--output-dir", str(run), "--resume"]
    with run.with_suffix(".log").open("w") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, text=True)


def wait_for_step(process: subprocess.Popen[str], run: Path, step: int) -> None:
    """Until this process itself has trained, and has reached the step."""
    log, deadline = run.with_suffix(".log"), time.monotonic() + 600
    while "parameter group" not in log.read_text() or steps_logged(run) < step:
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise RuntimeError(f"The run did not reach step {step}:\n{log.read_text()}")
        time.sleep(0.002)


def survives_kills(arguments: Sequence[object], folder: Path, kills: int, seed: int = 0) -> bool:
    unbroken, broken = folder / "unbroken", folder / "broken"
    if start(arguments, unbroken).wait():
        raise RuntimeError(unbroken.with_suffix(".log").read_text())
    training = json.loads((unbroken / "metrics.json").read_text())["train"]
    step_seconds = json.loads((unbroken / "config.json").read_text())["batch_size"] / training["samples_per_second"]

    moments = random.Random(seed)
    for step in sorted(moments.sample(range(1, training["steps"]), kills)):
        process = start(arguments, broken)
        wait_for_step(process, broken, step)
        time.sleep(moments.uniform(0, 2 * step_seconds))  # into a step, an evaluation or a save
        process.kill()
        if process.wait() >= 0:
            raise RuntimeError(f"The run ended before it was killed after step {step}.")
        saving = " in a save" if any(broken.rglob(".*.partial")) else ""
        print(f"killed after step {steps_logged(broken)}{saving}", flush=True)
    if start(arguments, broken).wait():
        raise RuntimeError(broken.with_suffix(".log").read_text())
    files = ("best/model.safetensors", "history.jsonl", "export/model.onnx")
    return all((broken / name).read_bytes() == (unbroken / name).read_bytes() for name in files)


if __name__ == "__main__":
    runs: dict[str, list[object]] = {
        "ner": ["--train", broad_twitter()["dev"], "--model", TINY_BERT, "--lr", 5e-4, "--epochs", 3],
        "tabular": ["--train", data("penguins/penguins.csv"), "--backend", "mindspore"],
    }
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the recipe.")
    parser.add_argument("recipe", choices=runs)
    chosen, others = parser.parse_known_args()
    with scratch() as scratch_folder:
        command = [chosen.recipe, *runs[chosen.recipe], "--dropout", 0.1, "--save-steps", 3, *others]
        equal = survives_kills(command, scratch_folder, kills=20)
    print(f"{' '.join(sys.argv[1:])}, after 20 kills: {'equal bit for bit' if equal else 'DIFFERENT'}")
    sys.exit(not equal)
