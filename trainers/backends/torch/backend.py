"""The backend protocol on PyTorch."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from optim.groups import ParameterGroup
from optim.settings import OptimizerSettings
from optim.torch_adapter import TorchOptimizer
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.backends.torch import devices
from trainers.backends.torch.dropout import seed_dropout
from trainers.backends.torch.network import Network
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.weights import fit_weights
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.torch_fp32 import full_fp32

# Not cuDNN's, which plans anew for each shape. An encoder's shapes change in every step.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class ModuleBackend:
    """Trains a module that returns each row's loss in training mode, and otherwise a list of logits."""

    name = "torch"
    on_host: Collection[str] = ()  # the inputs that are not moved to the device

    uses_all_parameters = False  # whether each is known to get a gradient in every step
    parts: Sequence[nn.Module]  # the modules whose parameters have the names of the saved weights

    @devices.known_failures()
    def __init__(
        self, build: Callable[[ComputeOptions], nn.Module], device: str, gpu_ids: Sequence[int], options: ComputeOptions
    ) -> None:
        devices.tune_host()
        self._device = devices.choose_device(device, gpu_ids)
        self.device = self._device.type
        self.options = devices.resolve_options(options, self._device)
        self.workers = devices.join_workers(self._device)
        # The wrappers only run the network. Weights are read from its parts, so they carry no prefix.
        self.network = build(self.options).to(self._device)
        self._on_gpus: nn.Module = nn.DataParallel(self.network, gpu_ids) if len(gpu_ids) > 1 else self.network
        self._on_workers: nn.Module = self._on_gpus

    @property
    def runs_ahead(self) -> bool:
        return self.device != "cpu"

    def trainable_shapes(self) -> Shapes:
        return _shapes(self._trainable())

    @devices.known_failures()
    def prepare(self, optimizer: OptimizerSettings, groups: Sequence[ParameterGroup]) -> None:
        self._learns = optimizer.name != "none"
        trained = {name for group in groups for name in group.parameters}
        for name, parameter in self._parameters().items():
            parameter.requires_grad_(name in trained)
        self._optimizer = TorchOptimizer(
            optimizer, groups, self._trainable(), scale_loss=self.options.precision == "fp16"
        )
        if self.workers.count > 1 and self._learns:
            self._on_workers = devices.on_workers(self.network, find_unused_parameters=not self.uses_all_parameters)

    @devices.known_failures()
    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> SupportsFloat:
        batches = self._with_dropout(batches, random)
        self.network.train()
        total = torch.zeros((), device=self._device)
        model = self._on_workers
        for number, batch in enumerate(batches, 1):
            tensors = self._tensors(batch)
            # Workers exchange gradients once a step, after the last batch.
            alone = (
                model.no_sync if isinstance(model, DistributedDataParallel) and number < len(batches) else nullcontext
            )
            with alone(), torch.set_grad_enabled(self._learns):
                loss = (model(tensors) * tensors[SAMPLE_WEIGHTS]).sum()
                if self._learns:
                    # The exchange averages, and the sample weights need a sum.
                    self._optimizer.backward(loss * self.workers.count)
            total += loss.detach()
        return total

    @devices.known_failures()
    def apply_gradients(self, rates: Sequence[float]) -> SupportsFloat:
        return self._optimizer.step(rates) if self._learns else 0.0

    @devices.known_failures()
    @torch.no_grad()
    @full_fp32()  # as the export computes, whose reference this is
    def logits(self, batch: Arrays) -> list[Array]:
        self.network.eval()
        return [each.cpu().numpy() for each in self._on_gpus(self._tensors(batch))]

    def vectors(self, batch: Arrays) -> Array:
        raise NotImplementedError("Only a built-in model has a head to ask.")

    @contextmanager
    def on_cpu(self) -> Iterator[None]:
        device, on_gpus = self._device, self._on_gpus
        try:
            self._device, self._on_gpus = torch.device("cpu"), self.network.cpu()
            yield
        finally:
            self._device, self._on_gpus = device, on_gpus
            self.network.to(device)

    def weights(self, prefix: str | tuple[str, ...] = "") -> Arrays:
        return _copy_out({name: value for name, value in self._state().items() if name.startswith(prefix)})

    def load_weights(self, weights: Arrays, *, strict: bool = True) -> None:
        _copy_in(weights, self._state(), strict)

    def replace_weight(self, name: str, values: Array) -> None:
        self._parameters()[name].data = torch.tensor(values, device=self._device)

    def optimizer_state(self) -> Arrays:
        return _copy_out(self._optimizer.state)

    def load_optimizer_state(self, state: Arrays, steps_done: int) -> None:
        _copy_in(state, self._optimizer.state, strict=True)
        self._optimizer.set_steps_done(steps_done)

    def _parameters(self) -> dict[str, Tensor]:
        return {name: value for part in self.parts for name, value in part.named_parameters()}

    def _trainable(self) -> dict[str, Tensor]:
        return {name: value for name, value in self._parameters().items() if value.requires_grad}

    def _state(self) -> dict[str, Tensor]:
        return {name: value for part in self.parts for name, value in part.state_dict().items()}

    def _with_dropout(self, batches: Sequence[Arrays], random: np.random.Generator) -> Sequence[Arrays]:
        seed_dropout(random)
        return batches

    def _tensors(self, batch: Arrays) -> dict[str, Tensor]:
        return {
            name: devices.to_device(torch.from_numpy(value), "cpu" if name in self.on_host else self._device)
            for name, value in batch.items()
        }


class TorchBackend(ModuleBackend):
    on_host = ("attention_mask", "unit_mask", "pairs")  # the network reads its sizes from them
    network: Network

    def __init__(
        self, architecture: Architecture, device: str, gpu_ids: Sequence[int], options: ComputeOptions
    ) -> None:
        super().__init__(partial(Network, architecture), device, gpu_ids, options)
        self.parts = [self.network.encoder, *self.network.heads]
        self.uses_all_parameters = self.network.encoder.uses_all_parameters

    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> SupportsFloat:
        with sdpa_kernel(_ATTENTION_KERNELS):  # also the backward pass, which may compute a layer again
            return super().compute_gradients(batches, random)

    def logits(self, batch: Arrays) -> list[Array]:
        with sdpa_kernel(_ATTENTION_KERNELS):
            return super().logits(batch)

    @devices.known_failures()
    @torch.no_grad()
    @full_fp32()
    def vectors(self, batch: Arrays) -> Array:
        network, tensors = self.network.eval(), self._tensors(batch)
        with sdpa_kernel(_ATTENTION_KERNELS):
            return network.heads[0].features(network.encoder(tensors), tensors).cpu().numpy()

    @contextmanager
    def adversarial_embeddings(self, radius: float, are_frozen: bool) -> Iterator[None]:
        encoder: Any = self.network.encoder
        words = encoder.word_embeddings()
        with torch.no_grad():
            original = words.clone()
            words.addcdiv_(words.grad, words.grad.norm().clamp(min=1e-30), value=radius)
        yield
        with torch.no_grad():
            words.copy_(original)
            if are_frozen:
                words.grad.zero_()

    def _with_dropout(self, batches: Sequence[Arrays], random: np.random.Generator) -> Sequence[Arrays]:
        return self.network.encoder.with_dropout(batches, random)


def _shapes(tensors: Mapping[str, Tensor]) -> Shapes:
    return {name: tuple(value.shape) for name, value in tensors.items()}


def _copy_out(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: value.to("cpu", copy=True).contiguous().numpy() for name, value in tensors.items()}


def _copy_in(arrays: Arrays, tensors: Mapping[str, Tensor], strict: bool) -> None:
    fitting = fit_weights(arrays, _shapes(tensors), strict=strict)
    # Of the names of a tied weight, the first is the one that is trained and averaged, so it is copied last.
    for name in reversed([name for name in tensors if name in fitting]):
        tensors[name].copy_(torch.tensor(fitting[name]))
