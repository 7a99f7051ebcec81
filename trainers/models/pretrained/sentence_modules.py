"""Reads the pooling and the layers that a sentence-transformers model lists in its modules.json."""

import json
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from trainers.models.heads.pooled import Layer, Modules, PoolerActivation
from trainers.models.pretrained.source import Source, loading
from trainers.utils.arrays import Arrays
from trainers.utils.console import warn
from trainers.utils.errors import InputError

MODULES_FILE = "modules.json"
# Each pooling's name here, its name there, and its switch in older files. Switches are joined in this order.
_POOLINGS = (
    ("cls", "cls", "cls_token"),
    ("max", "max", "max_tokens"),
    ("mean", "mean", "mean_tokens"),
    ("sqrt_mean", "mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    ("weighted_mean", "weightedmean", "weightedmean_tokens"),
    ("last", "lasttoken", "lasttoken"),
)
_ACTIVATIONS: dict[str, PoolerActivation | None] = {"Identity": None, "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu"}
_VECTOR = "sentence_embedding"


class ListedModule(NamedTuple):
    kind: str  # the name of its class
    folder: str  # empty, or with a slash at its end


def listed_modules(source: Source) -> list[ListedModule]:
    """Return the modules that come after the encoder."""
    with loading(source.name):
        file = source.find(MODULES_FILE)
        entries = json.loads(file.read_bytes())[1:] if file else []
        paths = [PurePosixPath(each["path"]) for each in entries]
        if any(path.is_absolute() or ".." in path.parts for path in paths):
            raise ValueError(f"{MODULES_FILE} names a folder outside the model")
        folders = ["".join(f"{part}/" for part in path.parts) for path in paths]
        return [ListedModule(_class_name(each["type"]), folder) for each, folder in zip(entries, folders, strict=True)]


def read_modules(source: Source) -> Modules | None:
    """Return the model's pooling and the layers after it, or None if it does not say how it pools."""
    if source.may_hide(MODULES_FILE):
        warn(
            f"The cache does not know whether {source.name} has a {MODULES_FILE}, so it is not pooled as a sentence "
            "encoder. If it is one, run once without HF_HUB_OFFLINE. Otherwise --pool ends this warning."
        )
    if not (listed := _modules_to_apply(source)):
        return None
    with loading(source.name):
        if listed[0].kind != "Pooling":
            raise _refusal(source, f"a module {listed[0].kind} before its pooling")
        poolings = _poolings(_settings(source, listed[0]))
        return {"poolings": poolings, "layers": [_layer(source, module) for module in listed[1:]]}


def read_module_weights(source: Source) -> Arrays:
    return {
        f"pooler.{index}.{name.rpartition('.')[2]}": value.astype(np.float32, copy=False)
        for index, module in enumerate(_modules_to_apply(source)[1:])
        if module.kind != "Normalize"
        for name, value in source.read_weights(module.folder).items()
    }


def _modules_to_apply(source: Source) -> list[ListedModule]:
    """Return the modules to apply: all but Dropout, since the head has its own, and a Normalize at the end.

    The cosine head normalises by itself. A linear head on vectors of length 1 would need far larger weights than a
    run's steps can give it.
    """
    listed = [module for module in listed_modules(source) if module.kind != "Dropout"]
    while listed and listed[-1].kind == "Normalize":
        listed.pop()
    return listed if any(module.kind == "Pooling" for module in listed) else []


def _poolings(settings: dict[str, Any]) -> list[str]:
    if modes := settings.get("pooling_mode"):
        ours = {theirs: name for name, theirs, _ in _POOLINGS}
        return [ours[mode] for mode in ([modes] if isinstance(modes, str) else modes)]
    return [name for name, _, switch in _POOLINGS if settings.get(f"pooling_mode_{switch}")] or ["mean"]


def _layer(source: Source, module: ListedModule) -> Layer:
    if module.kind == "Normalize":
        return {"kind": "normalize"}
    if module.kind == "LayerNorm":
        return {"kind": "layer_norm"}
    if module.kind != "Dense":
        raise _refusal(source, f"a module {module.kind}")
    settings = _settings(source, module)
    activation = _class_name(settings.get("activation_function", "Tanh"))
    if activation not in _ACTIVATIONS:
        raise _refusal(source, f"a Dense module with {activation}")
    if settings.get("use_residual"):
        raise _refusal(source, "a Dense module with use_residual")
    if any(settings.get(f"module_{end}_name") not in (None, _VECTOR) for end in ("input", "output")):
        raise _refusal(source, "a Dense module for something other than the sentence's vector")
    size, bias = settings["out_features"], settings.get("bias", True)
    return {"kind": "dense", "size": size, "bias": bias, "activation": _ACTIVATIONS[activation]}


def _settings(source: Source, module: ListedModule) -> dict[str, Any]:
    return json.loads(source.get(f"{module.folder}config.json").read_bytes())


def _class_name(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _refusal(source: Source, what: str) -> InputError:
    return InputError(
        f"--model {source.name} has {what}, which is not supported. To use its encoder alone, give --pool mean."
    )
