"""Tagged tokens to text with character spans."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from trainers.config.reading import NerOptions
from trainers.data.cells import UNSPACED
from trainers.data.entities import schemes
from trainers.data.examples import NerExample, Origin, Position, Span
from trainers.data.report import Report, shown

Kind = Literal["word", "character", "character and position"]
# The Weibo corpus follows each character with its position in the word. A space is stripped, and leaves the position.
_WITH_POSITION = re.compile(r"(\D+|\d?)([0-9]{1,3})")


class Sentence(NamedTuple):
    tokens: Sequence[str]
    tags: Sequence[str]
    lines: Sequence[Position]  # of each token


def kind_of(sentences: Sequence[Sequence[str]], finds_positions: bool = True) -> Kind:
    """Return what the tokens are.

    Tokens are characters if nearly all have length 1, in a script without spaces or with spaces as tokens.
    """
    counts = Counter(token for tokens in sentences for token in tokens)
    unspaced = any(UNSPACED.match(token) for token in counts)
    single = sum(count for token, count in counts.items() if len(token) <= 1)
    if single >= 0.9 * counts.total() and (unspaced or any(not token.strip() for token in counts)):
        return "character"
    if unspaced and finds_positions and sum(map(_count_positions, sentences)) >= 0.9 * counts.total():
        return "character and position"
    return "word"


def join(tokens: Sequence[str], kind: Kind) -> tuple[str, list[tuple[int, int]]]:
    """Return the text, and where each token stands in it."""
    pieces, places, length = [], [], 0
    characters = kind != "word"
    for token in tokens:
        if kind == "character and position" and (parts := _WITH_POSITION.fullmatch(token.rstrip())):
            token = parts[1]
        # Among characters an empty token was a space, which a file split at spaces cannot show.
        piece = (token or " ") if characters else token.strip()
        if piece and length and not characters:
            pieces.append(" ")
            length += 1
        pieces.append(piece)
        places.append((length, length + len(piece)))
        length += len(piece)
    return "".join(pieces), places


def places_in(text: str, tokens: Sequence[str]) -> list[tuple[int, int]]:
    """Return the start and end of each token that is found in the text, in order."""
    places = [(0, 0)]
    for token in tokens:
        if (start := text.find(token, places[-1][1])) >= 0:
            places.append((start, start + len(token)))
    return places[1:]


def trimmed(text: str, span: Span) -> Span:
    inside = text[span.start : span.end]
    start = span.end - len(inside.lstrip())
    return Span(start, start + len(inside.strip()), span.label)


def to_examples(sentences: Sequence[Sentence], options: NerOptions, report: Report) -> list[NerExample]:
    meaning = parse_tags(sentences, report)
    tagged = [[meaning[tag] for tag in sentence.tags] for sentence in sentences]
    scheme = schemes.recognise(tagged)
    kind = kind_of([sentence.tokens for sentence in sentences], options.follows("entity conventions"))
    report.format.append(f"{scheme} tags by {kind}")

    examples = []
    for sentence, tags in zip(sentences, tagged, strict=True):
        entities = schemes.to_spans(tags)
        for repair, index in schemes.repairs(tags, entities, scheme):
            report.note(repair, sentence.lines[index])
        text, places = join(sentence.tokens, kind)
        for (start, end), line in zip(places, sentence.lines, strict=True):
            if start == end:
                report.note("Empty tokens, left out", line)
        spans = []
        for first, after, label in entities:
            span = trimmed(text, Span(places[first][0], places[after - 1][1], label))
            if span.start < span.end:
                spans.append(span)
            else:
                report.note("Entities of empty tokens only, left out", sentence.lines[first])
        examples.append(NerExample(text, tuple(spans), Origin.of(sentence.lines[0])))
    return examples


def _count_positions(tokens: Sequence[str]) -> int:
    """Return the tokens that are a character with a number, which starts a word or counts on from the one before."""
    found = [_WITH_POSITION.fullmatch(token.rstrip()) for token in tokens]
    numbers = [int(parts[2]) for parts in found if parts and len(parts[1]) <= 1]
    return sum(number in (0, 1, before + 1) for before, number in zip([0, *numbers], numbers, strict=False))


def parse_tags(sentences: Sequence[Sentence], report: Report) -> dict[str, schemes.Tag]:
    counts = Counter(tag for sentence in sentences for tag in sentence.tags)
    marked = sum(count for tag, count in counts.items() if schemes.parse(tag) not in (None, schemes.OUTSIDE))
    # Without a single O, a column of bare words is more likely parts of speech or text than entity types.
    bare = "O" in counts and marked < (counts.total() - counts["O"]) / 2
    meaning = {}
    for tag in counts:
        parsed = schemes.parse_bare(tag) if bare else schemes.parse(tag)
        if parsed is None or len(schemes.spaced_tags(tag)) > 1:
            line = next(sentence.lines[sentence.tags.index(tag)] for sentence in sentences if tag in sentence.tags)
            raise report.error(_why_not_a_tag(tag), line)
        meaning[tag] = parsed
    return meaning


def _why_not_a_tag(tag: str) -> str:
    if re.search(r"\w[,|;]\s*\w", tag) or schemes.spaced_tags(tag):
        return f"a token takes one tag, but {shown(tag)} is several. Keep one of them."
    if tag.isdigit():
        return f"the tag {shown(tag)} is a number, which names no entity type. Write tags such as O and B-PER."
    return f"{shown(tag)} is not a tag such as O, B-PER or I-PER. Fix it."
