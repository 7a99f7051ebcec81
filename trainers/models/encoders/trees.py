"""The ensemble of trees for tables: a weighted sum of its members' logits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trainers.models.encoders.bins import fit_bins, inverse
from trainers.models.encoders.encoder import TableEncoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.tabm import TabM
from trainers.utils.arrays import Array, Arrays

# The kinds of member. Randomised boosting draws its thresholds at random, as extra trees do.
BOOSTING, RANDOMISED_BOOSTING = "boosting", "randomised_boosting"
EXTRA_TREES, LINEAR, NETWORK = "extra_trees", "linear", "network"
FARTHEST = 1e6  # a standardised number is cut here, so that it is finite
_SMOOTHING = 0.05  # added to the votes of all classes together, so that a class without a vote is not ruled out


class Member(NamedTuple):
    """One model of the ensemble. Each fold has trained one of each kind."""

    kind: str
    fold: int
    weights: Arrays
    factor: float = 1.0  # on its logits

    @property
    def prefix(self) -> str:
        """Return what the names of its weights begin with, among those of the whole ensemble."""
        return f"members.{self.kind}.{self.fold}."


@dataclass(frozen=True)
class Trees(TableEncoder):
    """Its output is a logit for each label, or a single one for two classes. The head adds only the temperature.

    The weights say which members it has, since training leaves out those that do not help.
    """

    kind = "trees"
    is_network = False

    width: int  # of the features, which start with the numbers
    center: Sequence[float]
    scale: Sequence[float]
    missing: Sequence[int]  # the numbers that were missing in some training row
    fills: Sequence[float]  # the values that stand for a missing cell in those
    labels: int
    multi_label: bool
    network: dict[str, Any] | None = None  # the `kind` and the fields of the networks among the members

    @classmethod
    def fit(
        cls, numbers: Array, fills: Array, width: int, sources: Sequence[Array], labels: int, multi_label: bool
    ) -> "Trees":
        """`numbers` has NaN where `fills` will be used. Each column's `sources` keep its rare values out."""
        fitted = [fit_bins(numbers[:, at], fill, 1, sources[at]) for at, fill in enumerate(fills.tolist())]
        missing = np.flatnonzero(np.isnan(numbers).any(axis=0))
        center, scale = [each.center for each in fitted], [each.scale for each in fitted]
        return cls(width, center, scale, missing.tolist(), fills[missing].tolist(), labels, multi_label)

    @property
    def has_softmax(self) -> bool:
        """Whether its logits compete. Otherwise each is the log-odds of one label."""
        return self.labels > 2 and not self.multi_label

    @property
    def output_size(self) -> int:
        return 1 if self.labels == 2 and not self.multi_label else self.labels

    @property
    def reveals_input(self) -> bool:
        return True

    @property
    def smoothing(self) -> float:
        return _SMOOTHING / (self.labels if self.has_softmax else 2)

    @cached_property
    def standardisation(self) -> tuple[Array, Array]:
        """The center and the inverse scale of each feature, and of each flag of `with_missing_flags`."""
        others = (0, self.width + len(self.missing) - len(self.center))
        center = np.pad(np.array(self.center), others)
        inverse_scale = np.pad(inverse(np.array(self.scale)), others, constant_values=1)
        return center.astype(np.float32), inverse_scale.astype(np.float32)

    def network_encoder(self) -> MLP | TabM:
        fields = dict(self.network or {})
        return (MLP if fields.pop("kind") == MLP.kind else TabM)(**fields)

    def with_missing_flags(self, features: Array) -> Array:
        """Return the features, and after them a 0 or 1 for each number that may be missing."""
        return np.hstack([features, self.are_missing(features[:, self.missing])], dtype=np.float32)

    def are_missing(self, numbers: Array) -> Array:
        """`numbers` has only the columns of `missing`."""
        return np.asarray(numbers == np.array(self.fills, np.float32))

    def scaled(self, features: Array) -> Array:
        """Standardise the first features, as many as are given, and pull in their long tails."""
        center, inverse_scale = (each[: features.shape[1]] for each in self.standardisation)
        with np.errstate(over="ignore"):  # the clip brings it back
            return np.arcsinh(((features - center) * inverse_scale).clip(-FARTHEST, FARTHEST))

    def logits_of_votes(self, votes: Array) -> Array:
        """Return logits for the fractions of the extra trees that vote for each label."""
        logits = np.log(votes + self.smoothing)
        return logits if self.has_softmax else logits - np.log(1 + self.smoothing - votes)

    def weights_of(self, members: Sequence[Member]) -> Arrays:
        """Return the weights of a whole model with these members. Of two classes, the first has a logit of 0."""
        weights = {"head.weight": np.eye(self.labels, dtype=np.float32)[:, -self.output_size :].copy()}
        for member in members:
            own = {**member.weights, "factor": np.array([member.factor], np.float32)}
            weights |= {member.prefix + name: values for name, values in own.items()}
        return {**weights, "head.bias": np.zeros(self.labels, np.float32)}

    def fitted_constants(self) -> Array:
        return np.concatenate([*self.standardisation, self.fills])

    def random_numbers(self, random: np.random.Generator) -> Array:
        return random.normal(self.center, self.scale)


def members_in(weights: Arrays) -> list[Member]:
    """Return the members whose weights `Trees.weights_of` has joined."""
    by_member: dict[tuple[str, int], dict[str, Array]] = defaultdict(dict)
    for name in sorted(weights):
        if name.startswith("members."):
            _, kind, fold, own_name = name.split(".", 3)
            by_member[kind, int(fold)][own_name] = weights[name]
    factors = {key: own.pop("factor").item() for key, own in by_member.items()}
    return [Member(*key, own, factors[key]) for key, own in by_member.items()]
