"""Which encoding a file has. The whole file is checked, so that no reader meets bytes that do not decode."""

import codecs
import re
from collections.abc import Sequence
from typing import IO

import chardet

from trainers.config.reading import FileOptions
from trainers.data.formats.files import first_bytes
from trainers.data.report import Report

_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark starts with UTF-16's
_RARE = ("mac-roman", "cp850", "cp866", "iso8859-2")  # these must lead to count
_CANDIDATES = (
    *(*_UNICODE, "ascii", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "cp874", "koi8-r", "koi8-u"),
    *(*(f"cp{page}" for page in range(1250, 1259)), *_RARE),
)
_LEAST_CONFIDENCE, _CLOSE = 0.05, 0.75  # the second is a rival's share of the best confidence
_CLOSE_TO_CYRILLIC = 0.2  # chardet takes the Italian è for a Russian word
_BEYOND_ASCII = re.compile(rb"[ -~]{0,24}(?:[\x80-\xff][0-~]?)+[ -~]{0,24}")  # with what stands round it
_FEWEST_BYTES = 5  # different ones beyond ASCII; a word that is repeated tells no more than it does once
_USUAL, _MOST_CHOICES = ("cp1252", "gb18030"), 4
_NOT_TEXT = "this is not text, xlsx or Parquet. Save the data as CSV, or give its --encoding."


def choose(file: IO[bytes], options: FileOptions, report: Report) -> str:
    # A byte-order mark wins, since --encoding can be meant for another file of the same run.
    marked = (name for name in _UNICODE if first_bytes(file, 4).startswith("\ufeff".encode(name)))
    detect = _certain if options.follows("certain encoding") else _likeliest
    encoding = next(marked, options.encoding) or detect(_sample(file), report)
    if line := _faulty_line(file, encoding):
        raise report.error(f"the bytes are not valid {encoding}. Fix the line, or give the file's --encoding.", line)
    report.format.append(encoding)
    return encoding


def with_encoding_of(options: FileOptions, report: Report) -> FileOptions:
    """Return the options for a file beside the one that was just read. Its few words are too little to guess from."""
    encoding = report.format[-1]
    return options if encoding.startswith(("utf", "ascii")) else options.with_defaults(encoding=encoding)


def _likeliest(sample: bytes, report: Report) -> str:
    guess = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, compat_names=False)
    if not (encoding := guess["encoding"]):
        raise report.error(_NOT_TEXT)
    if not encoding.startswith(("utf", "ascii")):
        report.note(f"The encoding was guessed as {encoding}; --encoding overrides")
    return encoding


def _certain(sample: bytes, report: Report) -> str:
    """Return chardet's choice. Refuse if it is unsure, or if a close rival reads the sample differently."""
    words = sample if b"\0" in sample else b"\n".join(_BEYOND_ASCII.findall(sample))
    ranking = chardet.detect_all(words, ignore_threshold=True, include_encodings=_CANDIDATES, compat_names=False)
    if not (best := ranking[0]["encoding"]):
        raise report.error(_NOT_TEXT)
    if best.startswith(("utf", "ascii")):
        return best
    usual = [name for name in _USUAL if "\ufffd" not in words.decode(name, "replace")]
    if _is_partly_utf8(sample, best):
        raise report.error(_doubt(words, ["utf-8", best, *usual]) + " For UTF-8, that shows the broken line.")
    scores = {name: each["confidence"] for each in ranking if (name := each["encoding"])}
    rivals = [name for name in scores if words.decode(name, "replace") != words.decode(best, "replace")]
    close = (_CLOSE_TO_CYRILLIC if best == "cp1251" else _CLOSE) * scores[best]
    is_sure = scores[best] >= _LEAST_CONFIDENCE and all(scores[name] <= close for name in rivals if name not in _RARE)
    best = next((name for name in _USUAL if name in scores and name not in rivals), best)  # it reads the same
    if not is_sure or (best not in _USUAL and len({byte for byte in words if byte > 127}) < _FEWEST_BYTES):
        raise report.error(_doubt(words, [best, *usual, *rivals]))
    return best


def _is_partly_utf8(sample: bytes, other: str) -> bool:
    """Return whether the sample looks like UTF-8 with broken bytes.

    chardet rules UTF-8 out at the first broken byte, and so never weighs that reading.
    """
    broken = len(sample) - len(sample.decode("utf-8", "ignore").encode())
    is_double_byte = len(sample.decode(other, "replace")) < len(sample)  # a third of those are valid by chance
    return broken < (0.4 if is_double_byte else 0.95) * len(re.findall(rb"[\x80-\xff]", sample))


def _doubt(words: bytes, encodings: Sequence[str]) -> str:
    names = list(dict.fromkeys(encodings))[:_MOST_CHOICES]
    shown = max(_BEYOND_ASCII.findall(words), key=lambda each: len({each.decode(name, "replace") for name in names}))
    choices = (f"--encoding {name} for {shown.decode(name, 'replace')[:60]!r}" for name in names)
    return f"the encoding is not certain. Give {', or '.join(choices)}, or another --encoding."


def _sample(file: IO[bytes]) -> bytes:
    """Return the bytes to guess from.

    chardet scores only its first 16 KB, so start where ASCII ends. It calls an empty sample UTF-8.
    """
    file.seek(0)
    blocks = iter(lambda: file.read(1024), b"")
    start = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")  # NUL: UTF-16 or binary
    return start + file.read(chardet.DEFAULT_MAX_BYTES)


def _faulty_line(file: IO[bytes], encoding: str) -> int:
    """Return the first line that does not decode, or 0."""
    line = 1
    file.seek(0)
    try:
        for text in codecs.iterdecode(iter(lambda: file.read(1 << 16), b""), encoding):
            line += text.count("\n")
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(encoding, "ignore").count("\n")
    except UnicodeError:  # UTF-16 or UTF-32 without its mark
        return line
    return 0
