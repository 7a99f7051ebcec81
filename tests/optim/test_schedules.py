import pytest
import torch
from transformers import get_scheduler

from optim.settings import Schedule


@pytest.mark.parametrize("warmup", [0.0, 0.1, 0.5])
@pytest.mark.parametrize("total", [1, 7, 40])
@pytest.mark.parametrize("name", ["constant", "linear", "cosine"])
def test_schedules_equal_those_of_transformers(name, total, warmup):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    theirs = get_scheduler(name.replace("constant", "constant_with_warmup"), optimizer, int(warmup * total), total)
    for done in range(total):
        assert Schedule(name, total, warmup).factor(done) == pytest.approx(theirs.get_last_lr()[0], abs=1e-12)
        optimizer.step()
        theirs.step()
