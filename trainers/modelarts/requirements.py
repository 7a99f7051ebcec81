"""What a job needs installed, taken from this package's own metadata."""

from collections.abc import Collection, Mapping
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from trainers.data.formats import hub
from trainers.modelarts.payload import SENTENCEPIECE_FILES
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError

_FRAMEWORKS = ("torch", "mindspore")


def python_versions() -> SpecifierSet:
    return SpecifierSet(_distribution().metadata["Requires-Python"])


def framework_requirement(backend: str) -> Requirement:
    return _declared({"mindspore"})[backend]


def job_requirements(recipe: str, settings: Mapping[str, Any], model_files: Collection[str] = ()) -> list[str]:
    """Without a framework: the image's own is built for its devices, and must stay."""
    sources = [
        path for name in ("train", "dev", "test", "unlabelled", "data_url") for path in paths_of(settings.get(name))
    ]
    has_encoder = "model" in settings
    has_pieces = any(name in model_files for name in SENTENCEPIECE_FILES)
    needed = {
        "transformers": has_encoder,
        "huggingface-hub": has_encoder,
        "sentencepiece": has_pieces and "tokenizer.json" not in model_files,  # transformers converts the file with it
        "onnxscript": has_encoder and settings["backend"] == "torch",  # torch exports foreign encoders through it
        "scikit-learn": recipe == "tabular" or (recipe == "iris" and not sources),  # to find leaks; for its Iris
        "openpyxl": bool(sources),
        "pyarrow": bool(sources) or recipe != "iris",
    } | dict.fromkeys(_FRAMEWORKS, False)
    extras = set(settings["log_to"]) | {"datasets" for source in sources if source.startswith(hub.PREFIX)}
    packages = _declared(extras | {"server"} & set(settings.get("export", ())))
    return [f"{name}{each.specifier}" for name, each in sorted(packages.items()) if needed.get(name, True)]


def _declared(extras: set[str]) -> dict[str, Requirement]:
    return {
        canonicalize_name(each.name): each
        for each in map(Requirement, _distribution().requires or ())
        if each.marker is None or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    }


def _distribution() -> metadata.Distribution:
    try:
        return metadata.distribution("classifier-recipes")
    except metadata.PackageNotFoundError:
        raise InputError(
            'A job takes its requirements from the installed package: pip install ".[modelarts]"'
        ) from None
