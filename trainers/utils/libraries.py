"""Deals with other libraries: whether an optional one is installed, its warnings, and protobuf's setup."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from importlib.util import find_spec

from trainers.utils.errors import InputError


def require(feature: str, extra: str, module: str | None = None) -> None:
    """Raise an InputError that names the extra to install, if its module is missing."""
    if find_spec(module or extra) is None:
        raise InputError(missing_extra_message(feature, extra))


def missing_extra_message(feature: str, extra: str) -> str:
    if extra == "mindspore" and sys.version_info >= (3, 13):
        return f"{feature} needs MindSpore, which has no release for this Python. Use Python 3.10 to 3.12."
    # By name, since there may be no checkout at hand. pip then adds the extra to the package that is installed.
    return f'{feature} needs the extra {extra}, which is not installed: pip install "classifier-recipes[{extra}]"'


@contextmanager
def hushed_libraries() -> Iterator[None]:
    """Hide other libraries' warnings within the block. Use it only where the result is checked anyway."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(earlier)


def configure_protobuf() -> None:
    """Select protobuf's pure Python implementation if the installed MindSpore is older than 2.10.

    MindSpore 2.7 works with no other. It asks for that itself, but too late if onnx was imported first.
    """
    with suppress(metadata.PackageNotFoundError):
        if [int(part) for part in metadata.version("mindspore").split(".")[:2]] < [2, 10]:
            os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
