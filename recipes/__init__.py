"""Training recipes for classifiers. Each has a `Config` and a `run(config)`."""

from importlib import import_module
from types import ModuleType

__all__ = ["iris", "ner", "tabular", "text"]


def __getattr__(name: str) -> ModuleType:
    # On first use, since `python -m recipes.ner` must not find its module already imported.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
