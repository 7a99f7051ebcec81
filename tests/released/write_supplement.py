"""Write the runs that format-1 lacks, above all interrupted ones: `python -m tests.released.write_supplement`.

It must be run with the packages of commit cb11ac8, and checks that. It has been, so it now only records how.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from signal import SIGKILL, SIGTERM

import numpy as np
from onnx.reference import ReferenceEvaluator

import trainers
from tests.support import ROOT, cli, history, python, save_tiny_model, script

COMMIT = "cb11ac8"
HERE = Path(__file__).parent.resolve()
DATA = {
    "flowers.csv": "sepal_length,sepal_width,petal_length,petal_width,species\n"
    + "".join(f"5.{n},3.{n},1.{n},0.2,setosa\n6.{n},2.{n},4.{n},1.3,versicolor\n" for n in range(5))
    + "".join(f"7.{n},3.{n},6.{n},2.1,virginica\n" for n in range(5)),
    "table.csv": "size,colour,label\n"
    + "".join(f"{n}.5,{'red' if n % 2 else 'blue'},{'big' if n > 10 else 'small'}\n" for n in range(18)),
    "texts.csv": "text,label\n" + "".join(f"北京很好 {n},好\nthe bank and {n},坏\n" for n in range(9)),
    "pairs.csv": "text_a,text_b,label\n" + "".join(f"北京 {n},很好,好\nthe bank,and {n},坏\n" for n in range(9)),
    "names.conll": "".join(f"Visit O\nOslo B-LOC\n{n} O\n\nLima B-ORG\nBank I-ORG\n{n} O\n\n" for n in range(9)),
}
# An epoch has three steps. Dropout is on, as it is for users: its masks follow from the seed and the step.
SHARED = "--epochs 4 --save-steps 4 --keep-checkpoints 1 --device cpu"
RECIPE = f"{SHARED} --export onnx fp16 int8 --max-metric-drop 1"
SPLIT = f"{RECIPE} --batch-size 5 --dev-fraction 0.2"
ENCODER = f"{SPLIT} --precision fp32 --lr 1e-2 --other-lr 0.05"
TORCH = f"{ENCODER} --backend torch --kernels default"
NER, NAMES = f"ner {TORCH} --model model --train names.conll", ["Visit Oslo", "Lima Bank 3"]
OWN, ROWS = f"own_model.py {SHARED} --batch-size 6 --lr 0.1", [[-1.5, 1], [2, 0]]
# The command, the signal that interrupts it, and inputs to predict on.
RUNS = {
    "iris": (f"iris {RECIPE} --backend mindspore --batch-size 40", SIGTERM, ["5.1,3.5,1.4,0.2", "7,3,6,2"]),
    "tabular": (
        f"tabular {SPLIT} --backend torch --train table.csv --hidden-sizes 4 --optimizer momentum --lr 0.1",
        SIGKILL,
        ["2.5,red", "19,green"],
    ),
    "text": (
        f"text {ENCODER} --backend mindspore --model model --train pairs.csv --pool max --ema 0.5",
        SIGTERM,
        [["北京", "很好"], ["the bank", "and"]],
    ),
    "albert": (f"text {TORCH} --model albert-model --train texts.csv", None, ["北京很好", "the bank"]),
    "ner": (NER, SIGKILL, NAMES),
    "span": (f"{NER} --head span", SIGTERM, NAMES),
    "softmax": (f"{NER} --head softmax --label-smoothing 0.1 --class-weights balanced", SIGTERM, NAMES),
    "own-torch": (f"{OWN} --backend torch", SIGKILL, ROWS),
    "own-mindspore": (f"{OWN} --backend mindspore", SIGTERM, ROWS),
}
FINISHED_IN_FORMAT_1 = ("ner", "span", "own-torch")


def with_todays_head(command):
    """Return a command of format 1, whose span head is now called global-pointer."""
    return ["global-pointer" if pair == ("--head", "span") else pair[1] for pair in pairwise([None, *command])]


def start(program, *flags):
    result = script(HERE / program, *flags) if program.endswith(".py") else cli(program, *flags)
    assert result.status == 0, result.err
    return result.err


def answers(name, run, inputs):
    if name.startswith("own"):
        graph = ReferenceEvaluator(f"{run}/export/model.onnx")
        return graph.run(["logits"], {graph.input_names[0]: np.float32(inputs)})[0].tolist()
    return trainers.Predictor.load(run).predict(inputs)


def run_until_signal(name):
    """The signal is real, and comes in the second epoch. A kill leaves a history that is ahead of the checkpoint."""
    (program, *flags), signal = RUNS[name][0].split(), RUNS[name][1]

    def send(event, arguments):
        appends = event == "open" and arguments[2] & os.O_APPEND and str(arguments[0]).endswith("history.jsonl")
        if appends and Path(arguments[0]).read_bytes().count(b'"loss"') == (5 if signal == SIGKILL else 4):
            os.kill(os.getpid(), signal)

    sys.addaudithook(send)
    sys.argv = [program, *flags, "--output-dir", f"interrupted/{name}"]
    if program.endswith(".py"):
        runpy.run_path(str(HERE / program), run_name="__main__")
    else:
        sys.argv.insert(0, "recipes")
        runpy.run_module("recipes", run_name="__main__")


def write_runs():
    for name, content in DATA.items():
        Path(name).write_text(content, encoding="utf-8")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    save_tiny_model(Path("model"), **sizes)
    save_tiny_model(Path("albert-model"), "albert", embedding_size=4, **sizes)
    expected = {}
    for name, (command, signal, inputs) in RUNS.items():
        run = f"finished/{name}"
        start(*command.split(), "--output-dir", run)
        expected[name] = {
            "command": command.split(),
            "inputs": inputs,
            "answers": answers(name, run, inputs),
            "history": history(run),
            "best_step": json.loads(Path(run, "metrics.json").read_bytes())["train"]["best_step"],
        }
        if name in FINISHED_IN_FORMAT_1:
            shutil.rmtree(run)
        if signal:
            stopped = python("-m", __spec__.name, name, env=os.environ | {"PYTHONPATH": str(ROOT)})
            assert stopped.returncode == (-SIGKILL if signal == SIGKILL else 128 + SIGTERM), stopped.stderr
            expected[name]["resumes_after"] = 4 if signal == SIGKILL else 5
    for pattern in ("*/*/config.json", "*/*/review.json", "*/*/report.html", "*/albert/best/manifest.json"):
        for file in Path().glob(pattern):
            file.write_bytes(file.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))
    Path("expected.json").write_text(json.dumps(expected, indent=2, ensure_ascii=False), encoding="utf-8")


def main():
    target = HERE / "format-1-supplement"
    if target.exists():
        sys.exit(f"{target.name} exists, and a released folder is never written again.")
    compare = ["git", "diff", "--quiet", COMMIT, "--", "recipes", "trainers", "optim"]
    if subprocess.run(compare, cwd=Path(trainers.__file__).parent.parent).returncode:
        sys.exit(f"The packages are not those of {COMMIT}.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_runs()
        shutil.copytree(scratch, target)


if __name__ == "__main__":
    if sys.argv[1:]:
        run_until_signal(sys.argv[1])
    else:
        main()
