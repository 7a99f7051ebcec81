"""The backend protocol on MindSpore."""

from collections.abc import Mapping, Sequence

import numpy as np
from mindspore import Parameter, Tensor, ops

from optim.groups import ParameterGroup
from optim.mindspore_adapter import MindSporeOptimizer
from optim.settings import OptimizerSettings
from trainers.arrays import Array, Arrays, Shapes
from trainers.backends.mindspore import devices
from trainers.backends.mindspore.networks import DenseNetwork
from trainers.backends.protocol import Arithmetic
from trainers.models.architectures import Dense
from trainers.models.weights import fit_weights


class MindSporeBackend:
    name = "mindspore"
    arithmetic = Arithmetic(kernels="default")
    runs_ahead = False

    def __init__(self, architecture: Dense, device: str) -> None:
        self._architecture = architecture
        self.device = devices.choose_device(device)
        self.workers = devices.start(self.device)
        self._network = DenseNetwork(architecture)
        self._parameters = dict(zip(architecture.new_shapes(), self._network.weights, strict=True))

    def trainable_shapes(self) -> Shapes:
        return _shapes(self._parameters)

    def prepare(self, optimizer: OptimizerSettings, groups: Sequence[ParameterGroup]) -> None:
        self._learns = optimizer.name != "none"
        self._optimizer = MindSporeOptimizer(optimizer, groups, self._parameters)
        self._network.differentiate(list(self._optimizer.trained.values()))

    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> float:
        inputs = [self._training_inputs(batch, random) for batch in batches]
        if not self._learns:
            return sum(float(self._network.loss(*each).asnumpy()) for each in inputs)
        total, self._gradients = self._network.gradients(*inputs[0])
        for each in inputs[1:]:
            loss, gradients = self._network.gradients(*each)
            total = total + loss
            self._gradients = [old + new for old, new in zip(self._gradients, gradients, strict=True)]
        if self.workers.count > 1:
            self._gradients = [devices.add_over_workers(gradient) for gradient in self._gradients]
        return float(total.asnumpy())

    def apply_gradients(self, rates: Sequence[float]) -> float:
        return self._optimizer.step(self._gradients, rates) if self._learns else 0.0

    def logits(self, batch: Arrays) -> Array:
        return self._network.logits(_filled(batch["features"])).asnumpy()[: len(batch["features"])].copy()

    def weights(self, prefix: str = "") -> Arrays:
        return _copy_out({name: value for name, value in self._parameters.items() if name.startswith(prefix)})

    def load_weights(self, weights: Arrays, *, strict: bool = True) -> None:
        _copy_in(weights, self._parameters, strict)

    def optimizer_state(self) -> Arrays:
        return _copy_out(self._optimizer.state)

    def load_optimizer_state(self, state: Arrays, steps_done: int) -> None:
        _copy_in(state, self._optimizer.state, strict=True)
        self._optimizer.set_steps_done(steps_done)

    def _training_inputs(self, batch: Arrays, random: np.random.Generator) -> tuple[Tensor | None, ...]:
        masks = self._architecture.dropout_masks(len(batch["shares"]), random)
        targets = batch.get("targets", np.eye(self._architecture.classes, dtype=np.float32)[batch["labels"]])
        shares = _filled(batch["shares"], "constant")
        return _filled(batch["features"]), _filled(targets), shares, _filled(masks) if masks.size else None


def _filled(values: Array, mode: str = "edge") -> Tensor:
    """Fill the rows up to a power of two, since every new shape is compiled anew. The added rows have no share."""
    rows = max(32, 1 << (len(values) - 1).bit_length())
    widths = [(0, rows - len(values))] + [(0, 0)] * (values.ndim - 1)
    return Tensor(np.pad(values, widths, mode))  # type: ignore[call-overload]


def _shapes(parameters: Mapping[str, Parameter]) -> Shapes:
    return {name: tuple(value.shape) for name, value in parameters.items()}


def _copy_out(parameters: Mapping[str, Parameter]) -> Arrays:
    return {name: value.asnumpy().copy() for name, value in parameters.items()}  # asnumpy() aliases live memory


def _copy_in(arrays: Arrays, parameters: Mapping[str, Parameter], strict: bool) -> None:
    for name, value in fit_weights(arrays, _shapes(parameters), strict=strict).items():
        ops.assign(parameters[name], Tensor(value.astype(np.float32)))  # compiled graphs ignore set_data()
