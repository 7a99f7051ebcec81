"""What tells a resume that the user's examples are the same."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from typing import Any


def fingerprint(examples: Sequence[Any]) -> str:
    """Return a hash of a list's contents, or of a dataset's length, since a dataset may augment as it is read."""
    digest = hashlib.sha256(str(len(examples)).encode())
    for part in _parts(examples, {}) if isinstance(examples, list | tuple) else ():
        digest.update(part + b"\0")
    return digest.hexdigest()


def _parts(value: Any, known: dict[int, tuple[Any, bytes]], depth: int = 2) -> Iterator[bytes]:
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        yield from (part for each in value for part in _parts(each, known, depth))
    elif isinstance(value, str | bytes | int | float | Enum):
        yield ascii(value).encode()
    elif hasattr(type(value), "tolist"):
        yield ascii(value.tolist()).encode()
    elif depth:  # an example and its entities, but not all that they may lead to
        for held in (getattr(value, name, None) for name in _arguments(value.__class__)):
            if id(held) not in known:  # the examples may share a whole vocabulary
                known[id(held)] = held, hashlib.sha256(b"\0".join(_parts(held, known, depth - 1))).digest()
            yield known[id(held)][1]


@cache
def _arguments(kind: type) -> list[str]:
    """Return the names of the class's arguments. An object's other attributes may change as it is used."""
    try:
        return list(inspect.signature(kind).parameters)
    except ValueError:
        return []
