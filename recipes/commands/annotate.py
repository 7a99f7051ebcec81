"""The command that gets labels from a chat model: annotate."""

from collections.abc import Sequence
from typing import Any

from recipes.commands.flags import Parser, take
from trainers.annotate.settings import READING_OPTIONS, AnnotateSettings, ChatSettings
from trainers.config.settings import flag
from trainers.utils.console import show
from trainers.utils.errors import InputError
from trainers.utils.libraries import require

_REQUIRED = ("input", "labels_file", "llm_url", "llm_model", "output")


def annotate_command(arguments: Sequence[str]) -> None:
    """Label texts with your chat model, and write a file to train on. Any key is read from LLM_API_KEY."""
    words = "annotate --input POOL --labels-file FILE --llm-url URL --llm-model NAME --output FILE"
    parser = Parser(words, annotate_command.__doc__)
    # The usual action would print a URL that is given twice, with any key in it.
    parser.add_flag("llm_url", action="store", help=ChatSettings.rule("llm_url").help)
    for group in (AnnotateSettings, ChatSettings, *READING_OPTIONS.values()):
        parser.add_settings(group)
    flags = parser.parse(arguments)
    if missing := [flag(name) for name in _REQUIRED if not flags.get(name)]:
        raise InputError(f"annotate needs {', '.join(missing)}. --help lists the flags.")
    settings, chat = take(AnnotateSettings, flags), take(ChatSettings, flags)
    reading = take(READING_OPTIONS[settings.task], flags)
    if flags:
        raise InputError(f"{flag(next(iter(flags)))} does not apply to --task {settings.task}.")
    require("annotate", "annotate", "openai")

    from trainers.annotate.workflow import annotate

    annotate(settings, chat, reading, _show_scores)


def _show_scores(scores: dict[str, Any]) -> None:
    from recipes.commands.inference import scores_table
    from trainers.report.cautions import LABEL_TABLES
    from trainers.tasks.headline import headline

    tables = [scores_table(scores[name]) for name in LABEL_TABLES if name in scores]
    show("\n\n".join([f"test: {headline(scores)}", *tables]))
