"""Runs of units as a model's rows. They are views of a few arrays, which are filled for all of them at once."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from trainers.tasks.tokenizing import Frame
from trainers.tasks.unit_tokens import Units
from trainers.utils.arrays import Array, Arrays


def with_context(units: Units, tagged: Array, within: Array, most: int, room: int) -> Array:
    """The runs, with whole units of up to `most` tokens on each side, as far as `within` and the room allow."""
    edges = units.token_edges
    firsts, stops = edges[tagged].T
    extra = np.minimum(most, (room - (stops - firsts)).clip(min=0) // 2)
    widest = np.stack([edges.searchsorted(firsts - extra), edges.searchsorted(stops + extra, "right") - 1], axis=1)
    return widest.clip(within[:, :1], within[:, 1:])


def rows_of_units(units: Units, read: Array, tagged: Array, frame: Frame, spelling: bool) -> Iterator[Arrays]:
    """`read` and `tagged` have each row's first unit and its end. What is read and not tagged is context."""
    specials, (firsts, stops) = frame.around([]), units.token_edges[read].T
    counts = stops - firsts
    edges = np.append(0, (counts + len(specials)).cumsum())
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    sources, places = firsts.repeat(counts) + within, (edges[:-1] + frame.text_start).repeat(counts) + within
    is_first = np.zeros(len(units.ids), bool)
    is_first[units.token_edges[:-1]] = True
    tagged_from, tagged_to = units.token_edges[tagged].T.repeat(counts, axis=1)
    by_token = {
        "input_ids": units.ids[sources],
        "attention_mask": np.ones(len(sources), bool),
        "unit_mask": is_first[sources] & (tagged_from <= sources) & (sources < tagged_to),
    }
    if spelling:
        by_token["spelling"] = units.spellings.repeat(np.diff(units.token_edges))[sources]

    flat = {name: np.zeros(edges[-1], values.dtype) for name, values in by_token.items()}
    for name, values in by_token.items():
        flat[name][places] = values
    flat["input_ids"][~flat["attention_mask"]] = np.tile(specials, len(read))
    flat["attention_mask"][:] = True
    return ({name: values[a:b] for name, values in flat.items()} for a, b in pairwise(edges.tolist()))
