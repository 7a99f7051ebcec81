"""Write this release's run folders as fixtures: `python -m tests.released.write`.

A folder that has been released is never written again. Later releases must open it as it is.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from tests.support import cli, save_tiny_model
from trainers import Predictor
from trainers.runs.manifest import FORMAT_VERSION

DATA = {
    "table.csv": "size,colour,label\n" + "".join(f"{n}.5,{'red' if n % 2 else 'blue'},{n // 6}\n" for n in range(12)),
    "texts.csv": "text,label\n" + "".join(f"北京很好 {n},好\nthe bank and {n},坏\n" for n in range(6)),
    "names.conll": "".join(f"Visit O\nOslo B-LOC\n{n} O\n\nLima B-ORG\nBank I-ORG\n{n} O\n\n" for n in range(6)),
}
ENCODER = ["--model", "model", "--precision", "fp32", "--kernels", "default", "--lr", "1e-2", "--other-lr", "0.1"]
RUNS = {
    "tabular": (["--train", "table.csv", "--backend", "mindspore", "--hidden-sizes", "4"], ["2.5,red", "9,green"]),
    "text": (["--train", "texts.csv", *ENCODER], ["北京很好", "the bank"]),
    "ner": (["--train", "names.conll", *ENCODER], ["Visit Oslo", "Lima Bank 3"]),
}
# Without dropout, a resume has one right result on every machine.
SHARED = ["--epochs", "4", "--batch-size", "5", "--dev-fraction", "0.2", "--save-steps", "5", "--dropout", "0"]
SHARED += ["--export", "onnx", "fp16", "int8", "--max-metric-drop", "1"]

if __name__ == "__main__":
    target = Path(__file__).parent.resolve() / f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, content in DATA.items():
            Path(name).write_text(content, encoding="utf-8")
        save_tiny_model(Path("model"), hidden_size=8, intermediate_size=8, num_hidden_layers=1)
        expected = {}
        for recipe, (flags, inputs) in RUNS.items():
            command = [recipe, *flags, *SHARED, "--output-dir", recipe]
            assert cli(*command).status == 0
            expected[recipe] = {"command": command, "inputs": inputs, "answers": Predictor.load(recipe).predict(inputs)}
            config = Path(recipe, "config.json")
            config.write_text(config.read_text().replace(f"{Path.cwd()}/", ""))
        Path("expected.json").write_text(json.dumps(expected, indent=2, ensure_ascii=False), encoding="utf-8")
        shutil.copytree(scratch, target, ignore=shutil.ignore_patterns(".*"))
