"""Folders as sentence-transformers saves them, and what they compute, in plain torch."""

import json
import shutil

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional
from transformers import AutoModel

NORMALIZE = ("Normalize", {})
POOLINGS = {
    "cls": lambda states: states[0],
    "max": lambda states: states.amax(0),
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean": lambda states: (weights := torch.arange(1.0, len(states) + 1)) @ states / weights.sum(),
    "lasttoken": lambda states: states[-1],
}


def pooling(*modes):
    return "Pooling", {"embedding_dimension": 32, "pooling_mode": modes if modes[1:] else modes[0]}


def dense(inputs, outputs, activation="Tanh", bias=True):
    settings = {"in_features": inputs, "out_features": outputs, "bias": bias}
    return "Dense", settings | {"activation_function": f"torch.nn.{activation}"}


def save_sentence_encoder(encoder, folder, *modules):
    shutil.copytree(encoder, folder)
    listed = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    torch.manual_seed(1)
    for index, (kind, settings) in enumerate(modules, 1):
        path = f"{index}_{kind}"
        listed.append({"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"})
        if settings:
            (folder / path).mkdir()
            (folder / path / "config.json").write_text(json.dumps(settings))
        if kind == "Dense":
            layer = torch.nn.Linear(settings["in_features"], settings["out_features"], settings["bias"])
            save_file(layer.state_dict(prefix="linear."), folder / path / "model.safetensors")
        if kind == "LayerNorm":
            weights = {f"norm.{name}": torch.randn(settings["dimension"]) for name in ("weight", "bias")}
            save_file(weights, folder / path / "model.safetensors")
    (folder / "modules.json").write_text(json.dumps(listed))
    return folder


@torch.no_grad()
def sentence_vector(folder, modules, **row):
    """Of one row without padding."""
    values = AutoModel.from_pretrained(folder)(**{name: torch.tensor(each)[None] for name, each in row.items()})[0][0]
    for index, (kind, settings) in enumerate(modules, 1):
        file = folder / f"{index}_{kind}" / "model.safetensors"
        weights = {name.split(".")[1]: each for name, each in load_file(file).items()} if file.exists() else {}
        if kind == "Pooling":
            modes = settings["pooling_mode"]
            values = torch.cat([POOLINGS[mode](values) for mode in ([modes] if isinstance(modes, str) else modes)])
        elif kind == "Dense":
            activation = getattr(torch.nn, settings["activation_function"].rpartition(".")[2])()
            values = activation(functional.linear(values, **weights))
        elif kind == "LayerNorm":
            values = functional.layer_norm(values, values.shape, **weights)
        elif kind == "Normalize":
            values = values / values.norm()
    return values.numpy()
