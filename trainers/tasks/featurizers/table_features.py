"""Features of dates, of texts and of columns with many categories. The web bundle does the same in JavaScript."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import pairwise

import regex

from trainers.data.cells import UNSPACED
from trainers.data.tables.dates import EPOCH

DATE_PARTS = ("days", "month", "day", "weekday", "hour")
_BUCKETS = 4096
HASHED_WIDTH = 2 * _BUCKETS
_MOST_TERMS = 8192
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|[\p{So}!?]")


def date_parts(cell: str) -> list[float]:
    """Return the `DATE_PARTS` of an ISO date or time. `days` counts from 1970 in UTC, and the rest is local time."""
    moment = datetime.fromisoformat(cell if "-" in cell else f"{EPOCH.date()} {cell}")
    hour = moment.hour + moment.minute / 60 + moment.second / 3600
    instant = moment.replace(tzinfo=None) - EPOCH - (moment.utcoffset() or timedelta())
    return [instant / timedelta(days=1), moment.month, moment.day, moment.weekday(), hour]


def buckets(category: str | None) -> list[int]:
    """Return two hash buckets, since categories seldom share both. Leading zeros are ignored, as files lose them."""
    digest = zlib.crc32(re.sub("^0+(?=[0-9]+$)", "", category or "").encode(errors="surrogatepass"))
    return [digest % _BUCKETS, _BUCKETS + digest // _BUCKETS % _BUCKETS]


def terms_of(text: str | None) -> set[str]:
    """Return the text's words and its pairs of adjacent words. In a script without spaces, a character is a word."""
    words = _WORD.findall(UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text or "").lower()))
    return {*words, *map(" ".join, pairwise(words))}


def vocabulary(texts: Iterable[str | None]) -> list[str]:
    """Return the terms that the most texts have. A term of a single text is left out, since it cannot generalise."""
    counts = Counter(term for text in texts for term in terms_of(text))
    shared = sorted((term for term, count in counts.items() if count > 1), key=lambda term: (-counts[term], term))
    return shared[:_MOST_TERMS]
