"""The heads with a logit for each label: a pooling, dropout, a linear layer and a temperature."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

import numpy as np

from trainers.models.heads.head import Head, places_among
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Array, Arrays, Shapes, log_odds, log_sum_exp, sigmoid, softmax, unit_length
from trainers.utils.errors import InputError

Pooling = Literal["cls", "pooler", "mean", "max", "last"]
PoolingOrModules = Literal[Pooling, "modules"]
PoolerActivation = Literal["tanh", "relu", "gelu"]
NORM_EPSILON = 1e-5
# A pooled head learns from these arrays of a batch. It needs one of the first two, and the others are optional.
CLASS_ARRAYS = (
    "labels",  # [rows]: the index of each row's class
    "targets",  # [rows, classes]: soft labels, which take the place of `labels`
    "allowed_classes",  # [rows, classes]: the softmax covers only these
    "label_weights",  # [rows, classes]: the weight of each binary cross-entropy
)
RULED_OUT = -1e3  # added to a logit, it is far below any other, and fp32 still keeps differences beside it
_COSINE_SCALE = 15  # the logit of a vector that points at a class's mean
_LOWEST_TEMPERATURE, _HIGHEST_TEMPERATURE = 0.1, 10.0


class Layer(TypedDict, total=False):
    """A layer after the pooling. Only a dense layer has more keys than `kind`."""

    kind: Literal["dense", "layer_norm", "normalize"]
    size: int
    bias: bool
    activation: PoolerActivation | None


class Modules(TypedDict):
    """The modules of a sentence encoder. The pooled vectors are joined, and pass through `pooler.0`, `pooler.1`..."""

    poolings: list[str]  # also sqrt_mean, the sum over the root of the length, and weighted_mean, by position
    layers: list[Layer]


@dataclass(frozen=True)
class PooledHead(Head):
    reads_pairs = pools = True

    classes: int
    pool: PoolingOrModules | None = None  # None on an encoder that gives one vector
    pooler_activation: PoolerActivation = "tanh"  # the others come with converted models
    temperature: float = 1.0  # divides the logits, once training is over
    modules: Modules | None = field(default=None, kw_only=True)  # for the pooling `modules`
    cosine: bool = field(default=False, kw_only=True)  # whether the linear layer reads the vector at a length of 1

    @property
    def poolings(self) -> Sequence[str]:
        if self.modules:
            return self.modules["poolings"]
        return [self.pool] if self.pool else []

    @property
    def layers(self) -> Sequence[Layer]:
        return self.modules["layers"] if self.modules else []

    @property
    def num_logits(self) -> int:
        return self.classes

    @property
    def reads_first_token_alone(self) -> bool:
        return list(self.poolings) in (["cls"], ["pooler"])

    @property
    def starts_from_class_means(self) -> bool:
        return self.cosine

    def shapes(self, input_size: int) -> Shapes:
        shapes = dict(linear_shapes("pooler", input_size, input_size) if self.pool == "pooler" else {})
        size = input_size * max(1, len(self.poolings))
        for index, layer in enumerate(self.layers):
            if layer["kind"] == "dense":
                shapes[f"pooler.{index}.weight"], size = (layer["size"], size), layer["size"]
            if layer["kind"] == "layer_norm":
                shapes[f"pooler.{index}.weight"] = (size,)
            if layer["kind"] == "layer_norm" or layer.get("bias"):
                shapes[f"pooler.{index}.bias"] = (size,)
        return {**shapes, **super().shapes(size)}

    @abstractmethod
    def probabilities(self, logits: Array) -> Array: ...

    def from_class_means(self, vectors: Array, has_label: Array) -> Arrays:
        """Return the weights of a cosine head that goes by the nearest mean. `has_label` is `[vectors, classes]`."""
        raise InputError(f"The {self.kind} head cannot start from the class means. Give --few-shot no.")

    def decode(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        return self.outputs_after_calibration({"logits": logits})

    def outputs_before_calibration(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        return {"logits": logits}

    def outputs_after_calibration(self, kept: Arrays) -> Arrays:
        return {"probabilities": self.probabilities(kept["logits"] / self.temperature)}

    def calibration(self) -> dict[str, Any]:
        return {"temperature": self.temperature}

    def is_like(self, other: Head) -> bool:
        return isinstance(other, type(self)) and other.cosine == self.cosine

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("pool", "pooler_activation", "modules", "cosine")}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        return places_among(own_labels, labels)

    def with_temperature_folded(self, weights: Arrays) -> Arrays:
        """Return the weights of the same model with a temperature of 1."""
        names = (f"{self.name}.weight", f"{self.name}.bias")
        return {**weights, **{name: weights[name] / np.float32(self.temperature) for name in names}}


@dataclass(frozen=True)
class SoftmaxHead(PooledHead):
    """Gives each input one class."""

    kind = "softmax"

    def probabilities(self, logits: Array) -> Array:
        return softmax(logits)

    def same_answers(self, logits: Array, batch: Arrays, weights: Arrays, outputs: Arrays, tolerance: float) -> bool:
        chosen = np.take_along_axis(logits, outputs["probabilities"].argmax(axis=1, keepdims=True), axis=1)
        return bool((logits.max(axis=1, keepdims=True) - chosen <= tolerance).all())

    def calibrated(self, logits: Array, labels: Array) -> "SoftmaxHead":
        known = labels >= 0  # a label that training never saw says nothing
        # As in Platt's scaling, a label counts as wrong once in rows + 2. Else a perfect dev set asks for certainty.
        doubt = 1 / (known.sum() + 2)
        targets = np.where(labels[known, None] == np.arange(self.classes), 1 - doubt, doubt / max(1, self.classes - 1))
        return replace(self, temperature=fit_temperature(logits[known], targets, lambda each: log_sum_exp(each, 1)))

    def prototypes(self, weights: Arrays) -> Array | None:
        return weights[f"{self.name}.weight"] if self.cosine else None

    def from_class_means(self, vectors: Array, has_label: Array) -> Arrays:
        return self.with_weights(_COSINE_SCALE * _mean_directions(vectors, has_label), np.zeros(self.classes))

    def with_weights(self, weight: Array, bias: Array) -> Arrays:
        return {f"{self.name}.weight": weight.astype(np.float32), f"{self.name}.bias": bias.astype(np.float32)}


@dataclass(frozen=True)
class SigmoidHead(PooledHead):
    """Gives each label a probability of its own, so an input may have any number of labels."""

    kind = "sigmoid"

    def probabilities(self, logits: Array) -> Array:
        return sigmoid(logits)

    def calibrated(self, logits: Array, labels: Array) -> "SigmoidHead":
        # Platt's targets. With 0 and 1, a perfect dev set would ask for certainty.
        positives, negatives = labels.sum(), labels.size - labels.sum()
        targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        return replace(self, temperature=fit_temperature(logits, targets, lambda each: np.logaddexp(0, each)))

    def from_class_means(self, vectors: Array, has_label: Array) -> Arrays:
        """Return weights that make each label a choice between the mean of its vectors and that of the others."""
        differences = _mean_directions(vectors, has_label) - _mean_directions(vectors, ~has_label)
        return {f"{self.name}.weight": _COSINE_SCALE * differences, **self.from_label_counts(has_label)}

    def from_label_counts(self, has_label: Array) -> Arrays:
        """Return a bias that is each label's log-odds."""
        rates = (has_label.sum(axis=0) + 0.5) / (len(has_label) + 1)
        return {f"{self.name}.bias": log_odds(rates).astype(np.float32)}


def fit_temperature(logits: Array, targets: Array, log_partition: Callable[[Array], Array]) -> float:
    """Return the temperature (Guo et al., 2017) with the least cross-entropy against the soft `targets`."""
    from scipy.optimize import minimize_scalar  # slow to import, and prediction does without it

    if not len(logits):
        return 1.0
    logits = logits.astype(np.float64)
    target_logits = (targets * logits).sum()

    def cross_entropy(temperature: float) -> float:
        return float(log_partition(logits / temperature).sum() - target_logits / temperature)

    best = minimize_scalar(cross_entropy, bounds=(_LOWEST_TEMPERATURE, _HIGHEST_TEMPERATURE), method="bounded")
    return round(float(best.x), 3)


def _mean_directions(vectors: Array, has_label: Array) -> Array:
    return unit_length(np.stack([vectors[column].sum(axis=0) for column in has_label.T]))
