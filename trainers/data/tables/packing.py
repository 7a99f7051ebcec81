"""Rows as views of a few large arrays. A string for each cell would take five times the memory."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import Any

from trainers.data.cells import Number, Row

_BLOCK_ROWS = 1024
_TEXT, _NUMBER, _OTHER = range(3)
_KINDS = {str: _TEXT, Number: _NUMBER}


class _Block:
    """The cells of many rows as one string, and where each begins."""

    def __init__(self, cells: Sequence[Any]) -> None:
        self.kinds = bytes([_KINDS.get(type(cell), _OTHER) for cell in cells])
        self.others = {at: cell for at, cell in enumerate(cells) if self.kinds[at] == _OTHER and cell is not None}
        texts = [cell or "" for cell in cells]
        self.text, self.starts = "".join(texts), array("I", accumulate(map(len, texts), initial=0))

    def cell(self, at: int) -> Any:
        if (kind := self.kinds[at]) == _OTHER:
            return self.others.get(at)
        text = self.text[self.starts[at] : self.starts[at + 1]]
        return text if kind == _TEXT else Number(text)


class _Cells(Sequence[str]):
    __slots__ = ("_block", "_start", "_width")

    def __init__(self, block: _Block, start: int, width: int) -> None:
        self._block, self._start, self._width = block, start, width

    def __len__(self) -> int:
        return self._width

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and 0 <= index < self._width:
            return self._block.cell(self._start + index)
        return list(self)[index]

    def __iter__(self) -> Iterator[str]:
        return map(self._block.cell, range(self._start, self._start + self._width))


class _NamedCells(Mapping[str, str | None]):
    __slots__ = ("_block", "_places", "_start")

    def __init__(self, block: _Block, start: int, places: Mapping[str, int]) -> None:
        self._block, self._start, self._places = block, start, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, name: str) -> Any:
        return self._block.cell(self._start + self._places[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def values(self) -> Any:
        return list(map(self._block.cell, range(self._start, self._start + len(self._places))))

    def __deepcopy__(self, memo: Any) -> dict[str, str | None]:
        """So that `dataclasses.asdict` gives this row, and not its whole block."""
        return dict(self)


def packed(rows: Iterable[Row]) -> Iterator[Row]:
    remaining = iter(rows)
    while chunk := list(islice(remaining, _BLOCK_ROWS)):
        block = _Block([cell for row in chunk for cell in row.cells])
        starts = accumulate((len(row.cells) for row in chunk), initial=0)
        yield from (Row(line, _Cells(block, at, len(cells))) for (line, cells), at in zip(chunk, starts, strict=False))


def packed_by_name(rows: Iterable[Iterable[str | None]], names: Sequence[str]) -> Iterator[Mapping[str, str | None]]:
    remaining, places = iter(rows), {name: place for place, name in enumerate(names)}
    while cells := [cell for row in islice(remaining, _BLOCK_ROWS) for cell in row]:
        block = _Block(cells)
        yield from (_NamedCells(block, start, places) for start in range(0, len(cells), len(names)))
