"""Run a recipe as a job on Huawei Cloud's ModelArts."""

from collections.abc import Sequence
from importlib import import_module

from recipes.commands.flags import first_word

_COMMANDS = {
    "submit": "check a recipe here, send it, and start a job",
    "status": "print a job's status",
    "logs": "print a job's log",
    "list": "list the project's jobs, newest first",
    "stop": "stop a job",
    "download": "fetch a job's run",
    "flavors": "list the hardware on offer",
    "engines": "list the preset engines",
}


def modelarts_command(arguments: Sequence[str]) -> None:
    word, rest = first_word("recipes modelarts", arguments, commands=_COMMANDS)
    module = import_module(f"{__name__}.submit" if word == "submit" else f"{__name__}.jobs")
    getattr(module, f"{word}_command")(rest)
