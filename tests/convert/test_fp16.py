"""`convert fp16` on models from torch's own exporters. The tests read the written graph."""

import shutil

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn
from transformers import AutoModel

from tests.support import cli, padded_batch, save_tiny_model, snapshot
from trainers.convert import fp16
from trainers.inference.session import Session
from trainers.onnx import files
from trainers.onnx.tensors import observe

pytestmark = pytest.mark.filterwarnings("ignore")
SOUND = {"sound": np.random.default_rng(0).normal(size=(3, 20, 48)).astype(np.float32)}


class Bert(nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.bert = AutoModel.from_pretrained(folder, attn_implementation="eager")

    def forward(self, input_ids, attention_mask, token_type_ids):
        return self.bert(input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)[0]


class SpeltOutNorm(nn.Module):
    def forward(self, values):
        centred = values - values.mean(-1, keepdim=True)
        return centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + 1e-12)


class Conformer(nn.Module):
    """Pre-norm, with a convolution, and with torch's own attention, which folds the heads into the batch."""

    def __init__(self, norm=lambda: nn.LayerNorm(48), gain=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.norms = nn.ModuleList(norm() for _ in range(3))
        self.first, self.gain = nn.Linear(48, 48), gain
        self.attention = nn.MultiheadAttention(48, 3, batch_first=True)
        self.convolution = nn.Conv1d(48, 48, 5, padding=2)

    def forward(self, sound):
        states = self.first(sound * self.gain)
        normed = self.norms[0](states)
        states = states / self.gain + self.attention(normed, normed, normed)[0]
        return self.norms[2](
            states + nn.functional.silu(self.convolution(self.norms[1](states).transpose(1, 2)).transpose(1, 2))
        )


class OldStyleBert(nn.Module):
    """Written as transformers used to write it, which is the form whose attention onnxruntime can fuse."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words, self.norms = nn.Embedding(200, 48), nn.ModuleList(nn.LayerNorm(48) for _ in range(2))
        self.query, self.key, self.value, self.output = (nn.Linear(48, 48) for _ in range(4))

    def forward(self, input_ids, attention_mask, token_type_ids):
        states = self.norms[0](self.words(input_ids) + self.words(token_type_ids))
        bias = (1.0 - attention_mask.unsqueeze(1).unsqueeze(2).float()) * -10000.0
        query, key, value = (
            layer(states).view(*states.size()[:-1], 4, 12).permute(0, 2, 1, 3)
            for layer in (self.query, self.key, self.value)
        )
        attended = ((query @ key.transpose(-1, -2) / 12**0.5 + bias).softmax(-1) @ value).permute(0, 2, 1, 3)
        return self.norms[1](self.output(attended.reshape(*attended.size()[:-2], 48)) + states)


def export(module, batch, path, *, dynamo=False, fixed=False, opset=17):
    # The older exporter freezes the length in torch's own attention.
    axes = {name: {0: "batch"} if name == "sound" else {0: "batch", 1: "length"} for name in batch}
    shapes = {} if fixed else {"dynamic_shapes": axes} if dynamo else {"dynamic_axes": axes}
    example = tuple(map(torch.tensor, batch.values()))
    options = {"input_names": list(batch), "dynamo": dynamo, "opset_version": 18 if dynamo else opset, "verbose": False}
    torch.onnx.export(module.eval(), example, path, **options, **shapes)
    return path


def convert_and_compare(source, batch, hidden_size, heads):
    before = snapshot(source.parent)
    output = cli("convert", "fp16", source)
    assert output.status == 0, output.err
    assert f"hidden size: {hidden_size}\nheads: {heads}\n" in output.out
    target = source.with_name(f"{source.stem}_fp16.onnx")
    assert snapshot(source.parent) == {**before, target.name: target.read_bytes()}
    onnx.checker.check_model(target)

    original, result = Session(source), Session(target)
    for ours, theirs in ((result.inputs, original.inputs), (result.outputs, original.outputs)):
        assert [(name, each["type"]) for name, each in ours.items()] == [
            (name, each["type"]) for name, each in theirs.items()
        ]
    np.testing.assert_allclose(*(next(iter(each(batch).values())) for each in (result, original)), atol=2e-2)

    model = files.load(target)
    seen, types = observe(model, batch), {}
    for node in model.graph:
        floats = (seen[value.name] for value in (*node.inputs, *node.outputs) if value and value.name in seen)
        types.setdefault(node.op_type, set()).update(each.dtype.name for each in floats if each.dtype.kind == "f")
    delicate = [name for name in types if name.endswith(("Normalization", "Softmax", "Attention", "Mean", "Sqrt"))]
    assert len(delicate) >= 2
    assert all(types[name] == {"float32"} for name in delicate), types
    return output.out, types, target


@pytest.mark.slow
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo with external weights"])
def test_a_bert_from_each_of_torchs_exporters(tmp_path, dynamo):
    bert = Bert(save_tiny_model(tmp_path / "bert", hidden_size=96, num_attention_heads=6, intermediate_size=192))
    (tmp_path / "onnx").mkdir()
    source = export(bert, padded_batch([7, 4]), tmp_path / "onnx" / "bert.onnx", dynamo=dynamo)
    assert bool(files.external_files(source)) == dynamo
    before = sum(map(len, snapshot(source.parent).values()))
    said, types, target = convert_and_compare(source, padded_batch([1, 60, 9]), 96, 6)
    assert types["MatMul"] == {"float16"}
    assert target.stat().st_size < 0.6 * before
    assert "Gelu 2" in said
    assert "input attention_mask: tensor(int64) ['batch', 'length']" in said


def test_fused_attention_stays_in_fp32_and_heeds_padding_on_the_left(tmp_path):
    batch = {name: value[:, ::-1].copy() for name, value in padded_batch([20, 3]).items()}
    said, types, _ = convert_and_compare(export(OldStyleBert(), batch, tmp_path / "model.onnx"), batch, 48, 4)
    assert ("Attention 1" in said, types["Attention"], "Softmax" in types) == (True, {"float32"}, False)


def test_rotary_angles_stay_in_fp32(tmp_path):
    class Rotary(nn.Linear):
        def forward(self, sound):
            angles = sound[..., :1] @ torch.linspace(1, 0.1, 48)[None]
            return super().forward(torch.cat([angles, angles], dim=-1).sin())

    module, far = Rotary(96, 4), {"sound": SOUND["sound"] + 4001}
    model = files.load(export(module, SOUND, tmp_path / "model.onnx"))
    fp16.to_fp16(model, observe(model, SOUND))
    (strictly,) = ReferenceEvaluator(ir.to_proto(model)).run(None, far)
    np.testing.assert_allclose(strictly, module(torch.tensor(far["sound"])).detach(), atol=5e-3)


def test_masked_outputs_do_not_widen_the_tolerance():
    wanted = np.array([1.0, -1e9, np.nan, -np.inf])
    assert fp16._difference({"scores": wanted}, {"scores": wanted + 0.01}) == pytest.approx(0.01)
    with pytest.raises(ValueError, match="differs"):
        fp16._difference({"scores": wanted}, {"scores": wanted + 0.1})


def test_a_pre_norm_encoder_with_convolutions_and_a_fixed_batch(tmp_path):
    _, types, _ = convert_and_compare(export(Conformer(), SOUND, tmp_path / "model.onnx", fixed=True), SOUND, 48, 3)
    assert types["Conv"] == {"float16"}


@pytest.mark.slow
@pytest.mark.parametrize("norm", [SpeltOutNorm, lambda: nn.LayerNorm(48)], ids=["by hand", "by opset 14"])
def test_a_layer_norm_that_is_spelt_out_stays_in_fp32(tmp_path, norm):
    source = export(Conformer(norm), SOUND, tmp_path / "model.onnx", opset=14)
    assert "LayerNormalization" not in {node.op_type for node in ir.load(source).graph}
    _, types, _ = convert_and_compare(source, SOUND, 48, 3)
    assert all(types.get(name, set()) <= {"float32"} for name in ("Sub", "Pow", "Div"))


@pytest.mark.slow
@pytest.mark.parametrize("beyond", ["weights", "activations"])
def test_values_beyond_fp16_stay_in_fp32(tmp_path, beyond):
    module = Conformer(gain=1e6 if beyond == "activations" else 1.0)
    module.convolution.weight.data *= 1e7 if beyond == "weights" else 1
    source = export(module, SOUND, tmp_path / "model.onnx")
    model = files.load(source)
    fp16.to_fp16(model, observe(model, SOUND))
    # onnxruntime computes fp16 in fp32 on the CPU, where nothing overflows. The reference runtime does not.
    (strictly,) = ReferenceEvaluator(ir.to_proto(model)).run(None, SOUND)
    np.testing.assert_allclose(strictly, module(torch.tensor(SOUND["sound"])).detach(), atol=2e-2)
    assert "float16" in convert_and_compare(source, SOUND, 48, 3)[1]["MatMul"]


@pytest.fixture(scope="module")
def conformer(tmp_path_factory):
    return export(Conformer(), SOUND, tmp_path_factory.mktemp("conformer") / "model.onnx").parent


@pytest.fixture
def source(conformer, tmp_path):
    return shutil.copytree(conformer, tmp_path, dirs_exist_ok=True) / "model.onnx"


def test_sizes_inputs_and_the_target_may_be_given(source, tmp_path):
    np.savez(tmp_path / "real.npz", sound=SOUND["sound"].astype(np.float64))
    flags = ["--hidden-size", 48, "--num-heads", 4, "--inputs", tmp_path / "real.npz"]
    assert "heads: 4" in cli("convert", "fp16", source, tmp_path / "small.onnx", *flags).out
    assert (tmp_path / "small.onnx").exists()


@pytest.mark.slow
def test_only_an_earlier_conversion_is_replaced(source, tmp_path):
    shutil.copy(source, tmp_path / "mine.onnx")
    (tmp_path / "other.onnx.data").write_text("mine")
    before = snapshot(tmp_path)
    for name in ("mine.onnx", "other.onnx"):
        output = cli("convert", "fp16", source, tmp_path / name)
        assert (output.status, "no earlier conversion" in output.err, snapshot(tmp_path)) == (2, True, before)
    assert [cli("convert", "fp16", source).status for _ in range(2)] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["disagrees", "does not load"])
def test_a_bad_result_is_an_error_and_leaves_no_file(source, monkeypatch, fault):
    def spoil(model, seen):
        node = next(node for node in model.graph if node.op_type == "Softmax")
        node.op_type = "LogSoftmax" if fault == "disagrees" else "Unknown"

    monkeypatch.setattr(fp16, "to_fp16", spoil)
    output = cli("convert", "fp16", source)
    assert (output.status, "nothing was written" in output.err) == (1, True)
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.onnx"], "is not a file"),
        (["wrong.npz"], "is not an ONNX model"),
        (["model.onnx", "./model.onnx"], "would overwrite"),
        (["model.onnx", "--inputs", "wrong.npz"], "holds other, but the model takes sound"),
        (["model.onnx", "--inputs", "model.onnx"], "not a readable .npz"),
        (["model.onnx", "--num-heads", 5], "48 is not one of 5"),
        (["linear.onnx"], "Give --hidden-size and --num-heads"),
    ],
)
def test_bad_input_is_refused(source, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    np.savez("wrong.npz", other=np.zeros(2))
    if "linear.onnx" in arguments:
        export(nn.Linear(48, 2), SOUND, "linear.onnx")
    before, output = snapshot("."), cli("convert", "fp16", *arguments)
    assert (output.status, message in output.err, snapshot(".") == before) == (2, True, True)
