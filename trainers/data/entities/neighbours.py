"""The sentences around each one, where a file marks its documents."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from trainers.data.examples import Dataset, NerExample, Origin, Position
from trainers.data.formats.sources import Records
from trainers.data.groups import DOCUMENT
from trainers.data.overlap import hash_text

_EACH_SIDE = 3
ID_KEYS = ("document_id", "doc_id", "docid")


class Documents:
    """Records at which lines a file's documents start, as the file is read."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self._ids: list[tuple[int, str]] = []  # from a column of them: each with the line from which it holds

    def note_id(self, line: int, document_id: str) -> None:
        """Record the document id of a line. An empty id continues the current document."""
        if document_id and (not self._ids or self._ids[-1][1] != document_id):
            self._ids.append((line, document_id))

    def watching(self, records: Records) -> Iterator[tuple[Position, Any]]:
        """Yield the records, and note where documents start.

        A document starts where its id changes. Among records that have ids, one without stands alone.
        """
        latest = None
        for line, record in records:
            ids = map(record.get, ID_KEYS) if isinstance(record, Mapping) else ()
            own = next((str(each) for each in ids if each is not None), None)
            if own != latest or (own is None and self.starts):
                self.starts.append(Origin.of(line).line)
            latest = own
            yield line, record

    def with_neighbours(self, examples: Iterable[NerExample]) -> Iterator[NerExample]:
        for document, own in groupby(examples, self._number):
            if document:
                yield from _with_neighbours(own)
            else:  # before the first mark, or in a file without any
                yield from own

    def as_groups(self, examples: list[NerExample]) -> list[NerExample]:
        """Return the examples with their document as their group. A document without an id is named by its hash."""
        if self._ids:
            places = (bisect_right(self._ids, each.origin.line, key=itemgetter(0)) for each in examples)
            names = [self._ids[place - 1][1] if place else "" for place in places]
        elif self.starts:
            documents = ([each.text for each in own] for _, own in groupby(examples, self._number))
            names = [name for texts in documents for name in [str(hash_text("\n".join(texts)))] * len(texts)]
        else:
            return examples
        origins = (Origin(each.origin.line, kept={DOCUMENT: name}) for each, name in zip(examples, names, strict=True))
        return [replace(each, origin=origin) for each, origin in zip(examples, origins, strict=True)]

    def _number(self, example: NerExample) -> int:
        return bisect_right(self.starts, example.origin.line)


def without_neighbours(dataset: Dataset[NerExample]) -> Dataset[NerExample]:
    alone = [replace(each, before=(), after=()) if each.before or each.after else each for each in dataset.examples]
    return replace(dataset, examples=alone)


def _with_neighbours(examples: Iterable[NerExample]) -> Iterator[NerExample]:
    window: deque[NerExample | None] = deque([None] * (2 * _EACH_SIDE + 1), 2 * _EACH_SIDE + 1)
    for example in chain(examples, [None] * _EACH_SIDE):
        window.append(example)
        if middle := window[_EACH_SIDE]:
            texts = [each.text if each else "" for each in window]
            before, after = (tuple(filter(None, side)) for side in (texts[:_EACH_SIDE], texts[_EACH_SIDE + 1 :]))
            yield replace(middle, before=before, after=after)
