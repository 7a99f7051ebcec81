"""The backend protocol on MindSpore, and the reading of its own checkpoint files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from operator import add
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from optim.groups import ParameterGroup
from optim.mindspore_adapter import MindSporeOptimizer
from optim.settings import OptimizerSettings
from trainers.backends.mindspore import buckets, devices
from trainers.backends.mindspore.cpu_process import outputs_on_cpu
from trainers.backends.mindspore.layers import Batch, Hardware, Parameters
from trainers.backends.mindspore.network import Network
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.weights import fit_weights
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.errors import InputError

_ASSIGN = ops.Assign()


class ParameterBackend:
    """Holds the weights and the optimizer, which built-in and custom models handle alike."""

    name = "mindspore"
    runs_ahead = False
    _parameters: Parameters
    _gradients: list[Tensor]

    def __init__(self, device: str, options: ComputeOptions, *, small_operators: bool) -> None:
        self.device = devices.choose_device(device)
        precision = devices.choose_precision(options.precision, self.device)
        # A run that torch began keeps its kernels on record, for when it goes back there.
        self.options = options.resolved(precision=precision, kernels="default")
        self.workers = devices.start(self.device, small_operators=small_operators)

    def trainable_shapes(self) -> Shapes:
        return _shapes({name: value for name, value in self._parameters.items() if value.requires_grad})

    def prepare(self, optimizer: OptimizerSettings, groups: Sequence[ParameterGroup]) -> None:
        self._learns, self._gradients = optimizer.name != "none", []
        self._optimizer = MindSporeOptimizer(
            optimizer, groups, self._parameters, scale_loss=self.options.precision == "fp16"
        )

    def apply_gradients(self, rates: Sequence[float]) -> float:
        if not self._learns:
            return 0.0
        gradients, self._gradients = dict(zip(self._optimizer.trained, self._gradients, strict=True)), []
        saturated = False
        if self.options.precision == "fp16" and devices.is_first_910(self.device):
            saturated = self.workers.all_reduce_number(devices.has_saturated([*gradients.values()][-1])) > 0
        return self._optimizer.step(gradients, rates, saturated=saturated)

    def vectors(self, batch: Arrays) -> Array:
        raise NotImplementedError("Only a built-in model has a head to ask.")

    def replace_weight(self, name: str, values: Array) -> None:
        raise NotImplementedError("Only a built-in model can be built anew.")

    def weights(self, prefix: str | tuple[str, ...] = "") -> Arrays:
        return _copy_out({name: value for name, value in self._parameters.items() if name.startswith(prefix)})

    def load_weights(self, weights: Arrays, *, strict: bool = True) -> None:
        _copy_in(weights, self._parameters, strict)

    def optimizer_state(self) -> Arrays:
        return _copy_out(self._optimizer.state)

    def load_optimizer_state(self, state: Arrays, steps_done: int) -> None:
        _copy_in(state, self._optimizer.state, strict=True)
        self._optimizer.set_steps_done(steps_done)

    def _accumulate(self, passes: Iterable[Sequence[Tensor]]) -> float:
        """Add the passes' gradients to the step's, and return the sum of their losses. A pass has its loss first."""
        loss, *gradients = reduce(lambda totals, parts: list(map(add, totals, parts)), passes)
        gradients = [devices.all_reduce(each) if self.workers.count > 1 else each for each in gradients]
        self._gradients = list(map(add, self._gradients, gradients)) if self._gradients else gradients
        return float(loss.asnumpy())


class MindSporeBackend(ParameterBackend):
    def __init__(self, architecture: Architecture, device: str, options: ComputeOptions) -> None:
        super().__init__(device, options, small_operators=architecture.encoder.is_small)
        shapes = architecture.shapes()
        self._parameters = {name: Parameter(np.zeros(shape, np.float32), name) for name, shape in shapes.items()}
        self._architecture = architecture
        self._cpu_process: Callable[[tuple[str, Arrays]], list[Array]] | None = None
        self._build()

    def _build(self) -> None:
        self._network = Network(self._architecture, self._parameters, Hardware(self.device, self.options.precision))
        self._encoder = self._network.encoder
        in_fp32 = Network(self._architecture, self._parameters, Hardware(self.device))
        self._outputs = {"logits": _Logits(in_fp32), "vectors": _Vectors(in_fp32)}

    def replace_weight(self, name: str, values: Array) -> None:
        self._parameters = {**self._parameters, name: Parameter(values.copy(), name)}
        self._build()

    def prepare(self, optimizer: OptimizerSettings, groups: Sequence[ParameterGroup]) -> None:
        super().prepare(optimizer, groups)
        self._pass = _Pass(self._network, self._optimizer.trained.values() if self._learns else ())

    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> float:
        def one_pass(piece: buckets.Piece) -> Sequence[Tensor]:
            for_loss = {SAMPLE_WEIGHTS: piece.arrays[SAMPLE_WEIGHTS] * (scale / members)}
            for head in self._network.heads:
                for_loss |= head.loss_inputs(piece)
            for_loss = {name: values.repeat(members, axis=0) for name, values in for_loss.items()}
            inputs = {**self._encoder.inputs(piece), **self._encoder.noise(piece, random)}
            return self._pass(_tensors({**inputs, **for_loss}))

        scale, members = self._optimizer.loss_scale, self._architecture.encoder.members
        pieces = (piece for batch in batches for piece in self._encoder.cut(batch, self.device))
        return self._accumulate(map(one_pass, pieces)) / scale

    @contextmanager
    def adversarial_embeddings(self, radius: float, are_frozen: bool) -> Iterator[None]:
        name = self._architecture.encoder.word_table
        assert name is not None
        words, at = self._parameters[name], list(self._optimizer.trained).index(name)
        original, gradient = words.asnumpy().copy(), self._gradients[at].asnumpy()
        with np.errstate(all="ignore"):  # after an overflow in fp16, the optimizer skips the step
            _ASSIGN(words, Tensor(original + radius * gradient / max(np.linalg.norm(gradient), 1e-30), words.dtype))
        yield
        _ASSIGN(words, Tensor(original))
        if are_frozen:
            self._gradients[at] = ops.zeros_like(words)

    @contextmanager
    def on_cpu(self) -> Iterator[None]:
        if self.device == "cpu":
            yield
            return
        open_on_cpu = partial(MindSporeBackend, self._architecture, "cpu", ComputeOptions())
        try:
            with outputs_on_cpu(open_on_cpu, self.weights()) as self._cpu_process:
                yield
        finally:
            self._cpu_process = None

    def logits(self, batch: Arrays) -> list[Array]:
        return self.compute("logits", batch)

    def vectors(self, batch: Arrays) -> Array:
        return self.compute("vectors", batch)[0]

    def compute(self, output: str, batch: Arrays) -> list[Array]:
        """Run the cell for the logits or for the vectors on each piece, and join the pieces' results."""
        if self._cpu_process:
            return self._cpu_process((output, batch))
        pieces = list(self._encoder.cut(batch, self.device))
        results = [self._outputs[output](_tensors(self._encoder.inputs(piece))) for piece in pieces]
        return [_joined(parts, pieces, batch) for parts in zip(*results, strict=True)]


def _joined(parts: Sequence[Tensor], pieces: Sequence[buckets.Piece], batch: Arrays) -> Array:
    arrays = [part.asnumpy()[: len(piece.rows)] for part, piece in zip(parts, pieces, strict=True)]
    if arrays[0].ndim == 3:  # a vector for each token
        arrays = [buckets.with_length(each, batch["input_ids"].shape[1]) for each in arrays]
    return np.concatenate(arrays)[np.concatenate([piece.rows for piece in pieces]).argsort()]


class _Logits(nn.Cell):
    def __init__(self, network: Network) -> None:
        super().__init__(auto_prefix=False)
        self.network = network

    @ms.jit
    def construct(self, batch: Batch) -> list[Tensor]:
        return self.network(batch)


class _Vectors(_Logits):
    @ms.jit
    def construct(self, batch: Batch) -> list[Tensor]:
        return [self.network.heads[0].vectors(self.network.encoder(batch), batch)]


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
        return (self.network.losses(batch) * batch[SAMPLE_WEIGHTS]).sum()


def _tensors(arrays: Arrays) -> Batch:
    # Unless it is marked mutable, a dict is compiled in as a constant.
    return ms.mutable({name: Tensor(values) for name, values in arrays.items()})


def _shapes(parameters: Parameters) -> Shapes:
    return {name: tuple(value.shape) for name, value in parameters.items()}


def _copy_out(parameters: Parameters) -> Arrays:
    return {name: value.asnumpy().copy() for name, value in parameters.items()}  # asnumpy() aliases live memory


def _copy_in(arrays: Arrays, parameters: Parameters, strict: bool) -> None:
    for name, value in fit_weights(arrays, _shapes(parameters), strict=strict).items():
        _ASSIGN(parameters[name], Tensor(value, parameters[name].dtype))  # compiled graphs ignore set_data()


def read_ckpt(path: Path) -> Arrays:
    """Return the weights of a .ckpt file, in the order in which the network declared them."""
    devices.start("cpu", small_operators=True)
    try:
        saved = ms.load_checkpoint(str(path))
    except (ValueError, RuntimeError):
        raise InputError(f"{path} is damaged, or is not a file that mindspore.save_checkpoint wrote.") from None
    return {name: value.float().asnumpy().copy() for name, value in saved.items() if isinstance(value, ms.Tensor)}
