"""One writer at a time. The locks are the system's, so they end with the process."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from trainers.storage import files
from trainers.utils.errors import InputError


def acquire(lock_file: Path, refusal: str) -> AbstractContextManager[object]:
    try:
        return FileLock(lock_file, timeout=0).acquire()
    except Timeout:
        raise InputError(refusal) from None


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Within the block, another job that would write this file or folder is refused."""
    target = path.resolve()
    lock_file = files.aside(target, "lock")
    with acquire(lock_file, f"Another process is writing {path}. Wait for it, or give another name."):
        try:
            files.discard_partials(target)
            yield
        finally:
            files.discard(lock_file)
