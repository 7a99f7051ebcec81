"""Run a recipe as a job on Huawei Cloud's ModelArts."""

from collections.abc import Sequence
from importlib import import_module

from recipes.commands.running import exit_on_error
from trainers.errors import InputError
from trainers.settings import suggestion

# Each is the function `WORD_command` of its module.
_WORDS = {
    "submit": ("submit", "check a recipe here, send it, and start a job"),
    "status": ("jobs", "say where a job stands"),
    "logs": ("jobs", "print a job's log"),
    "list": ("jobs", "list the project's jobs, newest first"),
    "stop": ("jobs", "stop a job"),
    "download": ("download", "fetch a job's run"),
    "flavors": ("offers", "list the hardware on offer"),
    "engines": ("offers", "list the preset engines"),
}


def main(arguments: Sequence[str]) -> None:
    word, *rest = arguments or ["--help"]
    if word in ("-h", "--help"):
        print(f"usage: python -m recipes modelarts WORD [flags]    (WORD --help lists its flags)\n\n{__doc__}\n")
        print(*(f"  {name:<10}{purpose}" for name, (_, purpose) in _WORDS.items()), sep="\n")
        return
    with exit_on_error():
        if word not in _WORDS:
            raise InputError(f"Unknown word {word!r}.{suggestion(word, _WORDS)} The words are {', '.join(_WORDS)}.")
        getattr(import_module(f"{__name__}.{_WORDS[word][0]}"), f"{word}_command")(rest)
