"""Prediction encodes the next inputs while the model works."""

import threading
from pathlib import Path

import pytest

from tests.labelled import topic_rows
from tests.support import python
from trainers import InputError
from trainers.data.examples import TextExample
from trainers.inference import exported
from trainers.tasks.prediction import predict

pytestmark = pytest.mark.slow


@pytest.fixture
def model(run_of, monkeypatch):
    monkeypatch.setattr(exported, "_CHUNK", 300)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    return exported.ExportedModel.open(Path(run_of("text")))


def test_each_whole_chunk_before_a_bad_input_is_answered_in_order(model):
    examples, answered = [TextExample(row["text"] * (1 + at % 3)) for at, row in enumerate(topic_rows(200))], []

    def inputs():
        yield from examples
        raise InputError("a bad line")

    with pytest.raises(InputError, match="a bad line"):
        answered.extend(model.answered(inputs()))
    chunks = (model.task.encode(examples[start : start + 300]) for start in (0, 300))
    expected = [answer for chunk in chunks for answer in predict(model.task, chunk, model.session)]
    assert answered == list(zip(examples, expected, strict=True))


def test_a_caller_who_stops_early_leaves_no_thread(model):
    before, answers = threading.active_count(), model.answered([TextExample("a b c " * 9)] * 2000)
    next(answers)
    assert threading.active_count() > before
    answers.close()
    assert threading.active_count() == before


def test_one_allowed_thread_stays_one(model, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before, answers = threading.active_count(), model.answered([TextExample("a b c " * 9)] * 2000)
    next(answers)
    assert threading.active_count() == before


def test_a_program_may_predict_as_it_exits(run_of, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    code = f"import atexit, trainers; model = trainers.Predictor.load({str(run_of('text'))!r}); "
    code += "atexit.register(lambda: print(len(model.predict(['a b c'] * 999))))"
    assert python("-c", code).stdout.strip() == "999"
