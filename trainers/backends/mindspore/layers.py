"""Layers over parameters that exist already, under the names that all backends share."""

from collections.abc import Mapping

from mindspore import Parameter, Tensor, nn, ops

Parameters = Mapping[str, Parameter]
Batch = Mapping[str, Tensor]


class Linear(nn.Cell):
    def __init__(self, parameters: Parameters, name: str) -> None:
        super().__init__(auto_prefix=False)
        self.weight, self.bias = parameters[f"{name}.weight"], parameters[f"{name}.bias"]

    def construct(self, values: Tensor) -> Tensor:
        return ops.dense(values, self.weight, self.bias)


class Norm(nn.Cell):
    def __init__(self, parameters: Parameters, name: str, epsilon: float) -> None:
        super().__init__(auto_prefix=False)
        self.weight, self.bias = parameters[f"{name}.weight"], parameters[f"{name}.bias"]
        self.normalize = ops.LayerNorm(-1, -1, epsilon)

    def construct(self, values: Tensor) -> Tensor:
        return self.normalize(values, self.weight, self.bias)[0]


def activate(kind: str, values: Tensor) -> Tensor:
    if kind == "relu":
        return ops.relu(values)
    if kind == "tanh":
        return ops.tanh(values)
    return ops.gelu(values, approximate="tanh" if kind == "gelu_tanh" else "none")
