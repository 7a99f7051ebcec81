"""The backend protocol around a `torch.nn.Module` of the user's own."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.backends.custom import LABELS, Axes, CustomModel, GraphExporter, inputs_of
from trainers.backends.torch.backend import ModuleBackend
from trainers.backends.torch.network import LOW_PRECISION
from trainers.config.training import ComputeOptions
from trainers.onnx import files
from trainers.onnx.graph import OPSET
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError
from trainers.utils.libraries import hushed_libraries
from trainers.utils.torch_fp32 import full_fp32


class CustomTorchBackend(ModuleBackend):
    def __init__(self, model: CustomModel, device: str, gpu_ids: Sequence[int], options: ComputeOptions) -> None:
        if kinds := {each.dtype for each in model.network.parameters()} & {torch.float16, torch.bfloat16, torch.double}:
            raise InputError(f"The model has weights in {kinds.pop()}. Call model.float(), and set `precision`.")
        self._model = model
        super().__init__(lambda chosen: _Runner(model, chosen), device, gpu_ids, options)
        self.parts = [model.network]

    def set_eval_mode(self) -> None:
        self._model.network.eval()

    def exporters(self) -> Mapping[str, GraphExporter]:
        # The older one takes recurrent layers and much old code that the newer refuses.
        return {"torch's exporter": self._exported, "torch's tracer": self._traced}

    def _exported(self, batch: Arrays, axes: Axes) -> ir.Model:
        with hushed_libraries(), full_fp32():
            program = torch.onnx.export(
                *self._module_and_inputs(batch),
                input_names=list(batch),
                output_names=["logits"],
                dynamic_shapes=(tuple(axes[name] for name in batch),),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        return files.without_notes(program.model)

    def _traced(self, batch: Arrays, axes: Axes) -> ir.Model:
        with hushed_libraries(), full_fp32(), tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "model.onnx")
            torch.onnx.export(
                *self._module_and_inputs(batch),
                file,
                input_names=list(batch),
                output_names=["logits"],
                dynamic_axes={**axes, "logits": {0: "batch"}},
                opset_version=OPSET,
                dynamo=False,
            )
            return files.load(file)

    def _module_and_inputs(self, batch: Arrays) -> tuple[nn.Module, tuple[Tensor, ...]]:
        return _ByPosition(self._model, list(batch)).eval(), tuple(map(torch.tensor, batch.values()))


class _Runner(nn.Module):
    """Makes the user's model return each row's loss in training mode, and otherwise a list of logits."""

    def __init__(self, model: CustomModel, options: ComputeOptions) -> None:
        super().__init__()
        self.model, self.network, self.low_precision = model, model.network, LOW_PRECISION.get(options.precision)

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor | list[Tensor]:
        model = dataclasses.replace(self.model, network=self.network)  # DataParallel has a copy on each GPU
        if not self.training:
            return [_tensor(model.logits(inputs_of(batch)))]
        with torch.autocast(batch[LABELS].device.type, self.low_precision, enabled=bool(self.low_precision)):
            loss = model.mean_loss(inputs_of(batch), batch[LABELS], functional.cross_entropy)
        return loss.float().expand(len(batch[LABELS]))


class _ByPosition(nn.Module):
    def __init__(self, model: CustomModel, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.network, self.names = model, model.network, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model.logits(dict(zip(self.names, inputs, strict=True)))


def _tensor(logits: object) -> Tensor:
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        raise InputError(
            "Without labels the model must return its logits, not decoded tags or classes. "
            "For a CRF, return the emissions and give `crf_mask`."
        )
    return logits
