"""What a job needs installed, taken from this package's own metadata."""

from collections.abc import Collection
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from trainers.config.run import RunConfig
from trainers.data.formats import hub
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError

SENTENCEPIECE_FILES = ("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model")
_FRAMEWORKS = {"torch", "mindspore"}
_IN_A_JOB = {"python_version": "3.10"}  # a job may have MindSpore, also if this Python is too new for it
_ONLY_FOR_SOME_RUNS = {
    *("transformers", "huggingface-hub", "sentencepiece", "onnxscript"),
    *("lightgbm", "scikit-learn", "openpyxl", "pyarrow"),
}


def python_versions() -> SpecifierSet:
    return SpecifierSet(_distribution().metadata["Requires-Python"])


def framework_requirement(backend: str) -> Requirement:
    return _declared({"mindspore"})[backend]


def data_sources(config: RunConfig) -> list[str]:
    """Return the paths and addresses of all the data that the settings name."""
    return [path for source in (*config.sources().values(), config.data_url) for path in paths_of(source)]


def job_requirements(config: RunConfig, model_files: Collection[str] = ()) -> list[str]:
    """Return the packages that the job must install.

    The framework is left out, since the image's own build must stay.
    """
    needed = config.libraries()
    if any(name in model_files for name in SENTENCEPIECE_FILES) and "tokenizer.json" not in model_files:
        needed.add("sentencepiece")  # transformers converts the file with it
    extras: set[str] = set(config.log_to)
    if any(source.startswith(hub.PREFIX) for source in data_sources(config)):
        extras.add("datasets")
    if "server" in config.export:
        extras.add("server")
    left_out = _FRAMEWORKS | (_ONLY_FOR_SOME_RUNS - needed)
    return [f"{name}{each.specifier}" for name, each in sorted(_declared(extras).items()) if name not in left_out]


def _declared(extras: set[str]) -> dict[str, Requirement]:
    return {
        canonicalize_name(each.name): each
        for each in map(Requirement, _distribution().requires or ())
        if each.marker is None or any(each.marker.evaluate({**_IN_A_JOB, "extra": extra}) for extra in ("", *extras))
    }


def _distribution() -> metadata.Distribution:
    try:
        return metadata.distribution("classifier-recipes")
    except metadata.PackageNotFoundError:
        raise InputError(
            'A job takes its requirements from the installed package: pip install ".[modelarts]"'
        ) from None
