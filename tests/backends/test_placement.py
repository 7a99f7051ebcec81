import pytest
import torch
from transformers import AlbertConfig, BertConfig

from tests.support import ROOT
from trainers.backends import placement
from trainers.backends.placement import Placement, open_backend, place, reference_framework
from trainers.config.data import EncoderConfig
from trainers.config.run import RunConfig
from trainers.models.architecture import Architecture
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.tabm import TabM
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained.post_norm import describe
from trainers.utils.errors import InputError

BERT = describe(BertConfig().to_dict())
ALBERT = HuggingFaceEncoder(config=AlbertConfig().to_dict(), hidden_size=4096, positions=512, segments=2)
DENSE = Architecture(MLP([0.0], [1.0], []), [SoftmaxHead(2)])
TAGGER, SPANS = (
    Architecture(BERT, [TaggingHead(1, crf=True, dropout=0.1)]),
    Architecture(BERT, [GlobalPointerHead(1, 8, dropout=0.1)]),
)


def placed(config, architecture):
    return place(config.device_settings(), architecture)


def uninstall(monkeypatch, framework):
    monkeypatch.setattr(placement, "find_spec", lambda name: None if name == framework else name)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, Placement("mindspore", "auto")),
        ({"device": "cpu"}, Placement("mindspore", "cpu")),
        ({"device": "cuda"}, Placement("torch", "cuda")),
        ({"device": "ascend"}, Placement("mindspore", "ascend")),
        ({"gpu_ids": -1}, Placement("torch", "cpu")),
        ({"gpu_ids": -1, "backend": "mindspore"}, Placement("mindspore", "cpu")),
        ({"gpu_ids": "1, 0"}, Placement("torch", "cuda", (1, 0))),
    ],
)
def test_the_settings_imply_a_backend(settings, expected):
    assert placed(RunConfig.of(settings), DENSE) == expected


@pytest.mark.mindspore
def test_the_ensemble_takes_torch_unless_there_is_an_npu_or_no_torch(monkeypatch):
    ensemble = Architecture(TabM([], [], [], [], 8, [[3, 0]]), [SoftmaxHead(2)])
    assert placed(RunConfig(), ensemble).backend == "torch"
    monkeypatch.setattr(placement, "devices_present", lambda device: 8)
    assert [placed(RunConfig(device=device), ensemble).backend for device in ("auto", "cpu")] == ["mindspore", "torch"]
    uninstall(monkeypatch, "torch")
    assert placed(RunConfig(device="cpu"), ensemble).backend == "mindspore"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "mindspore", "device": "cuda"}, "--device cuda needs torch"),
        ({"backend": "torch", "device": "ascend"}, "--device ascend means MindSpore"),
        ({"gpu_ids": "0", "device": "cpu"}, "means --device cuda"),
        ({"gpu_ids": "0,0"}, "twice"),
        ({"gpu_ids": "-1,0"}, "must be -1"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        placed(RunConfig.of(settings), DENSE)


def test_encoders_run_on_torch_unless_mindspore_is_asked_for():
    assert placed(RunConfig(), TAGGER).backend == "torch"
    assert placed(RunConfig(backend="mindspore"), TAGGER).backend == "mindspore"
    assert placed(RunConfig(device="ascend"), TAGGER) == Placement("mindspore", "ascend")


@pytest.mark.parametrize(
    ("name", "settings", "model"),
    [
        ("--head global-pointer", {}, SPANS),
        (
            "--model that is not built in",
            {},
            Architecture(ALBERT, [TaggingHead(1, crf=True, dropout=0.1)]),
        ),
        ("--gradient-checkpointing", {"gradient_checkpointing": True}, TAGGER),
        ("--kernels onednn", {"kernels": "onednn"}, TAGGER),
    ],
)
def test_what_mindspore_lacks_is_refused_by_name_and_listed_in_the_docs(name, settings, model):
    assert placed(EncoderConfig.of(settings), model).backend == "torch"
    with pytest.raises(InputError, match=f"{name}.* needs torch"):
        placed(EncoderConfig.of({**settings, "backend": "mindspore"}), model)
    page = (ROOT / "docs" / "modelarts.md").read_text(encoding="utf-8").replace("`", "")
    assert any(line.startswith("|") and name in line for line in page.splitlines())


def test_without_mindspore_auto_is_torch_and_asking_for_it_names_the_extra(monkeypatch):
    uninstall(monkeypatch, "mindspore")
    assert placed(RunConfig(), DENSE).backend == reference_framework(DENSE, "mindspore") == "torch"
    with pytest.raises(InputError, match=r"pip install .*\[mindspore\]"):
        placed(RunConfig(backend="mindspore"), DENSE)


def test_without_torch_mindspore_is_offered_where_it_can_run_the_model(monkeypatch):
    assert [reference_framework(TAGGER), reference_framework(TAGGER, "mindspore")] == ["torch", "mindspore"]
    uninstall(monkeypatch, "torch")
    assert reference_framework(TAGGER) == "mindspore"
    with pytest.raises(InputError, match="or give --backend mindspore"):
        placed(RunConfig(), TAGGER)
    with pytest.raises(InputError, match=r"--head global-pointer needs torch.*Install it\.$"):
        placed(RunConfig(), SPANS)
    with pytest.raises(InputError, match="on torch"):
        reference_framework(SPANS)


def test_a_missing_device_is_an_error():
    with pytest.raises(InputError, match="was asked for"):
        open_backend(Placement("torch", "cuda", (torch.cuda.device_count(),)), DENSE)


@pytest.mark.mindspore
def test_a_missing_ascend_is_an_error(monkeypatch):
    monkeypatch.setattr("mindspore.device_context.ascend.is_available", lambda: False)
    with pytest.raises(InputError, match="no Ascend NPU"):
        open_backend(Placement("mindspore", "ascend"), DENSE)
