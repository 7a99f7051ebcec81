"""Tags in BIO, IOB1, IO, BIOES, BILOU and BMES to spans of tokens. One decoder reads them all."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from trainers.data.examples import Span

_TYPE = r"[^\s,|;][^,|;\t]*"
_PREFIXED = re.compile(rf"(?P<prefix>[BIMELSU])(?:[-_](?P<type>{_TYPE}))?", re.IGNORECASE)
_SUFFIXED = re.compile(rf"(?P<type>{_TYPE})-(?P<prefix>[BIMELSU])")
_BARE = re.compile(r"[^\W\d_][\w\-/.]*")
UNTYPED = "ENTITY"  # the type of tags that are only B, I and O


class Tag(NamedTuple):
    prefix: str
    type: str = ""

    @property
    def opens(self) -> bool:
        return self.prefix in "BSU"

    @property
    def closes(self) -> bool:
        return self.prefix in "ELSU"


OUTSIDE = Tag("O")


def parse(tag: str) -> Tag | None:
    """Parse O or a tag such as B-PER. Return None for anything else."""
    if tag in ("O", "o"):
        return OUTSIDE
    parts = _PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)
    return Tag(parts["prefix"].upper(), parts["type"] or UNTYPED) if parts else None


def is_typed(tag: str) -> bool:
    """Return whether a tag is of the form B-PER, which a word hardly is."""
    return bool(re.match("[BIMELSU][-_].", tag))


def has_tags(values: Iterable[str]) -> bool:
    """Return whether words are a sentence's or a column's tags, though some may be faulty."""
    words = set(values)
    return "O" in words or any(map(is_typed, words)) or (bool(words) and all(map(parse, words)))


def is_unknown(tags: Iterable[str]) -> bool:
    """Return whether each is only a placeholder for a tag."""
    return {tag.strip() for tag in tags} <= {"", "_", "-"}


def spaced_tags(value: object) -> list[str]:
    """Return the tags of a text such as "B-PER I-PER O", or an empty list for any other value."""
    words = value.split() if isinstance(value, str) else []
    return words if all(word == "O" or is_typed(word) for word in words) else []


def parse_bare(tag: str) -> Tag | None:
    """Return a tag of the IO variant that writes PER for I-PER."""
    if tag in ("O", "o"):
        return OUTSIDE
    return Tag("I", tag) if _BARE.fullmatch(tag) else None


def recognise(sentences: Iterable[Sequence[Tag]]) -> str:
    prefixes = set()
    opened_by_b = opened_by_i = 0
    for tags in sentences:
        for before, tag in zip([OUTSIDE, *tags], tags, strict=False):
            prefixes.add(tag.prefix)
            if tag.type != before.type:
                opened_by_b += tag.prefix == "B"
                opened_by_i += tag.prefix == "I"
    for scheme, telling in (("BMES", "M"), ("BILOU", "LU"), ("BIOES", "E"), ("BIOS", "S")):
        if prefixes.intersection(telling):
            return scheme
    if opened_by_i > 10 * opened_by_b:  # IOB1 keeps B- for an entity that touches one of its own type
        return "IOB1" if "B" in prefixes else "IO"
    return "BIO"


def to_spans(tags: Sequence[Tag]) -> list[Span]:
    """Return the spans, with offsets in tokens. A tag that cannot continue the entity before it starts a new one."""
    spans: list[Span] = []
    before = OUTSIDE
    for index, tag in enumerate(tags):
        if tag != OUTSIDE:
            if tag.type == before.type and not tag.opens and not before.closes:
                spans[-1] = spans[-1]._replace(end=index + 1)
            else:
                spans.append(Span(index, index + 1, tag.type))
        before = tag
    return spans


def repairs(tags: Sequence[Tag], spans: Iterable[Span], scheme: str) -> Iterator[tuple[str, int]]:
    """Yield a message and a token's index for each place where the tags break the rules of their scheme."""
    for span in spans:
        if scheme not in ("IO", "IOB1") and not tags[span.start].opens:
            yield "Entities that start without B-, read as starting there", span.start
        if scheme in ("BIOES", "BILOU", "BMES") and not tags[span.end - 1].closes:
            yield "Entities without a closing tag, read as ending at their last token", span.end - 1
