"""The backend protocol around a MindSpore `Cell` of the user's own. It runs eagerly, so shapes may vary."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import mindspore as ms
import numpy as np
import onnx_ir as ir
from mindspore import Tensor, ops

from trainers.backends.custom import LABELS, Axes, CustomModel, GraphExporter, inputs_of
from trainers.backends.mindspore.backend import ParameterBackend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.config.training import ComputeOptions
from trainers.onnx import files
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError


class CustomMindSporeBackend(ParameterBackend):
    def __init__(self, model: CustomModel, device: str, options: ComputeOptions) -> None:
        if ms.get_context("mode") == ms.GRAPH_MODE:
            raise InputError("A Cell trains eagerly. Remove set_context(mode=GRAPH_MODE) from the script.")
        super().__init__(device, options.resolved(precision="fp32", kernels="default"), small_operators=False)
        self._model, self._parameters = model, dict(model.network.parameters_and_names())
        if self.workers.count > 1:  # each has drawn weights of its own
            self.load_weights({name: self.workers.broadcast(own) for name, own in self.weights().items()})

    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> float:
        def weighted_loss(batch: Mapping[str, Tensor]) -> Tensor:
            loss = self._model.mean_loss(inputs_of(batch), batch[LABELS], ops.cross_entropy)
            return loss * batch[SAMPLE_WEIGHTS].sum()

        def one_pass(batch: Arrays) -> tuple[Tensor, ...]:
            tensors = _tensors({**batch, LABELS: _narrowed(batch[LABELS])})
            if not self._learns:
                return (weighted_loss(tensors),)
            trained = ms.ParameterTuple(self._optimizer.trained.values())
            loss, gradients = ms.value_and_grad(lambda: weighted_loss(tensors), None, trained)()
            return (loss, *gradients)

        ms.set_seed(int(random.integers(1, 2**31)))
        self._model.network.set_train(True)
        return self._accumulate(map(one_pass, batches))

    def logits(self, batch: Arrays) -> list[Array]:
        self.set_eval_mode()
        return [self._model.logits(_tensors(inputs_of(batch))).asnumpy().copy()]

    @contextmanager
    def on_cpu(self) -> Iterator[None]:
        """Stay on the device, since a process cannot leave its NPU, and no other could build the user's `Cell`."""
        if self.device != "cpu":
            logging.getLogger(__name__).warning(
                "A Cell's export is compared with the NPU's logits, which may be rounded too much for the check. "
                'If it fails, run the script again with device="cpu" and resume=True: that only writes the export.'
            )
        yield

    def set_eval_mode(self) -> None:
        self._model.network.set_train(False)

    def exporters(self) -> Mapping[str, GraphExporter]:
        return {"MindSpore's exporter": self._exported}

    def _exported(self, batch: Arrays, axes: Axes) -> ir.Model:
        names = [name for name in self._model.inputs if name in batch]
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "model.onnx")
            inputs = (Tensor(batch[name]) for name in names)
            export = ms.onnx.export if hasattr(ms, "onnx") else partial(ms.export, file_format="ONNX")  # as in 2.7.0
            export(self._model.network, *inputs, file_name=str(file))
            model = files.load(file)
        # Both declare every size as it was traced.
        for name, value in zip(names, model.graph.inputs, strict=True):
            value.name = name
            value.shape = ir.Shape([axes[name].get(axis, size) for axis, size in enumerate(batch[name].shape)])
        for node in model.graph:
            for value in node.outputs:
                value.shape = value.shape and ir.Shape([None] * len(value.shape))
        del model.graph.outputs[1:]
        model.graph.outputs[0].name = "logits"
        return model


def _narrowed(labels: Array) -> Array:
    return labels.astype(np.int32) if labels.dtype == np.int64 else labels  # MindSpore's losses take no int64


def _tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: Tensor(values) for name, values in arrays.items()}
