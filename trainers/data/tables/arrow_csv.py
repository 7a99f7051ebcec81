"""Parses a CSV file with Arrow, if each line is one well-formed row. Most large files are so.

Arrow counts no lines, and lets stray quotes pass. So any other file is left to `formats.delimited`, which names them.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trainers.data import limits
from trainers.data.column import Column, Lines
from trainers.data.formats.files import TextFile
from trainers.data.tables.arrow_strings import Texts
from trainers.data.tables.grid import Frame
from trainers.data.tables.rows import Rows, texts_of


def read(file: TextFile, delimiter: str, frame: Frame) -> Rows | None:
    """Return the rows that `grid.body` would give, or None if it would have to do more than hand them on."""
    if frame.start or not delimiter.isascii() or re.search("[\r\n]", "".join(frame.top.cells)):
        return None
    first_line = line = next_row = frame.top.number + frame.named
    blocks, lines = [], []
    with file.pieces(first_line) as pieces:
        for piece in pieces:
            # Arrow skips empty lines, so they may stand only at the end.
            if line != next_row or (block := _parse(piece.rstrip("\r\n"), delimiter, frame.end)) is None:
                return None
            next_row += len(block) // frame.end
            if (next_row - first_line) * frame.end > limits.CELLS:
                return None
            blocks.append(block.compact())
            lines.append(Lines(np.arange(line, next_row, dtype=np.int32)))
            line += piece.count("\n")
    rows = Rows.of_blocks(blocks, lines, frame.end) if blocks else None
    del blocks
    pa.default_memory_pool().release_unused()  # or NumPy could not use that memory
    may_repeat_header = rows and all(map(_holds, rows.columns, frame.heading()))
    return None if not rows or may_repeat_header or _have_empty_row(rows.columns) else rows


def _parse(piece: str, delimiter: str, width: int) -> Texts | None:
    content, mark = piece.encode(), re.escape(delimiter)
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{mark}\r\n]*)'
    if '"' in piece and not _has(content, rf"^{cell}(?:(?:{mark}|\r?\n){cell})*$"):
        return None
    if "'" in piece and _has(content, rf"(?:^|[\n{mark}])\"?'"):  # perhaps the escape of a formula
        return None
    if "\ufeff" in piece:  # where files were joined
        return None
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    is_a_row_a_line = len(table) == content.count(b"\n") + 1 and content.count(b"\r") == content.count(b"\r\n")
    if not is_a_row_a_line or len(piece) > limits.RECORD_CHARACTERS:
        return None
    return Texts(pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks]))


def _has(content: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(content, pa.string()), pattern).as_py())


def _holds(column: Column[str], name: str) -> bool:
    return bool(pc.index(texts_of(column).array, name).as_py() >= 0)


def _have_empty_row(columns: Sequence[Column[str]]) -> bool:
    is_empty = np.ones(len(columns[0]), bool)
    for column in columns:
        is_empty &= texts_of(column).are_blank()[column.codes]
        if not is_empty.any():
            return False
    return True
