"""Addresses in object storage, written `obs://BUCKET/KEY` or `s3://BUCKET/KEY`, and local paths."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainers.utils.errors import InputError

_SCHEMES = ("obs://", "s3://")
_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")


def is_remote(place: object) -> bool:
    return isinstance(place, str) and place.startswith(_SCHEMES)


def paths_of(source: object) -> list[str]:
    """Return the paths or addresses that a data setting names, or an empty list for records in memory."""
    items: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    return list(map(os.fsdecode, items)) if all(isinstance(item, str | os.PathLike) for item in items) else []


@dataclass(frozen=True)
class Address:
    """The address of an object, or of a folder of objects."""

    bucket: str
    key: str

    @classmethod
    def parse(cls, text: str, what: str = "An address") -> "Address":
        bucket, _, key = text.partition("://")[2].partition("/")
        key = key.rstrip("/")
        if not is_remote(text) or not _BUCKET.fullmatch(bucket) or (key and {"", ".", ".."} & set(key.split("/"))):
            raise InputError(
                f"{what} must look like obs://bucket/folder, with a bucket's name in lower case and no empty or "
                f"dotted step, not {text!r}."
            )
        return cls(bucket, key)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def prefix(self) -> str:
        """Return the text that the keys in this folder start with."""
        return f"{self.key}/" if self.key else ""

    def __truediv__(self, name: str) -> "Address":
        return Address(self.bucket, self.prefix + name)

    def __str__(self) -> str:
        return f"obs://{self.bucket}/{self.key}"


def absolute(path: str | Path) -> str:
    if is_remote(path):
        return str(Address.parse(str(path)))
    # Links are kept: a file's own name says more than its target's.
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100
