from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trainers.tasks.featurizers.tokens import cut_windows
from trainers.tasks.targets.tags import choose_seams


@given(sizes=st.lists(st.integers(1, 4), min_size=1, max_size=120), room=st.integers(12, 40), seed=st.integers(0, 9))
def test_windows_cover_every_unit_and_seams_take_each_once(sizes, room, seed):
    windows = cut_windows(sizes, room)
    assert {unit for window in windows for unit in window} == set(range(len(sizes)))
    assert all(sum(sizes[unit] for unit in window) <= room for window in windows)
    assert all(left.start < right.start < left.stop < right.stop for left, right in pairwise(windows))

    tags = [np.random.default_rng([seed, window.start]).integers(5, size=len(window)) for window in windows]
    joined = [unit for window, part in zip(windows, choose_seams(windows, tags), strict=True) for unit in window[part]]
    assert joined == list(range(len(sizes)))


def test_a_seam_avoids_the_units_on_which_windows_disagree():
    left, right = np.array([0, 0, 0, 0, 1, 2, 2, 0]), np.array([0, 0, 0, 0, 0, 0, 0, 0])
    first, _ = choose_seams([range(8), range(2, 10)], [left, right])
    assert first.stop not in (5, 6, 7)  # which would cut the entity short
