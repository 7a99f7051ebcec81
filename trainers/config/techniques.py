"""The techniques' flags, and the combinations that make no sense."""

from dataclasses import dataclass
from typing import Literal

from trainers.config.settings import Settings, flag, setting
from trainers.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Averaging(Settings):
    ema: float = setting(
        0.0, "score and export a moving average of the weights, with this decay", at_least=0, below=1, alone=0.99
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ema", "fgm", "layer_decay", "freeze_layers"):
            if self.uses(name) and getattr(self, "optimizer", None) == "none":
                raise InputError(f"{flag(name)} does nothing under --optimizer none, which learns nothing. Drop one.")

    def uses(self, technique: str) -> bool:
        off = getattr(EncoderTechniques, technique)
        return getattr(self, technique, off) not in (off, None)


@dataclass(frozen=True, kw_only=True)
class Techniques(Averaging):
    label_smoothing: float = setting(0.0, "fraction of each label that is spread over all classes", at_least=0, below=1)
    class_weights: Literal["none", "balanced"] = setting("none", "balanced makes every class count alike in the loss")


@dataclass(frozen=True, kw_only=True)
class EncoderTechniques(Techniques):
    layer_decay: float = setting(1.0, "each encoder layer's rate over that of the layer above", above=0, at_most=1)
    freeze_layers: int = setting(0, "leave the embeddings and this many of the lowest layers as they are", at_least=0)
    fgm: float = setting(0.0, "also train on word embeddings moved this far uphill", at_least=0, alone=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fgm and self.freeze_layers:
            raise InputError("--fgm needs the gradient of the embeddings, which --freeze-layers freezes. Drop one.")
