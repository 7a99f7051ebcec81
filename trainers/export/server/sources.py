"""The product's own code that a server folder carries."""

from pathlib import Path

_ROOT = Path(__file__).parents[3]
# `inference` and all that it may import.
_LAYERS = ("inference", "runs", "tasks", "models", "data", "storage", "config", "utils")
WRITTEN = ("requirements.txt", "Dockerfile", "samples.json")


def source_files() -> dict[str, Path]:
    folders = [_ROOT / "optim", *(_ROOT / "trainers" / layer for layer in _LAYERS)]
    found = [_ROOT / "trainers" / "__init__.py", *(file for folder in folders for file in sorted(folder.rglob("*")))]
    return {
        "serve.py": Path(__file__).parent / "folder" / "serve.py",
        **{
            file.relative_to(_ROOT).as_posix(): file for file in found if file.suffix in (".py", ".js", ".css", ".html")
        },
    }
