"""Which framework and device the settings ask for."""

import re
from dataclasses import dataclass
from importlib.util import find_spec

from trainers.backends.protocol import Arithmetic, Backend
from trainers.config import RunConfig
from trainers.errors import InputError
from trainers.launch import launcher
from trainers.models.architectures import Architecture, Dense


@dataclass(frozen=True)
class Placement:
    backend: str
    device: str  # may still be auto
    cards: tuple[int, ...] = ()


def place(config: RunConfig, architecture: Architecture) -> Placement:
    device, cards = _device_and_cards(config)
    reasons = {
        "torch": {
            "--backend torch": config.backend == "torch",
            "--device cuda": config.device == "cuda",
            f"--gpu-ids {config.gpu_ids}": bool(cards),
            "torchrun": launcher() == "torchrun",
            "a pretrained encoder": not isinstance(architecture, Dense),
        },
        "mindspore": {
            "--backend mindspore": config.backend == "mindspore",
            "--device ascend": config.device == "ascend",
            "msrun": launcher() == "msrun",
        },
    }
    for_torch, for_mindspore = (
        next((reason for reason, holds in each.items() if holds), None) for each in reasons.values()
    )
    if for_torch and for_mindspore:
        raise InputError(f"{for_mindspore} means MindSpore, but {for_torch} needs torch. Leave out {for_mindspore}.")
    installed = find_spec("mindspore") is not None
    if for_mindspore and not installed:
        raise InputError(f'{for_mindspore} needs MindSpore, which is not installed: pip install ".[mindspore]"')
    if launcher() == "torchrun" and cards:
        raise InputError("Under torchrun each worker takes its own card. Leave out --gpu-ids.")
    on_mindspore = for_mindspore or (installed and not for_torch and config.gpu_ids is None)
    return Placement("mindspore" if on_mindspore else "torch", device, cards)


def open_backend(placement: Placement, architecture: Architecture, arithmetic: Arithmetic | None = None) -> Backend:
    """Build the model on its device. Its weights are still to be loaded."""
    if placement.backend == "mindspore":
        from trainers.backends.mindspore.backend import MindSporeBackend

        assert isinstance(architecture, Dense)  # place() sends nothing else here
        return MindSporeBackend(architecture, placement.device)
    from trainers.backends.torch.backend import TorchBackend

    return TorchBackend(architecture, placement.device, placement.cards, arithmetic or Arithmetic())


def _device_and_cards(config: RunConfig) -> tuple[str, tuple[int, ...]]:
    if config.gpu_ids is None:
        return config.device, ()
    spelt = config.gpu_ids.replace(" ", "")
    if not re.fullmatch(r"-1|[0-9]+(,[0-9]+)*", spelt):
        raise InputError(f"--gpu-ids must be -1 for the CPU, or cards such as 0 or 0,1, not {config.gpu_ids!r}.")
    cards = () if spelt == "-1" else tuple(map(int, spelt.split(",")))
    if len(set(cards)) < len(cards):
        raise InputError(f"--gpu-ids {config.gpu_ids} names a card twice.")
    device = "cuda" if cards else "cpu"
    if config.device not in ("auto", device):
        raise InputError(f"--gpu-ids {config.gpu_ids} means --device {device}, not {config.device}. Give one of them.")
    return device, cards
