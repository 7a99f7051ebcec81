"""The sentences around each one, where a file marks its documents."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

from trainers.data.examples import Dataset, NerExample
from trainers.data.formats.sources import Records

_EACH_SIDE = 3
_ID_KEYS = ("document_id", "doc_id", "docid")


class Documents:
    """Learns at which lines they start, as the file is read."""

    def __init__(self) -> None:
        self.starts: list[int] = []

    def watching(self, records: Records) -> Iterator[tuple[int, Any]]:
        """A document starts where its id changes. Among records that have ids, one without stands alone."""
        latest = None
        for line, record in records:
            ids = map(record.get, _ID_KEYS) if isinstance(record, Mapping) else ()
            own = next((str(each) for each in ids if each is not None), None)
            if own != latest or (own is None and self.starts):
                self.starts.append(line)
            latest = own
            yield line, record

    def with_neighbours(self, examples: Iterable[NerExample]) -> Iterator[NerExample]:
        for document, own in groupby(examples, lambda each: bisect_right(self.starts, each.line)):
            yield from (_with_neighbours if document else iter)(own)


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
