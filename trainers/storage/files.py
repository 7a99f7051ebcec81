"""Writes files safely: under a temporary name that is renamed once it is complete, and by one process at a time."""

import glob
import hashlib
import itertools
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from trainers.utils.console import UNSAFE_CHARACTERS
from trainers.utils.errors import InputError

_UNSAFE = re.compile(f"[{UNSAFE_CHARACTERS}]")  # json leaves them raw


def to_json(value: Any, indent: int | None = None) -> str:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def json_file(value: Any) -> bytes:
    return (to_json(value, indent=2) + "\n").encode()


def json_lines(values: Iterable[Any]) -> bytes:
    return "".join(to_json(value) + "\n" for value in values).encode()


def replace_file(path: Path, content: bytes) -> None:
    with replacing_file(path) as partial:
        partial.write_bytes(content)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block succeeds."""
    partial = _new_partial(path)
    try:
        yield partial
        sync(partial)
        partial.replace(path)
    finally:
        discard(partial)
    sync(path.parent)


@contextmanager
def creating_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` if the block succeeds and `path` is still absent or empty."""
    partial = _new_partial(path)
    partial.mkdir(parents=True)
    try:
        yield partial
        for written in (*partial.rglob("*"), partial):
            sync(written)
        if path.exists():
            path.rmdir()
        partial.rename(path)
    finally:
        discard(partial)
    sync(path.parent)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def unused(path: Path) -> Path:
    """Return `path`, with a number added if that name is taken."""
    numbered = (path.with_name(f"{path.name}.{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def aside(path: Path, state: str) -> Path:
    """Return the path of a hidden sibling, `.NAME.STATE`."""
    return path.with_name(f".{path.name}.{state}")


def _new_partial(path: Path) -> Path:
    """Return a temporary name that no other writer of `path` has."""
    return aside(path, f"{secrets.token_hex(4)}.partial")


def discard_partials(path: Path) -> None:
    """Remove the temporary files that killed writers of `path` left behind. The caller must hold the lock."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        discard(partial)


def discard(path: Path) -> None:
    """Remove a temporary file or folder. A failure is ignored, since it only costs space."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink()


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def acquire_lock(lock_file: Path, refusal: str) -> AbstractContextManager[object]:
    """Take a lock, or raise an InputError with the message `refusal`. The lock ends with the process."""
    from filelock import FileLock, Timeout  # slow to import, and most commands take no lock

    try:
        return FileLock(lock_file, timeout=0).acquire()
    except Timeout:
        raise InputError(refusal) from None


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Lock a file or folder for the block, so that another process that tries to write it is refused."""
    target = path.resolve()
    lock_file = aside(target, "lock")
    with acquire_lock(lock_file, f"Another process is writing {path}. Wait for it, or give another name."):
        try:
            discard_partials(target)
            yield
        finally:
            discard(lock_file)


def check_utf8(path: Path) -> None:
    """Refuse a path that is not in UTF-8, since onnx, onnxruntime and tokenizers could not open it."""
    if str(path).encode(errors="replace") != os.fsencode(path):
        raise InputError(
            f"onnxruntime cannot open files in {path}, since that path is not in UTF-8. "
            "Rename the folder, or use another."
        )
