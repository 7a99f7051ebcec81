"""Any other encoder that transformers can build. It runs through its own forward pass, on torch."""

from dataclasses import dataclass, replace
from typing import Any

from trainers.models.encoders.encoder import Transformer


@dataclass(frozen=True, kw_only=True)
class HuggingFaceEncoder(Transformer):
    kind = "foreign"

    config: dict[str, Any]

    @property
    def name(self) -> str:
        return self.config["model_type"]

    @property
    def torch_only(self) -> str:
        return f"a --model that is not built in ({self.name})"

    @property
    def needs_fp32(self) -> bool:
        return self.name == "deberta"  # it masks its 16-bit attention scores with the lowest fp32 number

    def with_dropout(self, rate: float) -> "HuggingFaceEncoder":
        rates = [key for key, value in self.config.items() if _is_dropout(key, value)]
        return replace(self, config=self.config | dict.fromkeys(rates, rate))


def _is_dropout(key: str, value: object) -> bool:
    return ("dropout" in key or key.endswith("pdrop")) and type(value) in (int, float)
