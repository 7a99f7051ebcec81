import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.entities import schemes
from trainers.data.examples import Columns, Span

# The prefixes of an entity's first, middle and last token, and of an entity of one token.
PREFIXES = {"BIO": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES", "IO": "IIII", "IOB1": "IIII"}


def to_tags(spans, length, scheme):
    first, middle, last, alone = PREFIXES[scheme]
    tags = ["O"] * length
    for start, end, label in spans:
        prefixes = [alone] if end - start == 1 else [first, *middle * (end - start - 2), last]
        if scheme == "IOB1" and start and tags[start - 1][2:] == label:
            prefixes[0] = "B"
        tags[start:end] = [f"{prefix}-{label}" for prefix in prefixes]
    return tags


pieces = st.lists(
    st.tuples(st.integers(0, 2), st.integers(1, 4), st.sampled_from(["PER", "creative-work", "地名", "O", "B"])),
    max_size=6,
)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", PREFIXES)
@given(pieces)
def test_spans_survive_tags(scheme, pieces):
    spans, end = [], 0
    for gap, length, label in pieces:
        start = end + (max(gap, 1) if scheme == "IO" else gap)  # IO cannot part touching entities
        end = start + length
        spans.append(Span(start, end, label))
    tags = to_tags(spans, end + 1, scheme)
    assert schemes.to_spans([schemes.parse(tag) for tag in tags]) == spans

    dataset = ner.read([{"tokens": ["ab"] * len(tags), "tags": tags}], NerOptions(), Columns())
    assert list(dataset.examples[0].spans) == [(3 * start, 3 * end - 1, label) for start, end, label in spans]
    assert not dataset.notes


@pytest.mark.parametrize("scheme", PREFIXES)
def test_the_scheme_is_recognised(scheme):
    tags = to_tags([(0, 3, "X"), (3, 4, "X")], 5, scheme)
    assert schemes.recognise([[schemes.parse(tag) for tag in tags]]) == scheme
