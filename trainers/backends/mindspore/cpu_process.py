"""A model's outputs from a second process on the CPU, since one that has taken an NPU cannot change its device."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from trainers.backends.protocol import Backend
from trainers.utils.arrays import Arrays
from trainers.utils.errors import RunError


@contextmanager
def outputs_on_cpu(open_backend: Callable[[], Backend], weights: Arrays) -> Iterator[Callable[[object], Any]]:
    """Open a backend in a child process, and yield a function that sends it the arguments of its `compute`."""
    # With a launcher's variables it would try to join the workers.
    alone = {name: value for name, value in os.environ.items() if not name.startswith(("MS_", "RANK_"))}
    alone["PYTHONPATH"] = os.pathsep.join(sys.path)
    child = subprocess.Popen([sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=alone)
    requests, answers = child.stdin, child.stdout
    assert requests and answers

    def ask(request: object) -> Any:
        try:
            _send(request, requests)
            return pickle.load(answers)
        except (BrokenPipeError, EOFError):
            raise RunError(
                f"The process that computes the export's reference on the CPU ended with status {child.wait()}. "
                "The weights are kept, and `python -m recipes export RUN` tries again."
            ) from None

    try:
        ask((open_backend, weights))
        yield ask
    finally:
        child.kill()
        with suppress(BrokenPipeError):
            child.communicate()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what MindSpore prints must stay out of the answers
    open_backend, weights = pickle.load(sys.stdin.buffer)
    backend = open_backend()
    backend.load_weights(weights)
    _send("ready", answers)
    with suppress(EOFError):
        while True:
            _send(backend.compute(*pickle.load(sys.stdin.buffer)), answers)


if __name__ == "__main__":
    _serve()
