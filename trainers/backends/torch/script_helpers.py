"""Functions for a user's own fine-tuning script, which save and load models and build bert4torch's BERT."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from optim.torch_adapter import unwrapped
from trainers.backends.torch.devices import choose_device
from trainers.config.run import parse_gpu_ids
from trainers.models.pretrained import post_norm
from trainers.models.pretrained.loader import load_pretrained
from trainers.models.pretrained.state_dicts import read_state_dict
from trainers.models.weights import misfits, under_own_names
from trainers.storage.files import replacing_file
from trainers.utils.console import warn
from trainers.utils.errors import InputError
from trainers.utils.libraries import require


def save_model(args: Any, model: nn.Module, model_name: str) -> None:
    """Write the unwrapped state dict to `args.output_dir/model_name/model.pt`, whole or not at all."""
    folder = Path(args.output_dir, model_name)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing_file(folder / "model.pt") as file:
        torch.save(unwrapped(model).state_dict(), file)


def save_model_step(args: Any, model: nn.Module, global_step: int) -> None:
    """Write the unwrapped state dict to `args.output_dir/checkpoint-STEP/model.pt`."""
    save_model(args, model, f"checkpoint-{global_step}")


def load_model_and_parallel(
    model: nn.Module,
    gpu_ids: str | int | Sequence[int],
    ckpt_path: str | os.PathLike[str] | None = None,
    strict: bool = True,
) -> tuple[nn.Module, torch.device]:
    """Load any checkpoint into the model, move it to its device, and return both.

    `gpu_ids` is "-1" for the CPU, "0" for one GPU, or "0,1" for DataParallel.
    """
    device_ids = parse_gpu_ids(",".join(map(str, gpu_ids)) if isinstance(gpu_ids, list | tuple) else str(gpu_ids))
    model = unwrapped(model)
    device = choose_device("cuda" if device_ids else "cpu", device_ids)
    if ckpt_path is not None:
        _load(model, Path(ckpt_path), strict)
    model.to(device)
    if len(device_ids) > 1:
        model = nn.DataParallel(model, device_ids)
    return model, device


def _load(model: nn.Module, path: Path, strict: bool) -> None:
    shapes = {name: tuple(value.shape) for name, value in model.state_dict().items()}
    # Older transformers saved buffers, such as position_ids, that today's models make for themselves.
    buffers = dict(model.named_buffers())
    saved = under_own_names(read_state_dict(path), {*shapes, *buffers})
    saved = {name: value for name, value in saved.items() if name in shapes or name not in buffers}
    fitting = {name: value for name, value in saved.items() if shapes.get(name) == value.shape}
    if faults := misfits(saved, shapes):
        if strict or not fitting:
            raise InputError(f"{path} does not fit the model. Weights {faults}.")
        warn(f"{path} was loaded in part. Weights {faults}.")
    model.load_state_dict(fitting, strict=False)


def load_bert4torch(model: str | os.PathLike[str], **options: Any) -> nn.Module:
    """Build bert4torch's BERT from anything that `--model` takes. `options`, such as `with_pool`, go to its builder.

    Its own loader only warns of names that it does not know, and leaves those weights random.
    """
    require("load_bert4torch", "bert4torch")
    from bert4torch.models import build_transformer_model

    if "checkpoint_path" in options:
        raise InputError(f"The weights come from {model}, so checkpoint_path would be ignored. Leave it out.")
    pretrained = load_pretrained(os.fspath(model))
    spec = post_norm.as_post_norm(pretrained.encoder)
    if spec is None or not post_norm.is_bert(spec):
        raise InputError(f"{model} is not a BERT, the one encoder that is loaded into bert4torch.")
    settings = post_norm.configuration(spec, "Bert", spec.dropout) | options
    network: nn.Module = build_transformer_model(model="bert", verbose=0, **settings)
    ours = pretrained.read_weights()
    weights = post_norm.encoder_weights(ours, "Bert")
    weights |= {
        f"pooler.dense.{leaf}": ours[f"pooler.{leaf}"] for leaf in ("weight", "bias") if "pooler.weight" in ours
    }
    names = {name: post_norm.as_in_transformers(name) for name in network.state_dict()}
    if missing := [name for name in names if names[name] not in weights]:
        raise InputError(f"{model} has no weights for {', '.join(missing)}, which would be left random.")
    state = {name: torch.tensor(weights[theirs]) for name, theirs in names.items()}
    if faults := misfits(state, {name: tuple(value.shape) for name, value in network.state_dict().items()}):
        raise InputError(f"{model} does not fit the options {', '.join(options)}. Weights {faults}.")
    network.load_state_dict(state)
    return network
