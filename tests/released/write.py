"""Write this release's run folders and flags as fixtures: `python -m tests.released.write FOLDER`.

Run it with the commit that is released, and put the new folder's digest into test_unchanged.py. format-1 is that of
cb11ac8. A folder that has been released is never written again. Later releases must open its runs as they are, and take
its flags.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import torch
from torchcrf import CRF
from transformers import AutoModel

from tests.flag_reference import parsers
from tests.support import MODERN_TOKENS, cli, save_tiny_model, succeed
from trainers import Predictor, Trainer

DATA = {
    "table.csv": "size,colour,label\n" + "".join(f"{n}.5,{'red' if n % 2 else 'blue'},{n // 6}\n" for n in range(12)),
    "long.csv": "size,colour,label\n" + "".join(f"{n}.5,{'red' if n % 2 else 'blue'},{n // 30}\n" for n in range(60)),
    "texts.csv": "text,label\n" + "".join(f"北京很好 {n},好\nthe bank and {n},坏\n" for n in range(6)),
    "names.conll": "".join(f"Visit O\nOslo B-LOC\n{n} O\n\nLima B-ORG\nBank I-ORG\n{n} O\n\n" for n in range(6)),
    "topics.jsonl": "".join(
        json.dumps({"text": f"the bank {n}", "labels": ["a", "b", "c"][n % 2 : 2 + n % 3]}) + "\n" for n in range(12)
    ),
    "people.jsonl": "".join(
        json.dumps({"text": f"Ada {n}\nin Oslo", "spans": [{"start": 0, "end": 3, "label": "PER"}], "doc_id": n // 4})
        + "\n"
        for n in range(12)
    ),
}
ENCODER = ["--model", "model", "--precision", "fp32", "--kernels", "default", "--lr", "1e-2", "--other-lr", "0.1"]
TABLE, TEXT = ["tabular", "--hidden-sizes", "4", "--train"], ["text", *ENCODER, "--train"]
NER, ROWS, TEXTS = ["ner", *ENCODER, "--train"], ["2.5,red", "9,green"], ["北京很好", "the bank"]
SENTENCES = ["Visit Oslo", "Lima Bank 3", "Ada 1\nin Oslo\n\nVisit Oslo"]
RUNS = {
    "tabular": ([*TABLE, "table.csv", "--backend", "mindspore"], ROWS),
    "abstaining": ([*TABLE, "long.csv", "--backend", "torch", "--folds", "2", "--target-precision", "0.5"], ROWS),
    "text": ([*TEXT, "texts.csv", "--ema", "0.5", "--few-shot", "no"], TEXTS),
    "few-shot": ([*TEXT, "texts.csv", "--few-shot", "yes"], TEXTS),
    "several-labels": ([*TEXT, "topics.jsonl"], TEXTS),
    "static-student": ([*TEXT, "texts.csv", "--layers", "0", "--teacher", "text", "--augment", "1"], TEXTS),
    "ner": ([*NER, "names.conll"], SENTENCES),
    "span": ([*NER, "names.conll", "--head", "span"], SENTENCES),
    "global-pointer": ([*NER, "names.conll", "--head", "global-pointer"], SENTENCES),
    "grown": ([*NER, "people.jsonl", "--init-from", "ner", "--partial"], SENTENCES),
    "modern": ([*NER, "people.jsonl", "--model", "modern-model", "--context", "4"], SENTENCES),
}
# Without dropout, a resume has one right result on every machine.
SHARED = ["--epochs", "4", "--batch-size", "5", "--dev-fraction", "0.2", "--save-steps", "5", "--dropout", "0"]
SHARED += ["--export", "onnx", "fp16", "int8", "--max-metric-drop", "1"]


def fit_own_model():
    rows = [([n / 4, n % 3], n // 6) for n in range(12)]
    settings = {"epochs": 4, "batch_size": 6, "lr": 0.1, "save_steps": 5, "resume": True, "output_dir": "own"}
    Trainer(torch.nn.Linear(2, 2), settings, rates={"bias": 0.2}).fit(rows, dev=rows)


def convert_tagger():
    parts = {"bert_module": AutoModel.from_pretrained("model"), "classifier": torch.nn.Linear(8, 4), "crf": CRF(4)}
    torch.save(torch.nn.ModuleDict(parts).state_dict(), ".model.pt")
    flags = ["--model", "model", "--labels", "S-LOC", "E-LOC", "O", "B-LOC", "--output-dir", "converted"]
    assert cli("convert", "checkpoint", ".model.pt", *flags).status == 0
    return {"inputs": ["Visit Oslo Bank"], "answers": Predictor.load("converted").predict("Visit Oslo Bank")}


def flags_of(parser):
    """Each flag's choices, or a value that it takes, or none for a switch."""

    def values(action):
        shown = action.metavar or ""
        choices = action.choices or (shown.split("|") if "|" in shown else [1])
        return "" if action.nargs == 0 else "|".join(map(str, choices))

    actions = (action for action in parser._actions if action.dest != "help")
    return {flag: values(action) for action in actions for flag in action.option_strings if flag.startswith("--")}


if __name__ == "__main__":
    target = Path(__file__).parent.resolve() / sys.argv[1]
    if target.exists():
        sys.exit(f"{target.name} exists, and a released folder is never written again.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, content in DATA.items():
            Path(name).write_text(content, encoding="utf-8")
        sizes = {"hidden_size": 8, "intermediate_size": 8}
        save_tiny_model(Path("model"), num_hidden_layers=1, **sizes)
        save_tiny_model(Path("modern-model"), "modernbert", local_attention=4, **sizes, **MODERN_TOKENS)
        expected = {}
        for recipe, (flags, inputs) in RUNS.items():
            command = [*flags, *SHARED, "--output-dir", recipe]
            succeed(*command)
            expected[recipe] = {"command": command, "inputs": inputs, "answers": Predictor.load(recipe).predict(inputs)}
        fit_own_model()
        expected["converted"] = convert_tagger()
        for pattern in ("*/config.json", "*/review.json", "*/report.html"):
            for file in Path().glob(pattern):
                file.write_bytes(file.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))
        Path("expected.json").write_text(json.dumps(expected, indent=2, ensure_ascii=False), encoding="utf-8")
        flags = {command: flags_of(parser) for command, parser in parsers().items()}
        Path("flags.json").write_text(json.dumps(flags, indent=2), encoding="utf-8")
        shutil.copytree(scratch, target, ignore=shutil.ignore_patterns(".*"))
