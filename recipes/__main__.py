"""`python -m recipes WORD ...` runs a recipe or a command."""

import sys
from importlib import import_module

from recipes.commands.flags import RECIPES, first_word
from recipes.commands.running import exit_on_error

_COMMANDS = {
    "predict": "answer from a run's export",
    "serve": "answer over HTTP, with a demo page",
    "evaluate": "score a run's export on a labelled file",
    "select": "choose the inputs that are most worth labelling",
    "compare": "lay runs side by side, and test their difference",
    "export": "export a finished run, also in fp16 and int8",
    "bench": "time a run's exports beside the framework",
    "convert": "convert a model made elsewhere: to fp16, for Paddle.js, or to a run",
    "modelarts": "run a recipe as a job on Huawei Cloud, and fetch its run",
}


def main() -> None:
    with exit_on_error():
        word, arguments = first_word("recipes", sys.argv[1:], recipes=RECIPES, commands=_COMMANDS)
        import_module(f"recipes.{word}" if word in RECIPES else f"recipes.commands.{word}").main(arguments)


if __name__ == "__main__":
    main()
