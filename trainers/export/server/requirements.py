"""What a server folder needs, in the versions that are installed here: those with which the model passed its check."""

from collections.abc import Iterable
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from trainers.utils.libraries import require

_FOR_PREDICTING = ("chardet", "numpy", "onnxruntime", "regex", "safetensors", "tenacity", "tokenizers", "tqdm")
_FOR_SERVING = ("fastapi", "httptools", "prometheus_client", "uvicorn")


def require_server(feature: str) -> None:
    for module in _FOR_SERVING:
        require(feature, "server", module)


def pinned_requirements() -> list[str]:
    owners = metadata.packages_distributions()  # onnxruntime may be onnxruntime-gpu's
    versions: dict[str, str] = {}
    _add((owners.get(module, [module])[0] for module in (*_FOR_PREDICTING, *_FOR_SERVING)), versions)
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def _add(names: Iterable[str], versions: dict[str, str]) -> None:
    for name in map(canonicalize_name, names):
        if name not in versions:
            versions[name] = metadata.version(name).partition("+")[0]  # no index has a local build
            needs = map(Requirement, metadata.requires(name) or ())
            _add((each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})), versions)
