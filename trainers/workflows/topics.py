"""Groups the texts that are unlike the training data into likely new topics."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainers.tasks.scoring import Outcome
from trainers.utils.arrays import Array, unit_length
from trainers.utils.sequences import sampled

_ALIKE = 0.3  # the mean cosine from which two groups are merged
_FEWEST_TEXTS, _SMALLEST_SHARE = 5, 0.02
_MOST_TEXTS = 2000  # bounds the memory
_MOST_TOPICS, _EXAMPLES = 5, 3


def likely_topics(
    examples: Sequence[Any], outcomes: Sequence[Outcome], vectors: Array, is_unfamiliar: Array
) -> list[dict[str, Any]]:
    """Return the largest groups, each with its share of all the inputs, its commonest answer and its typical texts."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import

    places = np.array(sampled(np.flatnonzero(is_unfamiliar).tolist(), _MOST_TEXTS))
    if len(places) < _FEWEST_TEXTS:
        return []
    # Some encoders put all vectors in a narrow cone, so angles are measured from the middle of the familiar texts.
    vectors = unit_length(vectors)
    middle = vectors[~is_unfamiliar].sum(axis=0) / max(1, np.sum(~is_unfamiliar))
    directions = unit_length(vectors[places] - middle)
    distances = (1 - directions @ directions.T)[np.triu_indices(len(places), 1)].clip(min=0)
    groups = fcluster(linkage(distances, "average"), 1 - _ALIKE, "distance")
    topics = []
    for group, size in Counter(groups.tolist()).most_common(_MOST_TOPICS):
        share = float(is_unfamiliar.mean() * size / len(places))
        if size >= _FEWEST_TEXTS and share >= _SMALLEST_SHARE:
            own = directions[groups == group]
            members = places[groups == group][np.argsort(-own @ own.mean(axis=0), kind="stable")].tolist()
            labels = Counter(item[0] for at in members for item in outcomes[at].found if len(item) == 1)
            texts = list(dict.fromkeys(str(examples[at]) for at in members))[:_EXAMPLES]
            topics.append(
                {"share": share, "label": max(labels, key=labels.__getitem__, default=None), "examples": texts}
            )
    return topics
