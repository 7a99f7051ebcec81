"""Large files as chunks that any static host takes, each with the size and the hash that a page checks."""

import gzip
import hashlib
from pathlib import Path
from typing import Any

CHUNK_BYTES = 4_000_000


def write_chunks(folder: Path, name: str, content: bytes, *, compress: bool = False) -> dict[str, Any]:
    """Returns what the page needs to put `content` together again. `compress` helps with hosts that do not."""
    stored = memoryview(gzip.compress(content, compresslevel=4, mtime=0) if compress else content)
    (folder / "chunks").mkdir(exist_ok=True)
    chunks = []
    for number, start in enumerate(range(0, len(stored), CHUNK_BYTES), 1):
        chunk = stored[start : start + CHUNK_BYTES]
        digest = hashlib.sha256(chunk).hexdigest()
        file = f"chunks/{name}-{number}.{digest[:12]}.bin"  # a new model gets new names, so no cache serves the old one
        (folder / file).write_bytes(chunk)
        chunks.append({"file": file, "bytes": len(chunk), "sha256": digest})
    return {"gzip": compress, "chunks": chunks}
