"""What a job needs installed, taken from this package's own metadata."""

from collections.abc import Collection, Mapping
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from trainers.data.formats import hub
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError

SENTENCEPIECE_FILES = ("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model")
_FRAMEWORKS = ("torch", "mindspore")


def python_versions() -> SpecifierSet:
    return SpecifierSet(_distribution().metadata["Requires-Python"])


def framework_requirement(backend: str) -> Requirement:
    return _declared({"mindspore"})[backend]


def data_sources(settings: Mapping[str, Any]) -> list[str]:
    """Return the paths and addresses of all the data that a recipe's settings name."""
    names = ("train", "dev", "test", "unlabelled", "data_url")
    return [path for name in names for path in paths_of(settings.get(name))]


def job_requirements(recipe: str, settings: Mapping[str, Any], model_files: Collection[str] = ()) -> list[str]:
    """Return the packages that the job must install.

    The framework is left out, since the image's own build must stay.
    """
    sources = data_sources(settings)
    has_encoder = "model" in settings
    has_pieces = any(name in model_files for name in SENTENCEPIECE_FILES)
    needed = {
        "transformers": has_encoder,
        "huggingface-hub": has_encoder,
        "sentencepiece": has_pieces and "tokenizer.json" not in model_files,  # transformers converts the file with it
        "onnxscript": has_encoder
        and settings["backend"] == "torch",  # torch exports Hugging Face's encoders through it
        "scikit-learn": recipe == "tabular" or (recipe == "iris" and not sources),  # finds leaks, and ships Iris
        "openpyxl": bool(sources),
        "pyarrow": bool(sources) or recipe != "iris",
    } | dict.fromkeys(_FRAMEWORKS, False)
    extras = set(settings["log_to"]) | {"datasets" for source in sources if source.startswith(hub.PREFIX)}
    if "server" in settings.get("export", ()):
        extras.add("server")
    packages = _declared(extras)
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
