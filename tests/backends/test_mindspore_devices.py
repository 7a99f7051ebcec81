"""What is asked of MindSpore in a job that starts one process for each Ascend NPU. Its answers are imitated."""

import os
import re
from unittest import mock

import pytest
from mindspore import ops

from tests.support import ROOT
from trainers.backends.mindspore import devices
from trainers.utils.errors import InputError

PLATFORM = {"RANK_ID": "9", "RANK_SIZE": "16", "ASCEND_DEVICE_ID": "1", "RANK_TABLE_FILE": "ranks.json"}


@pytest.fixture
def framework(monkeypatch):
    framework = mock.Mock(**{"get_rank.return_value": 9, "get_group_size.return_value": 16})
    monkeypatch.setattr(devices.ms, "set_device", framework.set_device)
    monkeypatch.setattr(devices, "communication", framework)
    monkeypatch.setattr(devices, "_absorb_numpy_complaint", lambda: None)
    for name in ("_select_device", "_join_workers"):  # each acts once in a process
        monkeypatch.setattr(devices, name, getattr(devices, name).__wrapped__)
    return framework


def start(variables):
    with mock.patch.dict(os.environ, variables, clear=True):
        return devices.start("ascend", small_operators=False)


def test_a_process_takes_its_own_npu_and_then_joins_the_others(framework):
    workers = start(PLATFORM)
    assert framework.mock_calls[:2] == [mock.call.set_device("Ascend", 1), mock.call.init("hccl")]
    assert (workers.rank, workers.count) == (9, 16)


def test_a_single_npu_joins_nothing(framework):
    assert start({"RANK_ID": "0", "RANK_SIZE": "1", "DEVICE_ID": "3"}).count == 1
    assert framework.mock_calls == [mock.call.set_device("Ascend", 3)]


def test_the_first_910_is_told_to_round_only_matrix_products(framework, monkeypatch):
    monkeypatch.setattr(devices, "is_first_910", lambda device: True)
    monkeypatch.setattr(devices.ms.device_context.ascend.op_precision, "precision_mode", framework.precision_mode)
    start({})
    assert framework.mock_calls == [mock.call.set_device("Ascend"), mock.call.precision_mode("allow_fp32_to_fp16")]


def test_the_workers_of_msrun_do_not_all_take_an_inherited_npu(framework):
    start({"MS_ROLE": "MS_WORKER", "ASCEND_DEVICE_ID": "0"})
    assert framework.mock_calls[:2] == [mock.call.set_device("Ascend"), mock.call.init("hccl")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"ASCEND_DEVICE_ID": "0,1"}, "number of one NPU"), ({"RANK_TABLE_FILE": ""}, "no RANK_TABLE_FILE")],
)
def test_variables_that_cannot_work_are_named(framework, changes, message):
    with pytest.raises(InputError, match=message):
        start(PLATFORM | changes)
    framework.init.assert_not_called()


def test_no_operator_is_used_that_mindspore_has_marked_for_removal():
    files = [*(ROOT / "trainers" / "backends" / "mindspore").rglob("*.py"), ROOT / "optim" / "mindspore_adapter.py"]
    used = {name for file in files for name in re.findall(r"\bops\.(\w+)", file.read_text("utf-8"))}
    mark = "deprecated and will be removed"
    assert {name for name in used if mark in (getattr(ops, name).__doc__ or "")} == set()
