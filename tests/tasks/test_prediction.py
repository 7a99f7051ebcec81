import math

import numpy as np
import pytest

from trainers.tasks.prediction import batches_by_length


@pytest.mark.parametrize("most_padding", [0, 32, math.inf])
def test_batches_hold_each_row_once_and_keep_to_their_limits(most_padding):
    lengths = np.random.default_rng(0).integers(1, 200, 500)
    batches = list(batches_by_length(lengths.tolist(), most_padding))
    assert sorted(index for batch in batches for index in batch) == list(range(500))
    for own in (lengths[batch] for batch in batches):
        assert len(own) * own.max() <= min(2048, own.sum() + most_padding)


def test_a_long_sentence_does_not_pad_the_short_ones():
    lengths = [60, 9, 12, 58, 10]
    assert list(batches_by_length(lengths, 32)) == [[1, 4, 2], [3, 0]]
    assert list(batches_by_length(lengths, math.inf)) == [[1, 4, 2, 3, 0]]
