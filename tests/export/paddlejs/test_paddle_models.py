"""Models that Paddle saved, in the real runtime, against the outputs that Paddle computed. See write_models.py."""

import json

import numpy as np
import pytest

from tests.export.paddlejs.support import (
    FUSED_OR_NOT,
    MODELS,
    assert_close,
    assert_outputs_close,
    convert,
    paddle_flags,
    weights_of,
)
from trainers.export.paddlejs.readers import paddle_pir, paddle_rules
from trainers.export.paddlejs.readers.paddle_file import read_paddle
from trainers.export.paddlejs.readers.program import live_steps

NETWORKS = ["pir/lstm.json", "protobuf/two_outputs.pdmodel", "protobuf/in_place.pdmodel", "protobuf/ssd.pdmodel"]
OPERATORS = [
    f"protobuf/{name}.pdmodel"
    for name in ("activations", "arithmetic", "layout", "images", "paddle_1", "unlimited_nms")
]
# Paddle 2.6 and 3.3 saved these alike. Where both convert to the same files, one run in the browser serves.
TWINS = ["lstm", "two_outputs", "ssd", "activations", "arithmetic", "layout", "images"]


def check_in_browser(paddlejs, folder, program, *flags):
    expected = dict(np.load(program.with_suffix(".npz")))
    convert(folder, *paddle_flags(program), *flags)
    (answer,) = paddlejs(folder, expected.pop("x"))
    if len(expected) == 1:
        assert_close(answer, *expected.values())
    else:
        assert_outputs_close(answer, expected)


@pytest.mark.slow
@pytest.mark.parametrize("fusion", FUSED_OR_NOT)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_answers_as_paddle_does(paddlejs, tmp_path, name, fusion):
    check_in_browser(paddlejs, tmp_path, MODELS / name, fusion)


def test_the_in_place_model_really_overwrites_names():
    program = MODELS / "protobuf" / "in_place.pdmodel"
    steps = read_paddle(program, weights_of(program)).steps
    assert [step.kind for step in steps if step.inputs.get("X") == step.outputs] == ["relu", "scale"]


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATORS)
def test_operators_answer_as_paddles_do(paddlejs, tmp_path, name):
    check_in_browser(paddlejs, tmp_path, MODELS / name)


@pytest.mark.parametrize("name", TWINS)
def test_both_formats_of_a_model_convert_alike(tmp_path, name):
    converted = []
    for program in (MODELS / "protobuf" / f"{name}.pdmodel", MODELS / "pir" / f"{name}.json"):
        folder = tmp_path / program.parent.name
        model = convert(folder, *paddle_flags(program))
        shapes = [output["shape"] for output in model.pop("multiOutputs")]  # their names are the formats' own
        rounded = json.loads(json.dumps(model), parse_float=np.float32)
        converted.append((rounded, shapes, (folder / "chunk_1.dat").read_bytes()))
    assert converted[0] == converted[1]
    older, newer = (np.load(MODELS / kind / f"{name}.npz") for kind in ("protobuf", "pir"))
    for output in older:
        np.testing.assert_allclose(newer[output], older[output], 1e-5, 1e-5, err_msg=output)


def test_these_models_hold_every_operator_that_is_accepted():
    kinds = {"protobuf": set(), "pir": set()}
    twins = [each for name in TWINS for each in (f"protobuf/{name}.pdmodel", f"pir/{name}.json")]
    for path in (MODELS / name for name in (*NETWORKS, *OPERATORS, *twins)):
        steps, _ = live_steps(read_paddle(path, weights_of(path)))
        kinds[path.parent.name] |= {step.kind for step, _ in steps}
    assert kinds == {"protobuf": set(paddle_rules.RULES), "pir": set(paddle_pir.RESPELT)}
