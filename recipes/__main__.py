"""`python -m recipes WORD ...` runs a recipe or a command."""

import sys
from importlib import import_module

from recipes.commands.flags import RECIPES, first_word
from recipes.commands.running import exit_on_error

_COMMANDS = {
    "predict": "predict with a run's exported model",
    "serve": "serve predictions over HTTP, with a demo page",
    "evaluate": "score a run's export on a labelled file",
    "select": "choose the inputs that are most worth labelling",
    "annotate": "label texts with your chat model, to train on",
    "compare": "lay runs side by side, and tell whether a new one may replace the old",
    "drift": "tell whether new inputs differ from those that a model was scored on",
    "export": "export a finished run, also in fp16 and int8",
    "bench": "time a run's exports beside the framework",
    "convert": "convert a model made elsewhere: to fp16, for Paddle.js, or to a run",
    "modelarts": "run a recipe as a job on Huawei Cloud, and fetch its run",
}


# Each command is the function `WORD_command` in this module of `recipes.commands`, which is imported on first use.
_MODULES = {
    **dict.fromkeys(("predict", "serve", "evaluate"), "inference"),
    "select": "select",
    **dict.fromkeys(("compare", "drift"), "monitoring"),
    **dict.fromkeys(("export", "bench"), "runs"),
    "annotate": "annotate",
    "convert": "convert",
    "modelarts": "modelarts",
}


def main() -> None:
    with exit_on_error():
        word, arguments = first_word("recipes", sys.argv[1:], recipes=RECIPES, commands=_COMMANDS)
        if word in RECIPES:
            import_module(f"recipes.{word}").main(arguments)
        else:
            module = import_module(f"recipes.commands.{_MODULES[word]}")
            getattr(module, f"{word}_command")(arguments)


if __name__ == "__main__":
    main()
