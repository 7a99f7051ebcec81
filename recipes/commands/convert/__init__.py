"""`python -m recipes convert KIND ...` converts a model made elsewhere. Each kind is a module here."""

from collections.abc import Sequence
from importlib import import_module

from recipes.commands.running import exit_on_error
from trainers.errors import InputError
from trainers.settings import suggestion

_KINDS = {
    "fp16": "an ONNX transformer to half precision",
    "paddlejs": "a Paddle or ONNX model for the Paddle.js runtime in a browser",
    "checkpoint": "weights that were trained elsewhere, to a run",
}


def main(arguments: Sequence[str]) -> None:
    kind, *flags = arguments or ["--help"]
    if kind in ("-h", "--help"):
        print("usage: python -m recipes convert KIND [flags]    (KIND --help lists its flags)")
        print("\nkinds:", *(f"  {name:<12}{purpose}" for name, purpose in _KINDS.items()), sep="\n")
        return
    with exit_on_error():
        if kind not in _KINDS:
            raise InputError(f"Unknown kind {kind!r}.{suggestion(kind, _KINDS)} The kinds are {', '.join(_KINDS)}.")
    import_module(f"{__name__}.{kind}").main(flags)
