"""Keeps each reply as soon as it arrives, so that no run asks for it again."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from trainers.storage import files
from trainers.utils.errors import InputError, RunError

_TABLES = """
CREATE TABLE IF NOT EXISTS replies (request_sha256 TEXT PRIMARY KEY, reply TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS outputs (sha256 TEXT PRIMARY KEY);
"""


class Reply(NamedTuple):
    # The server rejects a request that it finds wrong. It fails where it has an error of its own, or is too slow.
    status: Literal["answered", "truncated", "rejected", "failed"]
    content: str = ""  # the model's answer, or else the reason why there is none
    max_tokens: int = 0  # the limit that the answer had

    def is_final(self, max_tokens: int) -> bool:
        """Return whether asking again, with this limit, would only pay for the same reply."""
        return self.status == "answered" or (self.status == "truncated" and max_tokens <= self.max_tokens)


class Cache:
    """The replies by the hash of their request, and the hashes of the files that were written. Threads may share it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._lock = threading.Lock()
        database.executescript(_TABLES)

    def get(self, request: Mapping[str, Any]) -> Reply | None:
        row = self._execute("SELECT reply FROM replies WHERE request_sha256 = ?", _hash(request))
        return Reply(*json.loads(row[0])) if row else None

    def put(self, request: Mapping[str, Any], reply: Reply) -> None:
        self._execute("REPLACE INTO replies VALUES (?, ?)", _hash(request), json.dumps(reply))

    def add_output(self, path: Path) -> None:
        self._execute("REPLACE INTO outputs VALUES (?)", files.sha256_of(path))

    def has_output(self, path: Path) -> bool:
        """Return whether the file is, byte for byte, one that was written from this cache."""
        return self._execute("SELECT 1 FROM outputs WHERE sha256 = ?", files.sha256_of(path)) is not None

    def _execute(self, statement: str, *values: str) -> Any:
        with self._lock, self._database:
            return self._database.execute(statement, values).fetchone()


@contextmanager
def open_cache(path: Path, create: bool = True) -> Iterator[Cache]:
    """Open the cache for this process alone, since two at once would ask for the same texts."""
    place = path if create or path.exists() else ":memory:"
    with ExitStack() as stack:
        try:
            if place == path:
                stack.enter_context(files.sole_writer(path))
            cache = Cache(stack.enter_context(closing(sqlite3.connect(place, check_same_thread=False))))
        except (sqlite3.Error, PermissionError) as error:
            raise InputError(f"{path} cannot be opened as a cache ({error}). Give another --cache.") from None
        try:
            yield cache
        except sqlite3.Error as error:
            raise RunError(f"The cache {path} failed ({error}). Make room, or give another --cache.") from None


def _hash(request: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
