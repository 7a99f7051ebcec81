import pytest
import torch

from trainers.backends import choice
from trainers.backends.choice import Placement, open_backend, place
from trainers.config import RunConfig
from trainers.errors import InputError
from trainers.models.architectures import Dense, Tagger

DENSE = Dense([0.0], [1.0], [], 2)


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
    assert place(RunConfig.of(settings), DENSE) == expected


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
        place(RunConfig.of(settings), DENSE)


def test_encoders_run_on_torch():
    tagger = Tagger(None, 1, crf=True, dropout=0.1)
    assert place(RunConfig(), tagger).backend == "torch"
    with pytest.raises(InputError, match="a pretrained encoder needs torch"):
        place(RunConfig(backend="mindspore"), tagger)


def test_without_mindspore_auto_is_torch_and_asking_for_it_names_the_extra(monkeypatch):
    monkeypatch.setattr(choice, "find_spec", lambda name: None)
    assert place(RunConfig(), DENSE).backend == "torch"
    with pytest.raises(InputError, match=r"pip install .*\[mindspore\]"):
        place(RunConfig(backend="mindspore"), DENSE)


def test_a_missing_card_is_an_error():
    with pytest.raises(InputError, match="was asked for"):
        open_backend(Placement("torch", "cuda", (torch.cuda.device_count(),)), DENSE)


def test_a_missing_ascend_is_an_error(monkeypatch):
    monkeypatch.setattr("mindspore.device_context.ascend.is_available", lambda: False)
    with pytest.raises(InputError, match="no Ascend card"):
        open_backend(Placement("mindspore", "ascend"), DENSE)
