"""A path to bytes that can be read more than once, and those bytes to numbered lines."""

import gzip
import io
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from trainers.data import limits
from trainers.data.report import Report
from trainers.utils.errors import RunError

HEAD_CHARACTERS = 1 << 18
_PIECE_CHARACTERS = 1 << 20
TOO_LONG = f"a record is over the limit of {limits.RECORD_CHARACTERS:,} characters. Split it into shorter ones."


@contextmanager
def open_bytes(path: str, report: Report) -> Iterator[IO[bytes]]:
    """Open a file and unpack it. Pipes and gzip go through a temporary file, which keeps the memory flat."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        except FileNotFoundError:
            raise report.error("there is no such file. Check the path.") from None
        except (OSError, ValueError, RuntimeError) as error:
            raise report.error(f"the file cannot be opened ({error}).") from None
        try:
            if path == "-" or not file.seekable():
                file = _copy(file, stack.enter_context(tempfile.TemporaryFile()), limits.FILE_BYTES)
            if size(file) > limits.FILE_BYTES:
                raise report.error(f"the file is over the limit of {limits.FILE_BYTES // limits.MIB:,} MiB. Split it.")
            if first_bytes(file, 2) == b"\x1f\x8b":
                packed = size(file)
                unpacked = stack.enter_context(tempfile.TemporaryFile())
                file = _copy(gzip.GzipFile(fileobj=file, mode="rb"), unpacked, limits.unpacked_bytes(packed))
                check_unpacked(packed, size(file), report)
                report.format.append("gzipped")
        except (OSError, EOFError, zlib.error) as error:
            raise report.error(f"the file cannot be read to its end ({error}). Copy or pack it again.") from None
        yield file


def check_unpacked(packed: int, unpacked: int, report: Report) -> None:
    most = limits.unpacked_bytes(packed)
    if unpacked > most:
        raise report.error(
            f"the file unpacks to more than {most // limits.MIB:,} MiB, the limit for one of {packed:,} bytes. "
            "Split it, or give it as plain CSV or JSON Lines."
        )


def size(file: IO[bytes]) -> int:
    end = file.seek(0, io.SEEK_END)
    file.seek(0)
    return end


def first_bytes(file: IO[bytes], count: int) -> bytes:
    file.seek(0)
    start = file.read(count)
    file.seek(0)
    return start


def _copy(source: IO[bytes] | gzip.GzipFile, target: IO[bytes], most: int) -> IO[bytes]:
    """Copy until just past `most` bytes, so that the caller can refuse. shutil.copyfileobj has no bound."""
    while target.tell() <= most and (block := source.read(limits.MIB)):
        try:
            target.write(block)
            target.flush()
        except OSError as error:
            with suppress(OSError):  # closing tries to write once more
                target.close()
            raise RunError(
                f"Could not write a temporary copy of the input in {tempfile.gettempdir()}: {error.strerror}. "
                "Make room, or set TMPDIR to another folder."
            ) from None
    return target


class TextFile:
    """Decoded text. Each pass starts from the top, and ends the pass before it."""

    def __init__(self, file: IO[bytes], encoding: str, report: Report) -> None:
        self.report = report
        self._text = io.TextIOWrapper(file, encoding, newline="")
        self.head = self.rewound().read(HEAD_CHARACTERS)

    def rewound(self) -> IO[str]:
        self._text.seek(0)
        if self._text.read(1) != "\ufeff":
            self._text.seek(0)
        return self._text

    def whole(self) -> str:
        text = self.rewound().read(limits.RECORD_CHARACTERS + 1)
        if len(text) > limits.RECORD_CHARACTERS:
            raise self.report.error(TOO_LONG)
        return text

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line's number, and the line with its ending."""
        text = self.rewound()
        for number, line in enumerate(iter(lambda: text.readline(limits.RECORD_CHARACTERS + 1), ""), 1):
            if len(line) > limits.RECORD_CHARACTERS:
                raise self.report.error(TOO_LONG, number)
            yield number, line

    @contextmanager
    def pieces(self, first_line: int) -> Iterator[Iterator[str]]:
        """Read many whole lines at a time. A pass over the file that has already begun can continue afterwards."""

        def read() -> Iterator[str]:
            text = self.rewound()
            for _ in range(first_line - 1):
                text.readline()
            while piece := text.read(_PIECE_CHARACTERS):
                yield piece + text.readline(limits.RECORD_CHARACTERS)

        place = self._text.tell()
        try:
            yield read()
        finally:
            self._text.seek(place)

    def head_lines(self) -> list[str]:
        """Return the whole lines at the top, to recognise a layout from."""
        lines = list(io.StringIO(self.head, newline=""))
        if len(self.head) < HEAD_CHARACTERS:
            return lines
        return lines[:-1] or [next(self.lines())[1]]
