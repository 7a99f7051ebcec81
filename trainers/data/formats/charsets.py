"""Which encoding a file has. The whole file is checked, so that no reader meets bytes that do not decode.

chardet ranks the encodings. The rest of this module only decides whether its answer is certain enough to use.
"""

import codecs
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import chardet

from trainers.config.reading import FileOptions
from trainers.data.formats.files import first_bytes, size
from trainers.data.report import Report
from trainers.utils.sampling import evenly

_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark starts with UTF-16's
_WESTERN = "cp1252"
_USUAL = (_WESTERN, "gb18030")
_EAST_ASIAN = ("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949")
_LATIN = (_WESTERN, "cp1250", "cp1254", "cp1257", "cp1258")
_OTHER_SCRIPTS = ("cp874", "cp1251", "cp1253", "cp1255", "cp1256")
_RARE = ("mac-roman", "cp850", "cp866", "koi8-r", "koi8-u", "iso8859-2", "iso8859-15")
_CANDIDATES = ("ascii", *_UNICODE, *_EAST_ASIAN, *_LATIN, *_OTHER_SCRIPTS, *_RARE)

_ASCII = bytes(range(128))
_IN_CHARACTER = bytes(range(0x30, 256))  # no character of any candidate goes on past another byte
_ICELANDIC = re.compile("[ðþýÐÞÝ]".encode(_WESTERN))  # far more often Turkish or Baltic letters
_NO_CHANCE = re.compile("[a-z][À-ž’]|[À-ž’][a-z]|[\\u4e00-\\u9fff]{3}")  # a Latin or a Chinese word
_BLOCK_BYTES, _BLOCKS = 8192, 64
_SCORED_BYTES = 16_000  # chardet scores no more
_PART_LINES, _PARTS = 10, 12
_MOST_CHOICES = 5
_NOT_TEXT = "this is not text, xlsx or Parquet. Save the data as CSV, or give its --encoding."


def choose(file: IO[bytes], options: FileOptions, report: Report) -> str:
    # A byte-order mark wins, since --encoding can be meant for another file of the same run.
    marked = (name for name in _UNICODE if first_bytes(file, 4).startswith("\ufeff".encode(name)))
    detect = _certain if options.follows("certain encoding") else _likeliest
    encoding = next(marked, options.encoding) or detect(file, report)
    if line := _faulty_line(file, encoding):
        raise report.error(
            f"the bytes are not valid {encoding}. Fix the line, or give the file's --encoding. "
            "If files were joined, save each as UTF-8 first.",
            line,
        )
    report.format.append(encoding)
    return encoding


def _likeliest(file: IO[bytes], report: Report) -> str:
    guess = chardet.detect(_start(file), encoding_era=chardet.EncodingEra.MODERN_WEB, compat_names=False)
    if not guess["encoding"]:
        raise report.error(_NOT_TEXT)
    return guess["encoding"]


def _certain(file: IO[bytes], report: Report) -> str:
    """The encoding that clearly leads, for the file as a whole, and that no part of it contradicts."""
    if not (first := next(iter(_scores(_start(file))), None)):
        raise report.error(_NOT_TEXT)
    if first.startswith(("utf", "ascii")):
        return first
    lines = _sample(file)
    whole = b"\n".join(lines)
    spread = evenly(lines, len(lines) * _SCORED_BYTES // (len(whole) + 1) + 1)
    if not (scores := _scores(_focused(b"\n".join(spread)), whole)):
        raise report.error(_NOT_TEXT)
    best = next(iter(scores))
    if _WESTERN in scores and _agree(whole, best, _WESTERN):
        best = _WESTERN
    if _holds_utf8(lines, best):
        return "utf-8"  # for the check of the whole file to name the first line that is not
    rivals = [*_rivals_in_parts(lines, best), *_rivals(scores, best, whole)]
    usual = [name for name in _USUAL if name in scores]
    if best not in _USUAL and len(_beyond_ascii(whole)) < 6:  # chardet is sure that a lone è is a Russian word
        rivals += [*usual, _WESTERN]
    if all(_agree(whole, name, best) for name in dict.fromkeys(rivals)):
        return best
    choices: dict[str, str] = {}
    for name in sorted([best, *usual, *rivals], key=_RARE.__contains__):
        choices.setdefault(whole.decode(name, "replace"), name)
    raise report.error(_doubt(lines, [*choices.values()][:_MOST_CHOICES]))


def _scores(sample: bytes, whole: bytes = b"") -> dict[str, float]:
    """chardet's confidence in each encoding, the highest first. Empty for what is no text."""
    ranked = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CANDIDATES, compat_names=False)
    scores = {name: each["confidence"] for each in ranked if (name := each["encoding"])}
    if re.search(rb"[\x80-\x9f]", whole or sample):  # ISO 8859 has control codes there, which are in no text
        return {name: score for name, score in scores.items() if not name.startswith("iso8859")}
    return scores


def _rivals(scores: dict[str, float], best: str, sample: bytes) -> list[str]:
    """Those that come close. Western text is mostly ASCII, which all share, so its lead is small even when right."""
    top = max(scores.values())
    if best == _WESTERN and not _ICELANDIC.search(sample):
        return [name for name, score in scores.items() if score >= top * (0.999 if name in _RARE else 0.9)]
    return [name for name, score in scores.items() if score >= top * 0.7 - 0.01]


def _rivals_in_parts(lines: Sequence[bytes], best: str) -> Iterator[str]:
    """Encodings that fit some lines far better, as where files were joined. A short file is at one end."""
    ends = [part for count in (1, 3, _PART_LINES) for part in (lines[:count], lines[-count:])]
    middle = [lines[start : start + _PART_LINES] for start in evenly(range(0, len(lines), _PART_LINES), _PARTS)]
    for part in dict.fromkeys(map(b"\n".join, ends + middle)):
        scores = _scores(_focused(part))
        name = next(iter(scores), best)
        # A few Chinese characters can pass for Korean, and one word for another language.
        fewest = 1 if name == _WESTERN else 12 if best in _EAST_ASIAN and name not in _LATIN else 4
        is_better = scores.get(name, 0) > 1.3 * scores.get(best, 0) + 0.03
        if is_better and len(_beyond_ascii(part)) >= fewest and not _agree(part, name, best):
            yield name


def _holds_utf8(lines: Sequence[bytes], best: str) -> bool:
    """Whether more is valid UTF-8 than chance explains. chardet rules UTF-8 out at the first faulty byte."""
    whole = b"\n".join(lines)
    if len(_beyond_ascii(whole.decode("utf-8", "ignore").encode())) >= 0.65 * len(_beyond_ascii(whole)):
        return True
    for line in lines:
        if (text := line.decode("utf-8", "ignore")).encode() == line:
            # A few East Asian characters are often valid by chance, and so is a letter before a sign, as in "ß…".
            by_chance = best in _EAST_ASIAN or re.search("[\u0180-\u07ff]", text)
            if not by_chance or _NO_CHANCE.search(text) or len(_beyond_ascii(line)) >= 18:
                return True
    return False


def _doubt(lines: Sequence[bytes], choices: Sequence[str]) -> str:
    line = max(lines, key=lambda line: len({line.decode(name, "replace") for name in choices}))
    texts = [line.decode(name, "replace") for name in choices]
    same = next((index for index, found in enumerate(zip(*texts, strict=False)) if len(set(found)) > 1), 0)
    start = max(0, same - 20)
    shown = [f"--encoding {name} for {text[start : start + 50]!r}" for name, text in zip(choices, texts, strict=True)]
    return (
        f"the encoding is not certain. Give {', or '.join(shown)}, or another --encoding. "
        "If files were joined, save each as UTF-8 first."
    )


def _agree(content: bytes, encoding: str, other: str) -> bool:
    return content.decode(encoding, "replace") == content.decode(other, "replace")


def _focused(sample: bytes) -> bytes:
    """The ASCII round an accent tells its language. But English beside Chinese labels would outweigh them."""
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if 2 * sum(len(run) == 1 for run in runs) >= len(runs):
        return sample
    return re.sub(rb"(?<=[ -~])[ -~]{8,}(?=[ -~])", b" ", sample)


def _beyond_ascii(content: bytes) -> bytes:
    return content.translate(None, _ASCII)


def _start(file: IO[bytes]) -> bytes:
    """chardet scores only its first 16 KB, so start where ASCII ends. It calls an empty sample UTF-8."""
    file.seek(0)
    blocks = iter(lambda: file.read(1024), b"")
    start = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")  # NUL: UTF-16 or binary
    return start + file.read(chardet.DEFAULT_MAX_BYTES)


def _sample(file: IO[bytes]) -> list[bytes]:
    """Lines that differ beyond ASCII: the first, some from all over the file, and one for every byte that it has."""
    step = size(file) // (_BLOCK_BYTES * _BLOCKS) + 1
    lines: dict[bytes, bytes] = {}
    seen, taken = _ASCII, 0
    for index, block in enumerate(_blocks(file)):
        if not block.isascii() and (taken < _BLOCKS or index % step == 0 or block.translate(None, seen)):
            seen, taken = bytes({*seen, *block}), taken + 1
            for line in block.splitlines():
                lines.setdefault(_beyond_ascii(line), line)
    return [line for key, line in lines.items() if key]


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Each ends with a line if it can, or else with a word, so that no character is cut."""
    rest = b""
    while more := file.read(_BLOCK_BYTES):
        block = rest + more
        end = block.rfind(b"\n") + 1 or len(block.rstrip(_IN_CHARACTER))
        if not end and len(block) > _BLOCK_BYTES * _BLOCKS:
            end = len(block)
        yield block[:end]
        rest = block[end:]
    yield rest


def _faulty_line(file: IO[bytes], encoding: str) -> int:
    """The first line that does not decode, or 0."""
    with suppress(UnicodeError):
        deque(_decoded(file, encoding), 0)  # counting the lines would take as long again
        return 0
    line = 1
    try:
        for text in _decoded(file, encoding):
            line += text.count("\n")
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(encoding, "ignore").count("\n")
    except UnicodeError:  # UTF-16 or UTF-32 without its mark
        pass
    return line


def _decoded(file: IO[bytes], encoding: str) -> Iterator[str]:
    file.seek(0)
    return codecs.iterdecode(iter(lambda: file.read(1 << 16), b""), encoding)
