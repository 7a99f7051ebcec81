"""Writing that a crash cannot tear: write aside, sync, and rename into place."""

import contextlib
import glob
import hashlib
import itertools
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from trainers.utils.console import UNSAFE_CHARACTERS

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


@contextlib.contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yields where to write a file, which takes the place of `path` if the block ends well."""
    partial = _new_partial(path)
    try:
        yield partial
        sync(partial)
        partial.replace(path)
    finally:
        discard(partial)
    sync(path.parent)


@contextlib.contextmanager
def creating_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder, which becomes `path` if the block ends well and `path` is still absent or empty."""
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
    """`path`, with a number after it if that name is taken."""
    numbered = (path.with_name(f"{path.name}.{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def aside(path: Path, state: str) -> Path:
    return path.with_name(f".{path.name}.{state}")


def _new_partial(path: Path) -> Path:
    """A name that no other writer of `path` has."""
    return aside(path, f"{secrets.token_hex(4)}.partial")


def discard_partials(path: Path) -> None:
    """What killed writers of `path` left. The caller's lock must keep living ones out."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        discard(partial)


def discard(path: Path) -> None:
    """For what was being written aside. If it stays, it costs only space."""
    with contextlib.suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink()


def sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
