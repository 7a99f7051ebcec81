"""`convert paddlejs`: its flags, and the files that it writes."""

import json

import numpy as np
import pytest

from tests.export.paddlejs.support import MODELS, assert_close, convert, paddle_flags, refusal, save_onnx
from tests.support import cli, snapshot

TWO_OUTPUTS = paddle_flags(MODELS / "protobuf" / "two_outputs.pdmodel")


def kinds(model):
    return [op["type"] for op in model["ops"]]


def adding(path, count):
    """A model whose weights are `count` floats, all different."""
    weights = np.arange(count, dtype=np.float32) + 2
    return save_onnx(path, ["y = Div(x, weights)"], (1, count), weights=weights), weights


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(1, [1]), (255, [255]), (256, [256]), (257, [256, 1]), (512, [256, 256]), (513, [256, 256, 1])],
)
def test_chunks_are_exact_at_every_boundary(tmp_path, count, sizes):
    source, weights = adding(tmp_path / "model.onnx", count)
    model = convert(tmp_path / "out", "--modelPath", source, "--sliceDataSize", 1)
    chunks = [np.fromfile(tmp_path / "out" / f"chunk_{number + 1}.dat", "<f4") for number in range(model["chunkNum"])]
    assert (list(map(len, chunks)), len(list((tmp_path / "out").iterdir()))) == (sizes, len(sizes) + 1)
    np.testing.assert_array_equal(np.concatenate(chunks), weights)


@pytest.mark.slow
def test_the_runtime_reads_a_last_chunk_of_one_float(paddlejs, tmp_path):
    source, weights = adding(tmp_path / "model.onnx", 257)
    convert(tmp_path, "--modelPath", source, "--sliceDataSize", 1)
    assert_close(paddlejs(tmp_path, weights), np.ones(257))


def test_a_second_conversion_leaves_no_chunk_of_the_first(tmp_path):
    source, _ = adding(tmp_path / "model.onnx", 513)
    convert(tmp_path, "--modelPath", source, "--sliceDataSize", 1)
    convert(tmp_path, "--modelPath", source)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chunk_1.dat", "model.json", "model.onnx"]


def test_only_the_files_of_an_earlier_conversion_are_replaced(tmp_path):
    source, _ = adding(tmp_path / "model.onnx", 513)
    model = convert(tmp_path, "--modelPath", source)
    (tmp_path / "chunk_2.dat").write_text("mine")
    convert(tmp_path, "--modelPath", source)
    command, before = ["convert", "paddlejs", "--modelPath", source, "--outputDir", tmp_path], snapshot(tmp_path)
    assert before["chunk_2.dat"] == b"mine"
    assert "chunk_2.dat of no earlier conversion" in cli(*command, "--sliceDataSize", 1).err
    assert snapshot(tmp_path) == before
    (tmp_path / "model.json").write_text(json.dumps(model, indent=4))
    assert "no Paddle.js model from this command" in cli(*command).err


def test_a_program_called_model_json_is_not_overwritten(tmp_path):
    for suffix in ("json", "pdiparams"):
        (tmp_path / f"model.{suffix}").write_bytes((MODELS / "pir" / f"lstm.{suffix}").read_bytes())
    before = snapshot(tmp_path)
    output = cli("convert", "paddlejs", *paddle_flags(tmp_path / "model.json"), "--outputDir", tmp_path)
    assert (output.status, "no Paddle.js model" in output.err, snapshot(tmp_path)) == (2, True, before)


def test_a_json_program_may_have_been_through_an_editor(tmp_path):
    program, edited = MODELS / "pir" / "two_outputs.json", tmp_path / "edited.json"
    edited.write_text("\n" + json.dumps(json.loads(program.read_bytes()), indent=2), "utf-8-sig", newline="\r\n")
    convert(tmp_path / "saved", *paddle_flags(program))
    convert(tmp_path / "edited", "--modelPath", edited, "--paramPath", program.with_suffix(".pdiparams"))
    assert snapshot(tmp_path / "edited") == snapshot(tmp_path / "saved")


def test_separate_weights_convert_as_combined_ones_do(tmp_path):
    convert(tmp_path / "combined", *TWO_OUTPUTS)
    convert(tmp_path / "separate", f"--inputDir={MODELS / 'protobuf' / 'separate'}")
    assert snapshot(tmp_path / "separate") == snapshot(tmp_path / "combined")


@pytest.mark.parametrize(
    ("value", "on"), [([], True), (["1"], True), (["True"], True), (["0"], False), (["False"], False)]
)
def test_the_switches_stand_alone_or_take_a_value(tmp_path, value, on):
    flags = ["--useGPUOpt", *value, "--logModelInfo", *value, "--outputDir", tmp_path]
    lines = cli("convert", "paddlejs", *flags, *TWO_OUTPUTS).out.splitlines()
    model = json.loads((tmp_path / "model.json").read_bytes())
    assert ("relu" not in kinds(model), model["gpuOpt"]) == (on, on)
    listed = [line.partition(":")[0] for line in lines if line.startswith(("operator ", "variable "))]
    every = [f"operator {kind}" for kind in kinds(model)] + [f"variable {each['name']}" for each in model["vars"]]
    assert listed == (every if on else [])


def test_a_free_batch_becomes_one_and_other_free_lengths_need_a_shape(tmp_path):
    source = save_onnx(tmp_path / "rows.onnx", ["y = Relu(x)"], ("batch", 4))
    assert convert(tmp_path / "rows", "--modelPath", source)["feedShape"] == {"fc": 1, "fh": 1, "fw": 4}

    flags = ["--modelPath", save_onnx(tmp_path / "images.onnx", ["y = Relu(x)"], ("batch", 3, "height", "width"))]
    assert "--input-shape" in refusal(tmp_path / "images", *flags)
    assert "does not fit" in refusal(tmp_path / "images", *flags, "--input-shape", 1, 4, 5, 6)
    assert convert(tmp_path / "images", *flags, "--input-shape=1,3,5,6")["feedShape"] == {"fc": 3, "fh": 5, "fw": 6}


def test_what_no_output_needs_is_dropped_and_constants_are_folded(tmp_path):
    lines = ["a = Erf(x); b = Mul(a, w2x4); c = Exp(w4); d = Add(c, c); y = Sub(x, d)"]
    model = convert(tmp_path, "--modelPath", save_onnx(tmp_path / "model.onnx", lines))
    assert kinds(model) == ["feed", "scale", "elementwise_sub", "fetch"]
    assert [each["shape"] for each in model["vars"] if each["persistable"]] == [[4]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give either --inputDir, or --modelPath"),
        ([*TWO_OUTPUTS, "--inputDir", MODELS], "Give either --inputDir, or --modelPath"),
        (TWO_OUTPUTS[:2], "Give --paramPath too"),
        (["--modelPath", MODELS / "absent"], "absent is not a file"),
        (["--inputDir", MODELS], "must hold one __model__"),
        ([*TWO_OUTPUTS, "--sliceDataSize", 0], "--sliceDataSize"),
        ([*TWO_OUTPUTS, "--useGPUOpt", "maybe"], "maybe"),
        ([*TWO_OUTPUTS, "--useGpuOpt"], "--useGPUOpt"),
    ],
)
def test_bad_flags_are_refused(tmp_path, flags, message):
    assert message in refusal(tmp_path / "out", *flags)
