"""Training recipes for classifiers. Each has a `Config` and a `run(config)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recipes import intents, iris, ner, relations, tabular, text
    from recipes.commands.running import command_line
    from recipes.estimators import TabularClassifier, TextClassifier

__all__ = [
    "TabularClassifier",
    "TextClassifier",
    "command_line",
    "intents",
    "iris",
    "ner",
    "relations",
    "tabular",
    "text",
]


def __getattr__(name: str) -> Any:
    # On first use, since `python -m recipes.ner` must not find its module already imported.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "command_line":
        return import_module("recipes.commands.running").command_line
    if name.endswith("Classifier"):
        return getattr(import_module("recipes.estimators"), name)
    return import_module(f"{__name__}.{name}")
