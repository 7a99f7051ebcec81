"""Writes docs/flags.md from the commands' own parsers: `python -m tests.flag_reference`."""

import re
from collections import defaultdict
from unittest import mock

from recipes.commands.flags import Parser
from tests.support import ROOT, cli

PAGE = ROOT / "docs" / "flags.md"
INTRODUCTION = """# Flags

`python -m recipes COMMAND --help` lists one command's flags. A flag takes hyphens or underscores. In `--config`
or in Python, a recipe's flag is a key of the same name. This page is [generated](contributing.md#rules).
"""


def parsers(*words):
    """Return the parser of each command that starts with these words, by the command's name."""
    with mock.patch.object(Parser, "print_help", autospec=True) as print_help:
        listing = cli(*words, "--help").out
    if print_help.called:
        return {" ".join(words): print_help.call_args[0][0]}
    return {name: each for word in re.findall(r"(?m)^  (\S+)", listing) for name, each in parsers(*words, word).items()}


def table(commands):
    takers = defaultdict(list)
    for command, parser in commands.items():
        for action in parser._actions:
            if action.option_strings and action.dest != "help":
                value = "" if action.nargs == 0 else f" {action.metavar or action.dest.upper()}"
                usage = ", ".join(action.option_strings) + value + " ..." * (action.nargs == "*")
                takers[usage, action.help.replace("%%", "%")].append(command.split()[-1])
    yield "| Flag | Meaning | For |\n|---|---|---|"
    for (usage, meaning), names in sorted(takers.items()):
        cells = f"`{usage}`", meaning, "all" if len(names) == len(commands) else ", ".join(names)
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page():
    sections = defaultdict(dict)
    for command, parser in parsers().items():
        group = "Recipes" if "--epochs" in parser._option_string_actions else "Commands on a run"
        sections[f"`{command.split()[0]}`" if " " in command or command == "annotate" else group][command] = parser
    return INTRODUCTION + "".join(
        f"\n## {title}\n\n" + "\n".join(table(each)) + "\n" for title, each in sections.items()
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
