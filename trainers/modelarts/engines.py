"""Checks that a ModelArts engine (a preset image) and flavor (a node's hardware) can run a job."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from trainers.config.run import RunConfig, parse_gpu_ids
from trainers.config.settings import suggestion
from trainers.modelarts.requirements import framework_requirement, python_versions
from trainers.modelarts.settings import JobSettings
from trainers.utils.errors import InputError

_FIELDS = ("engine_id", "engine_name", "engine_version")
_PYTHON = re.compile(r"(?<![a-z])(?:python|py|cp)[_-]?([23])\.?([0-9]{1,2})(?![0-9])")
_FRAMEWORK = re.compile(r"(mindspore|torch)(?:[_:-]?([0-9]+\.[0-9]+(?:\.[0-9]+)?(?:rc[0-9]+)?))?")


def find_engine(given: str, offered: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    by_id = [each for each in offered if each["engine_id"] == given]
    found = by_id or [each for each in offered if each["engine_version"] == given]
    if len(found) != 1:
        problem = "is the version of several engines" if found else "is not offered here"
        nearest = suggestion(given, (each["engine_id"] for each in found or offered))
        raise InputError(f"--engine {given} {problem}.{nearest} `modelarts engines` lists the ids.")
    return {field: found[0][field] for field in _FIELDS}


def describe(engine: Mapping[str, Any]) -> str:
    return " ".join(engine.get(field) or "" for field in reversed(_FIELDS)).lower()


def why_unsuitable(engine: Mapping[str, Any]) -> str | None:
    """Return why an engine cannot run this package, or None if its name shows no problem.

    The name is all that is known of an engine here. The boot script checks the rest.
    """
    name = describe(engine)
    if (python := _PYTHON.search(name)) and f"{python[1]}.{python[2]}" not in python_versions():
        return f"has Python {python[1]}.{python[2]}, and this package needs {python_versions()}"
    if (framework := _FRAMEWORK.search(name)) and framework[2]:
        needed = framework_requirement(framework[1]).specifier
        if not needed.contains(framework[2], prereleases=True):
            return f"has {framework[1]} {framework[2]}, and this package needs {needed}"
    return None


def choose_backend(config: RunConfig, engine: Mapping[str, Any]) -> str:
    """Return the job's backend. With `auto` it is the framework in the image's name, not one installed here."""
    name = engine.get("image_url") or engine["engine_id"]
    named = {match[1] for match in _FRAMEWORK.finditer(f"{name.lower()} {describe(engine)}")}
    implied = {"cuda": "torch", "mps": "torch", "ascend": "mindspore"}.get(_device(config))
    backend = implied if config.backend == "auto" else config.backend
    if backend is None and len(named) != 1:
        raise InputError(f"The name {name} does not tell its framework. Give the recipe --backend torch or mindspore.")
    if backend and named and backend not in named and "image_url" not in engine:
        raise InputError(
            f"The recipe's flags mean {backend}, but --engine {name} has {min(named)}. Change one of them."
        )
    return backend or min(named)


def check_flavor(job: JobSettings, offered: Sequence[Mapping[str, Any]], config: RunConfig) -> None:
    flavors = {each["flavor_id"]: each for each in offered}
    if job.flavor not in flavors:
        if job.pool:  # the service does not list a pool's flavors
            return
        nearest = suggestion(job.flavor or "", flavors)
        raise InputError(f"--flavor {job.flavor} is not offered here.{nearest} `modelarts flavors` lists them.")
    flavor = flavors[job.flavor]
    if not job.pool and job.nodes > (most := most_nodes(flavor) or job.nodes):
        raise InputError(f"--nodes must be at most {most} with --flavor {job.flavor}, not {job.nodes}.")
    _check_devices(job, flavor, config)


def _check_devices(job: JobSettings, flavor: Mapping[str, Any], config: RunConfig) -> None:
    offered = {"Ascend": "ascend", "GPU": "cuda"}.get(flavor.get("flavor_type", ""))
    device, count = _device(config), _device_count(flavor)
    asked = f"--gpu-ids {config.gpu_ids}" if config.gpu_ids else f"--device {device}"
    if device not in ("auto", "cpu", offered):
        raise InputError(f"--flavor {job.flavor} has no device for {asked}. Change one of them.")
    if count and max(parse_gpu_ids(config.gpu_ids or "-1"), default=0) >= count:
        raise InputError(f"--flavor {job.flavor} has {count} device(s), too few for {asked}. Change one of them.")
    if device == "auto" and offered not in (None, {"torch": "cuda", "mindspore": "ascend"}[config.backend]):
        raise InputError(
            f"--backend {config.backend} cannot use the {flavor['flavor_type']} devices of --flavor {job.flavor}, and "
            "would train on its CPU. Change the engine or the flavor."
        )
    if device == "cpu" and offered == "ascend" and job.engine and job.nodes * (count or 1) > 1:
        raise InputError(
            f"A preset starts the recipe once for each Ascend NPU, and with {asked} the copies cannot join. "
            f"Choose a CPU flavor in place of {job.flavor}, or train on its NPUs with MindSpore."
        )


def _device(config: RunConfig) -> str:
    if config.gpu_ids is None:
        return config.device
    return "cuda" if parse_gpu_ids(config.gpu_ids) else "cpu"


def _device_count(flavor: Mapping[str, Any]) -> int | None:
    facts = flavor.get("flavor_info") or {}
    counts = (str((facts.get(kind) or {}).get("unit_num")) for kind in ("npu", "gpu"))
    return max((int(count) for count in counts if count.isdecimal()), default=None)


def most_nodes(flavor: Mapping[str, Any]) -> int | None:
    return flavor.get("max_num") or (flavor.get("flavor_info") or {}).get("max_num")
