"""What the loop needs of a framework. NumPy crosses this seam; weights and gradients stay on the device."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, SupportsFloat

import numpy as np

from optim.groups import ParameterGroup
from optim.settings import OptimizerSettings
from trainers.config.training import ComputeOptions
from trainers.utils.arrays import Array, Arrays, Shapes

# The key of a batch's loss weights. With its hyphen, no argument of a user's model can have this name.
SAMPLE_WEIGHTS = "sample-weights"


@dataclass(frozen=True)
class Workers:
    """This process's place among those that train together."""

    rank: int = 0
    count: int = 1
    # Sums an array over all workers. Every worker must call it, in the same order.
    all_reduce: Callable[[Array], Array] = lambda values: values

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def all_reduce_number(self, value: float) -> float:
        return float(self.all_reduce(np.array([value], np.float64))[0])

    def broadcast(self, values: Array) -> Array:
        """Return the main process's values on every worker."""
        return self.all_reduce(values * self.is_main_process)

    def all_gather(self, content: bytes) -> list[bytes]:
        """Return each worker's bytes, by rank. It adds up bytes, since such sums are exact in fp32 too."""
        sizes = np.zeros(self.count, np.int64)
        sizes[self.rank] = len(content)
        ends = self.all_reduce(sizes.view(np.uint8)).view(np.int64).cumsum()
        joined = np.zeros(ends[-1], np.uint8)
        joined[ends[self.rank] - len(content) : ends[self.rank]] = np.frombuffer(content, np.uint8)
        return [part.tobytes() for part in np.split(self.all_reduce(joined), ends[:-1])]

    def barrier(self) -> None:
        self.all_reduce_number(0)


class InferenceBackend(Protocol):
    """Holds a model's weights, and answers with them."""

    name: str
    device: str
    options: ComputeOptions
    workers: Workers

    def logits(self, batch: Arrays) -> list[Array]:
        """Return the logits of each head, in fp32 and without dropout."""

    def vectors(self, batch: Arrays) -> Array:
        """Return what the first head's linear layer reads, if it pools or tags. It is computed as the logits are."""

    def on_cpu(self) -> AbstractContextManager[None]:
        """Within the block, compute logits and vectors on the CPU. Other devices round too much to check an export."""

    def weights(self, prefix: str | tuple[str, ...] = "") -> Arrays:
        """Return a copy of the weights whose names start with `prefix`."""

    def load_weights(self, weights: Arrays, *, strict: bool = True) -> None: ...


class Backend(InferenceBackend, Protocol):
    """Also trains the weights by gradient descent."""

    @property
    def runs_ahead(self) -> bool:
        """Whether the device works on its own, so that reading a step's results waits for it."""

    def trainable_shapes(self) -> Shapes: ...

    def prepare(self, optimizer: OptimizerSettings, groups: Sequence[ParameterGroup]) -> None:
        """Make the optimizer, before the first step. A parameter that is in no group is frozen."""

    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> SupportsFloat:
        """Compute one step's gradients, summed over its batches and all workers, and return this worker's loss.

        Each row's loss counts as much as its entry in the batch's SAMPLE_WEIGHTS. All dropout comes from `random`. The
        losses of the heads add up. Each head takes its labels from its own arrays of the batch.
        """

    def apply_gradients(self, rates: Sequence[float]) -> SupportsFloat:
        """Clip the gradients and update the weights, at one rate for each group. Return the norm before clipping."""

    def replace_weight(self, name: str, values: Array) -> None:
        """Replace a built-in model's weight by one of any shape. Call `prepare` again before training."""

    def optimizer_state(self) -> Arrays:
        """Return a copy of the optimizer's state, with names of the form `SLOT.PARAMETER`."""

    def load_optimizer_state(self, state: Arrays, steps_done: int) -> None: ...


class EncoderBackend(Backend, Protocol):
    """Trains a model that has word embeddings."""

    def adversarial_embeddings(self, radius: float, are_frozen: bool) -> AbstractContextManager[None]:
        """Within the block, the word embeddings lie `radius` further along their gradient, and gradients add up.

        If they `are_frozen`, their gradient is then zeroed, so that it does not count in the clipping of the others.
        """
