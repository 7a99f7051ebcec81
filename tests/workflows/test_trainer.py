import copy
import dataclasses
import json
from typing import Literal
from unittest import mock

import numpy as np
import onnxruntime
import pytest
import torch
from easydict import EasyDict
from safetensors.numpy import load_file
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchcrf import CRF
from transformers import AutoModelForTokenClassification

from recipes import command_line
from tests.support import best_bytes, best_weights, dying_after, history, losses, python
from trainers import Callback, Config, InputError, RunError, Trainer, setting

FEATURES = torch.randn(24, 4, generator=torch.Generator().manual_seed(0))
LABELS = FEATURES[:, :3].argmax(dim=1)
DATA = TensorDataset(FEATURES, LABELS)
ROWS = list(zip(FEATURES.tolist(), LABELS.tolist(), strict=True))
SEQUENCES = [{"ids": list(range(1, length + 1)), "labels": length % 2} for length in range(1, 13)]
PLAIN = {"schedule": "constant", "warmup_proportion": 0, "max_grad_norm": 0, "weight_decay": 0, "export": "none"}


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 3))


def cell(seed=0, dropout=0.3):
    import mindspore

    def dense(inputs, outputs):
        weight = np.random.default_rng(seed).normal(size=(outputs, inputs)).astype(np.float32)
        return mindspore.nn.Dense(inputs, outputs, mindspore.Tensor(weight), "zeros")

    class Network(mindspore.nn.Cell):
        def __init__(self):
            super().__init__()
            self.body, self.head = dense(4, 8), dense(8, 3)

        def construct(self, features):
            return self.head(mindspore.ops.dropout(self.body(features), dropout, self.training))

    return Network()


@pytest.mark.slow
def test_layered_rates_a_loss_and_accumulation_equal_a_hand_written_loop(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
    model[0].bias.requires_grad = False
    twin, loss = copy.deepcopy(model), nn.MultiMarginLoss()
    settings = EasyDict(PLAIN, lr=0.1, batch_size=10, gradient_accumulation_steps=3, output_dir=str(tmp_path))
    result = Trainer(model, settings, rates={"0": 0.01}, loss=loss).fit(DATA, test=DATA)

    optimizer = torch.optim.Adam([{"params": [twin[0].weight], "lr": 0.01}, {"params": twin[2].parameters()}], 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        loss(twin(FEATURES), LABELS).backward()
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=1e-5)
    assert result.metrics.test == {
        "examples": 24,
        "accuracy": (twin(FEATURES).argmax(dim=1) == LABELS).sum().item() / 24,
        "intervals": {"accuracy": mock.ANY},
    }
    assert not model.training


@pytest.mark.slow
def test_a_tied_weight_is_averaged_as_any_other(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    model[2].weight = model[0].weight
    settings = {**PLAIN, "lr": 0.1, "epochs": 2, "ema": 0.5, "save_steps": 1, "output_dir": tmp_path}
    Trainer(model, settings).fit(DATA)
    first, second = (load_file(tmp_path / f"checkpoints/checkpoint-{step}/model.safetensors") for step in (1, 2))
    for name, value in best_weights(tmp_path).items():
        np.testing.assert_allclose(value, (first[name] + 2 * second[name]) / 3, atol=1e-6)


@pytest.mark.slow
@pytest.mark.mindspore
def test_a_cell_takes_the_steps_that_torch_takes(tmp_path):
    own, twin = cell(dropout=0.0), nn.ModuleDict({"body": nn.Linear(4, 8), "head": nn.Linear(8, 3)})
    twin.load_state_dict({name: torch.tensor(value.asnumpy()) for name, value in own.parameters_and_names()})
    settings = {"lr": 0.05, "batch_size": 10, "max_steps": 5, "export": "none"}
    Trainer(own, {**settings, "output_dir": tmp_path / "cell"}, rates={"body": 0.01}).fit(ROWS)
    Trainer(nn.Sequential(*twin.values()), {**settings, "output_dir": tmp_path / "torch"}, rates={"0": 0.01}).fit(ROWS)
    np.testing.assert_allclose(losses(tmp_path / "cell"), losses(tmp_path / "torch"), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("make", [network, cell], ids=["torch", "mindspore"])
def test_a_run_that_died_ends_as_an_unbroken_one_whatever_the_model_held(tmp_path, make):
    def fit(folder, model):
        settings = {"batch_size": 8, "save_steps": 2, "ema": 0.5, "resume": True, "export": "none"}
        Trainer(model, {**settings, "output_dir": tmp_path / folder}).fit(ROWS, dev=ROWS[:9])

    fit("unbroken", make())
    with dying_after(5):
        fit("broken", make())
    fit("broken", make(seed=1))
    assert best_bytes(tmp_path / "broken") == best_bytes(tmp_path / "unbroken")
    assert history(tmp_path / "broken") == history(tmp_path / "unbroken")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rates": {"0": 0.5}}, "choice of rates has"),
        ({"rows": ROWS[::-1]}, "train data has"),
        ({"model": nn.Linear(4, 3)}, "model's shape has"),
    ],
)
def test_a_resume_with_other_rates_data_or_model_is_refused(tmp_path, change, message):
    def fit(model=None, rates=None, rows=ROWS):
        Trainer(model or network(), {"export": "none", "resume": True, "output_dir": tmp_path}, rates=rates).fit(rows)

    fit()
    with pytest.raises(InputError, match=message):
        fit(**change)


@pytest.mark.slow
def test_a_resume_sees_what_objects_were_made_from_and_not_what_their_use_left_in_them(tmp_path):
    Tag = dataclasses.make_dataclass("Tag", ["label"], slots=True)

    class Example:
        def __init__(self, row, tags, kind=np.float32):
            self.row, self.tags, self.kind, self.reads = row, tags, kind, 0

    def collate(examples):
        for each in examples:
            each.reads += 1
        return [each.row for each in examples], [each.tags[0].label for each in examples]

    def fit(examples):
        Trainer(network(), {"export": "none", "resume": True, "output_dir": tmp_path}, collate=collate).fit(examples)

    examples = [Example(row, [Tag(label)]) for row, label in ROWS]
    fit(examples)
    fit(examples)
    examples[-1].tags[0].label = (ROWS[-1][1] + 1) % 3
    with pytest.raises(InputError, match="train data has"):
        fit(examples)


@pytest.mark.slow
def test_mindspores_graph_mode_is_refused_by_name(tmp_path):
    (tmp_path / "own.py").write_text(
        "import mindspore as ms, trainers\n"
        "ms.set_context(mode=ms.GRAPH_MODE)\n"
        f"trainers.Trainer(ms.nn.Dense(4, 3), dict(output_dir={str(tmp_path / 'run')!r})).fit({ROWS})\n"
    )
    assert "InputError: A Cell trains eagerly" in python(tmp_path / "own.py").stderr


@pytest.mark.parametrize("make", [network, cell], ids=["torch", "mindspore"])
@pytest.mark.parametrize("label", [3, -1])
def test_a_label_without_a_logit_is_named(tmp_path, make, label):
    with pytest.raises(InputError, match=f"labels go from 0 to 2, not {label}"):
        Trainer(make(), {"output_dir": tmp_path}).fit([*ROWS, (ROWS[0][0], label)])


@pytest.mark.slow
@pytest.mark.parametrize("make", [lambda: nn.Linear(4, 3), lambda: cell(dropout=0.0)], ids=["torch", "mindspore"])
def test_padded_probabilities_train_as_the_labels_that_they_stand_for(tmp_path, make):
    for name, spell in {"whole": lambda labels: labels, "probable": lambda labels: torch.eye(3)[labels]}.items():
        torch.manual_seed(0)
        rows = [(FEATURES[:length], spell(LABELS[:length])) for length in (2, 5, 9)]
        Trainer(make(), {"lr": 0.1, "export": "none", "output_dir": tmp_path / name}).fit(rows)
    np.testing.assert_allclose(losses(tmp_path / "probable"), losses(tmp_path / "whole"), atol=1e-5)


def test_a_file_that_a_dataset_lacks_is_not_blamed_on_the_disk(tmp_path):
    class Images(TensorDataset):
        def __getitem__(self, index):
            return (tmp_path / "20.png").read_bytes() if index == 20 else super().__getitem__(index)

    with pytest.raises(RunError, match=r"^\[Errno 2\].*20.png'. What was saved"):
        Trainer(network(), {"output_dir": tmp_path / "run"}).fit(Images(FEATURES, LABELS))


@pytest.mark.slow
def test_a_callback_sees_every_record_and_the_first_score_picks_the_weights(tmp_path):
    class Watcher(Callback):
        def on_start(self, loop):
            self.records, self.weights = [], []

        def on_step(self, loop, record):
            self.records.append(record)

        def on_evaluation(self, loop, record):
            self.records.append(record)
            self.weights.append(model[3].weight.detach().clone())

    def score(labels, logits):
        return {"wanted": -abs(len(getattr(watcher, "weights", ())) - 1), "other": len(labels)}

    model, watcher, settings = (
        network(),
        Watcher(),
        {"epochs": 9, "patience": 2, "export": "none", "warmup_proportion": 0},
    )
    result = Trainer(model, {**settings, "output_dir": tmp_path}, score=score, callbacks=[watcher]).fit(DATA, DATA)
    assert (watcher.records, result.metrics.train.best_step, result.metrics.train.epochs) == (history(tmp_path), 2, 4)
    assert torch.equal(model[3].weight, watcher.weights[1])
    assert np.array_equal(best_weights(tmp_path)["3.weight"], watcher.weights[1])


@pytest.mark.slow
def test_a_transformers_model_gets_padding_that_its_loss_passes_over(tiny_bert, tmp_path):
    model = AutoModelForTokenClassification.from_pretrained(
        tiny_bert, hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    rows = [
        {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": [0, *[1] * (len(ids) - 1)]}
        for ids in ([5, 6], [7] * 6)
    ]
    alone = [model(**{name: torch.tensor([value]) for name, value in row.items()}) for row in rows]
    result = Trainer(model, {"optimizer": "none", "epochs": 1, "export": "none", "output_dir": tmp_path}).fit(
        rows, rows
    )
    assert losses(tmp_path) == pytest.approx([(2 * alone[0].loss.item() + 6 * alone[1].loss.item()) / 8])
    right = [
        (each.logits[0].argmax(dim=1) == torch.tensor(row["labels"])).sum()
        for each, row in zip(alone, rows, strict=True)
    ]
    assert result.metrics.dev.accuracy == sum(right) / 8


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm = nn.Embedding(40, 4), nn.LSTM(4, 1, batch_first=True, bidirectional=True)

    def forward(self, ids):
        return self.lstm(self.words(ids))[0].mean(dim=1)


@pytest.mark.slow
def test_a_recurrent_model_exports_for_lengths_that_it_never_saw(tmp_path):
    model, ids = Recurrent(), np.arange(39).reshape(1, 39)
    Trainer(model, {"max_steps": 1, "output_dir": tmp_path}).fit(SEQUENCES)
    (logits,) = onnxruntime.InferenceSession(tmp_path / "export/model.onnx").run(None, {"ids": ids})
    np.testing.assert_allclose(logits, model(torch.tensor(ids)).detach(), atol=1e-5)


@pytest.mark.slow
def test_an_export_that_froze_a_branch_is_not_written_and_the_weights_are_kept(tmp_path):
    class Branching(nn.Linear):
        def forward(self, input):
            return super().forward(input) * (2 if (input > 0).sum().item() > 8 else 1)

    with pytest.raises(RunError, match=r"No ONNX export was written.*its logits differ"):
        Trainer(Branching(4, 3), {"max_steps": 1, "output_dir": tmp_path}).fit(DATA)
    assert (best_weights(tmp_path).keys(), (tmp_path / "export").exists()) == ({"weight", "bias"}, False)


@pytest.mark.slow
def test_two_workers_take_the_steps_of_one(tmp_path):
    (tmp_path / "own.py").write_text(
        "import os, sys, torch, trainers\n"
        "torch.manual_seed(int(os.environ.get('RANK', 0)))\n"
        f"rows, settings = {ROWS}, dict(batch_size=7, export='none', output_dir=sys.argv[1])\n"
        "trainers.Trainer(torch.nn.Linear(4, 3), settings).fit(rows, rows)\n"
    )
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    output = python(*launcher, "--local-addr=127.0.0.1", tmp_path / "own.py", tmp_path / "two")
    assert output.returncode == 0, output.stderr
    torch.manual_seed(0)
    Trainer(nn.Linear(4, 3), {"batch_size": 7, "export": "none", "output_dir": tmp_path / "one"}).fit(ROWS, ROWS)
    np.testing.assert_allclose(losses(tmp_path / "two"), losses(tmp_path / "one"), atol=1e-5)
    assert json.loads((tmp_path / "two/metrics.json").read_text())["dev"]["examples"] == 24


class Emissions(nn.Linear):
    def __init__(self, features, tags):
        super().__init__(features, tags)
        self.crf = CRF(tags)


class Nameless(nn.Linear):
    def forward(self, *inputs, **options):
        return super().forward(*inputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "bert-base-cased"}, "must be a torch.nn.Module or a mindspore.nn.Cell"),
        ({"model": nn.DataParallel(nn.Linear(4, 3))}, "without its wrapper"),
        ({"model": nn.Linear(4, 3).bfloat16()}, r"Call model.float\(\)"),
        ({"model": nn.Linear(4, 1)}, "Give a `loss`"),
        ({"train": [(row, label + 0.5) for row, label in ROWS]}, "Give a `loss`"),
        ({"model": nn.Linear(4, 1), "loss": lambda logits, labels: logits.sum()}, "Give a `score` of your own"),
        ({"loss": lambda logits, labels: logits}, "The loss must be a number"),
        ({"config": {"batch_size": 23}}, "The last batch has one example"),
        ({"train": {"input": FEATURES, "labels": LABELS}}, "table or mapping"),
        ({"train": DataLoader(DATA)}, "not a loader"),
        ({"train": [{"x": [1.0], "labels": 0}]}, "cannot be called with an example's x"),
        ({"train": [{"input": [1.0]}]}, 'and "labels"'),
        ({"train": [("a text", 0)]}, "input must hold numbers"),
        ({"rates": {"bert": 0.1}}, "not 0.1 to 'bert'"),
        ({"rates": {"0": "1e-3"}}, "not '1e-3' to '0'"),
        ({"crf_mask": "input"}, "needs a part `crf`"),
        ({"model": Emissions(4, 3), "crf_mask": "input"}, "must take `labels` and return its CRF's loss"),
        ({"model": Nameless(4, 3)}, "arguments have no names"),
        ({"callbacks": [Callback]}, "must be instances of trainers.Callback"),
        ({"train": []}, "`train` has no examples"),
        ({"test": [*ROWS, (ROWS[0][0], "a")]}, "labels must hold numbers"),
        ({"config": {"export": "int8"}}, "exports to onnx, not to int8"),
        ({"config": {"backend": "mindspore"}}, "a torch.nn.Module needs torch"),
        ({"config": {"epoch": 1}}, "Did you mean epochs"),
    ],
)
def test_a_mistake_gets_one_message_before_any_step(tmp_path, changes, message):
    options = {"model": network(), "train": DATA, **changes}
    train, test = options.pop("train"), options.pop("test", None)
    options["config"] = {**changes.get("config", {}), "output_dir": tmp_path / "run"}
    with pytest.raises(InputError, match=message):
        Trainer(**options).fit(train, DATA, test)
    assert not (tmp_path / "run").exists()


def test_a_first_score_of_nan_an_infinite_buffer_and_ignored_labels_do_no_harm(tmp_path):
    model, scores, seen = network(), iter([0, np.nan, 0.9, 0.5, 0]), set()
    model.register_buffer("mask", torch.tensor([-torch.inf]))

    def score(labels, logits):
        seen.update(map(int, labels))
        return {"correlation": next(scores)}

    dev = [*ROWS, (ROWS[0][0], -100)]
    result = Trainer(model, {"export": "none", "output_dir": tmp_path}, score=score).fit(ROWS, dev)
    assert (result.metrics.train.best_step, seen) == (2, {0, 1, 2})


def test_a_config_of_ones_own_keeps_its_fields_and_may_not_hide_a_method(tmp_path):
    def config(name):
        kind = dataclasses.make_dataclass("Own", [(name, int, 5)], bases=(Config,), frozen=True, kw_only=True)
        return kind(export="none", output_dir=tmp_path)

    assert Trainer(network(), config("kernels")).fit(ROWS).config.kernels == 5
    with pytest.raises(InputError, match="uses the name formats itself"):
        config("formats")


def test_a_recipe_of_ones_own_gets_its_flags_whatever_their_kind(monkeypatch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Own(Config):
        rank: int = setting(4, "as ModelArts names a flag too")
        scheme: Literal["BIO", "BMES"] = setting("BIO", "in capitals")
        layers: Literal[1, 2] = setting(1, "not text")
        bias: bool = setting(True, "on by default")

    seen = []
    for flags in ([], ["--rank", "8", "--scheme", "bmes", "--layers", "2", "--no-bias"]):
        monkeypatch.setattr("sys.argv", ["own.py", *flags])
        command_line(Own, seen.append)
    chosen = [(each.rank, each.scheme, each.layers, each.bias) for each in seen]
    assert chosen == [(4, "BIO", 1, True), (8, "BMES", 2, False)]


@pytest.mark.cuda
def test_a_model_trains_on_a_gpu_as_on_the_cpu_and_exports(tmp_path):
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        Trainer(nn.Linear(4, 3), {"device": device, "batch_size": 7, "output_dir": tmp_path / device}).fit(DATA, DATA)
    np.testing.assert_allclose(losses(tmp_path / "cuda"), losses(tmp_path / "cpu"), atol=1e-4)
