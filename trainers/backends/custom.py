"""A model of the user's own, and what its backend adds to the protocol."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from trainers.backends.protocol import SAMPLE_WEIGHTS, Backend
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

if TYPE_CHECKING:
    import onnx_ir as ir

LABELS = "labels"
IGNORED = -100  # the label that both frameworks' cross-entropy ignores
Axes = Mapping[str, Mapping[int, str]]  # for each input, the names of the axes whose size varies
# From a batch of inputs to a graph with those inputs, and with the one output `logits`.
GraphExporter = Callable[[Arrays, Axes], "ir.Model"]

_BASES = {"torch": ("Module", "forward"), "mindspore": ("Cell", "construct")}


@dataclass(frozen=True)
class CustomModel:
    network: Any
    framework: str
    signature: inspect.Signature
    loss: Callable[[Any, Any], Any] | None  # takes the logits and the labels

    @classmethod
    def of(cls, network: Any, loss: Callable[[Any, Any], Any] | None) -> "CustomModel":
        for framework, (base, method) in _BASES.items():
            # A framework that has not been imported cannot have made it.
            if (layers := sys.modules.get(f"{framework}.nn")) and isinstance(network, getattr(layers, base)):
                if type(network).__name__.endswith("DataParallel"):
                    raise InputError("Give the model without its wrapper. For several GPUs, set gpu_ids.")
                return cls(network, framework, inspect.signature(getattr(network, method)), loss)
        raise InputError(f"The model must be a torch.nn.Module or a mindspore.nn.Cell, not a {type(network).__name__}.")

    @property
    def inputs(self) -> Sequence[str]:
        arguments = self.signature.parameters.values()
        named = (each.name for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
        return [name for name in named if name != LABELS]

    @property
    def takes_labels(self) -> bool:
        return LABELS in self.signature.parameters

    def check(self, batch: Arrays, crf_mask: str | None) -> None:
        inputs = [name for name in batch if name != LABELS]
        arguments = [*inputs, LABELS] if self.takes_labels else inputs
        try:
            self.signature.bind(**dict.fromkeys(arguments))
        except TypeError as error:
            raise InputError(f"The model cannot be called with an example's {', '.join(inputs)}: {error}.") from None
        if crf_mask is not None and crf_mask not in inputs:
            raise InputError(f"`crf_mask` must name one of the inputs {', '.join(inputs)}, not {crf_mask!r}.")

    def logits(self, inputs: Mapping[str, Any]) -> Any:
        return _first(self.network(**inputs, **{LABELS: None} if self.takes_labels else {}))

    def mean_loss(self, inputs: Mapping[str, Any], labels: Any, cross_entropy: Callable[[Any, Any], Any]) -> Any:
        if self.takes_labels and self.loss is None:
            loss = _first(self.network(**inputs, **{LABELS: labels}))
        elif self.loss is not None:
            loss = self.loss(self.logits(inputs), labels)
        else:
            loss = cross_entropy(*_as_rows(self.logits(inputs), labels))
        if loss.ndim > 1:
            raise InputError(f"The loss must be a number, or one for each example, not of shape {tuple(loss.shape)}.")
        return loss.mean()


class CustomBackend(Backend, Protocol):
    def set_eval_mode(self) -> None: ...

    def exporters(self) -> Mapping[str, GraphExporter]:
        """Return the exporters by name, in the order in which to try them. They are called within `on_cpu`."""


def inputs_of(batch: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in batch.items() if name not in (LABELS, SAMPLE_WEIGHTS)}


def _as_rows(logits: Any, labels: Any) -> tuple[Any, Any]:
    """Return the logits and the labels as cross-entropy takes them, with a row for each example or token."""
    classes, soft = logits.shape[-1], "float" in str(labels.dtype).lower()
    if classes < 2 or labels.shape != (logits.shape if soft else logits.shape[:-1]):
        raise InputError(
            f"Cross-entropy takes a logit for each class, and whole numbers or probabilities as labels, not "
            f"logits {tuple(logits.shape)} with {labels.dtype} labels {tuple(labels.shape)}. Give a `loss`."
        )
    logits = logits.reshape(-1, classes)
    if soft:  # the frameworks cannot ignore soft labels, but a row of zeros adds nothing to their mean
        kept = (labels != IGNORED).float()
        return logits, (labels * kept / kept.mean()).reshape(-1, classes)
    if getattr(labels, "is_cpu", True):  # on a GPU torch fails by itself, and looking would make it wait
        counted = labels.masked_fill(labels == IGNORED, 0)
        for label in (int(counted.min()), int(counted.max())):
            if not 0 <= label < classes:
                raise InputError(f"The model has {classes} logits, so labels go from 0 to {classes - 1}, not {label}.")
    return logits, labels.reshape(-1)


def _first(outputs: Any) -> Any:
    if isinstance(outputs, Mapping):  # as transformers' models return
        return next(iter(outputs.values()))
    return outputs[0] if isinstance(outputs, tuple | list) else outputs
