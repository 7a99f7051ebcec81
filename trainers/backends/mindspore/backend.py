"""The backend protocol on MindSpore."""

from collections.abc import Iterable, Sequence

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from optim.groups import ParameterGroup
from optim.mindspore_adapter import MindSporeOptimizer
from optim.settings import OptimizerSettings
from trainers.arrays import Array, Arrays, Shapes
from trainers.backends.mindspore import buckets, devices
from trainers.backends.mindspore.layers import Batch, Parameters
from trainers.backends.mindspore.networks import Network, build_network
from trainers.backends.protocol import Arithmetic
from trainers.models.architectures import Dense, Tagger, TextClassifier
from trainers.models.encoders import PostNormEncoder
from trainers.models.weights import fit_weights


class MindSporeBackend:
    name = "mindspore"
    runs_ahead = False

    def __init__(self, architecture: Dense | TextClassifier | Tagger, device: str, arithmetic: Arithmetic) -> None:
        encoder = getattr(architecture, "encoder", None)
        self.device = devices.choose_device(device)
        # A run that torch began keeps its kernels on record, for when it goes back there.
        self.arithmetic = arithmetic.settled(precision="fp32", kernels="default")
        self.workers = devices.start(self.device, small_operators=encoder is None)
        shapes = {**(encoder.shapes() if isinstance(encoder, PostNormEncoder) else {}), **architecture.new_shapes()}
        self._parameters = {name: Parameter(np.zeros(shape, np.float32), name) for name, shape in shapes.items()}
        self._network = build_network(architecture, self._parameters)
        self._logits = _Logits(self._network)

    def trainable_shapes(self) -> Shapes:
        return _shapes(self._parameters)

    def prepare(self, optimizer: OptimizerSettings, groups: Sequence[ParameterGroup]) -> None:
        self._learns = optimizer.name != "none"
        self._optimizer = MindSporeOptimizer(optimizer, groups, self._parameters)
        self._pass = _Pass(self._network, self._optimizer.trained.values() if self._learns else ())

    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> float:
        network, totals = self._network, None
        for piece in (piece for batch in batches for piece in buckets.cut(batch, self.device)):
            arrays = {**network.inputs(piece), **network.noise(piece, random), **network.truth(piece)}
            parts = self._pass(_tensors({**arrays, "shares": piece.arrays["shares"]}))
            totals = [total + part for total, part in zip(totals, parts, strict=True)] if totals else parts
        assert totals is not None
        loss, *gradients = totals
        self._gradients = [devices.add_over_workers(each) if self.workers.count > 1 else each for each in gradients]
        return float(loss.asnumpy())

    def apply_gradients(self, rates: Sequence[float]) -> float:
        if not self._learns:
            return 0.0
        gradients, self._gradients = dict(zip(self._optimizer.trained, self._gradients, strict=True)), []
        return self._optimizer.step(gradients, rates)

    def logits(self, batch: Arrays) -> Array:
        pieces = list(buckets.cut(batch, self.device))
        parts = [self._logits(_tensors(self._network.inputs(piece))).asnumpy()[: len(piece.rows)] for piece in pieces]
        if parts[0].ndim == 3:  # one for each token
            parts = [buckets.with_length(part, batch["input_ids"].shape[1]) for part in parts]
        return np.concatenate(parts)[np.concatenate([piece.rows for piece in pieces]).argsort()]

    def weights(self, prefix: str = "") -> Arrays:
        return _copy_out({name: value for name, value in self._parameters.items() if name.startswith(prefix)})

    def load_weights(self, weights: Arrays, *, strict: bool = True) -> None:
        _copy_in(weights, self._parameters, strict)

    def optimizer_state(self) -> Arrays:
        return _copy_out(self._optimizer.state)

    def load_optimizer_state(self, state: Arrays, steps_done: int) -> None:
        _copy_in(state, self._optimizer.state, strict=True)
        self._optimizer.set_steps_done(steps_done)


class _Logits(nn.Cell):
    def __init__(self, network: Network) -> None:
        super().__init__(auto_prefix=False)
        self.network = network

    @ms.jit
    def construct(self, batch: Batch) -> Tensor:
        return self.network(batch)


class _Pass(nn.Cell):
    """Returns a piece's loss, and after it the gradient of each trained parameter."""

    def __init__(self, network: Network, trained: Iterable[Parameter]) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.trained = network, ms.ParameterTuple(trained)

    @ms.jit
    def construct(self, batch: Batch) -> tuple[Tensor, ...]:
        if not self.trained:
            return (self._loss(batch),)
        loss, gradients = ms.value_and_grad(self._loss, None, self.trained)(batch)
        return (loss, *gradients)

    def _loss(self, batch: Batch) -> Tensor:
        return (self.network.losses(self.network(batch), batch) * batch["shares"]).sum()


def _tensors(arrays: Arrays) -> Batch:
    # Unless it is marked mutable, a dict is compiled in as a constant.
    return ms.mutable({name: Tensor(values) for name, values in arrays.items()})


def _shapes(parameters: Parameters) -> Shapes:
    return {name: tuple(value.shape) for name, value in parameters.items()}


def _copy_out(parameters: Parameters) -> Arrays:
    return {name: value.asnumpy().copy() for name, value in parameters.items()}  # asnumpy() aliases live memory


def _copy_in(arrays: Arrays, parameters: Parameters, strict: bool) -> None:
    for name, value in fit_weights(arrays, _shapes(parameters), strict=strict).items():
        ops.assign(parameters[name], Tensor(value.astype(np.float32)))  # compiled graphs ignore set_data()
