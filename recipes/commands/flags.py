"""Reads a command line: its first word, the flags of settings classes, and settings from a file."""

import argparse
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin, get_type_hints

from trainers.config.reading import IntentOptions, NerOptions, TableOptions, TextOptions
from trainers.config.settings import Rule, S, Settings, flag, setting_name, suggestion, without_none
from trainers.utils.console import warn
from trainers.utils.errors import InputError

RECIPES = {
    "iris": "compare optimizers on Fisher's irises",
    "tabular": "classify the rows of a table",
    "text": "classify texts, or pairs of texts",
    "ner": "find named entities",
    "intents": "find the intent and the slots of a request",
    "relations": "find entities, and the relations between them",
}


class _Store(argparse.Action):
    """Keeps the last value of a repeated flag, so that a script can override its own flags, and warns of it."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest, values)) != values:
            first, last = (" ".join(each) if isinstance(each, list) else each for each in (earlier, values))
            way_out = " To give several, list them after one flag." if isinstance(values, list) else ""
            warn(f"{option} was given as {first!r} and as {last!r}. Only the last counts.{way_out}")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """Returns only the flags that were given, as text. The settings convert and check them."""

    def __init__(self, words: str, description: str | None) -> None:
        usage = f"python -m recipes {words} [flags]"
        super().__init__(usage=usage, description=description, allow_abbrev=False, argument_default=argparse.SUPPRESS)
        self._flags = ["--help"]
        self._file_flags: list[str] = []
        self._takes_run = False
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that "-0.5,1" is a value, and not a flag

    def add_flag(self, name: str, **options: Any) -> None:
        self._flags.append(flag(name))
        self.add_argument(flag(name), **{"action": _Store, **options})

    def add_files(self, name: str, **options: Any) -> None:
        """Add a flag for data, which takes several files and may be repeated."""
        self._file_flags.append(name)
        self.add_flag(name, action="extend", nargs="+", metavar="FILE", **options)

    def add_run(self, help: str, unless: str | None = None) -> None:
        """Take a run's folder. It is required, `unless` that setting is given."""
        self._takes_run, self._in_place_of_run = True, unless
        self.add_argument("run", nargs="?", metavar="RUN", help=help)

    def add_settings(self, settings: type[Settings]) -> None:
        """Add a flag for each field of a settings class."""
        for name, hint in get_type_hints(settings).items():
            if flag(name) not in self._flags and settings.rule(name).has_flag:
                self._add_setting(name, without_none(hint), getattr(settings, name), settings.rule(name))

    def _add_setting(self, name: str, kind: Any, default: Any, rule: Rule) -> None:
        options: dict[str, Any] = {"help": rule.help.replace("%", "%%")}
        if kind is object:  # a setting for data
            self.add_files(name, **options)
            return
        if get_origin(kind) is tuple:
            kind = get_args(kind)[0]
            default = " ".join(map(str, default or ())) or None
            options["nargs"] = "*"
        if kind is bool and default:
            options["action"] = argparse.BooleanOptionalAction
            self._flags.append(flag(f"no_{name}"))
        elif kind is bool:
            options["action"] = "store_true"
        else:
            options["metavar"] = _metavar(kind)
            if default not in (None, ""):
                options["help"] += f" (default: {default})"
        if rule.alone is not None:
            options |= {"nargs": "?", "const": rule.alone}
            options["help"] += f" (alone: {rule.alone})"
        self.add_flag(name, **options)

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        for argument in arguments:
            name = argument.partition("=")[0]
            if name.startswith("--") and " " not in name and flag(setting_name(name[2:])) not in self._flags:
                raise InputError(f"Unknown flag {name}.{suggestion(name, self._flags)} --help lists the flags.")
        flags = vars(self.parse_args(list(map(self._hyphenated, arguments))))
        # As in `--input FILE RUN`, where the flag has taken both.
        if self._takes_run and flags.keys().isdisjoint(("run", self._in_place_of_run)):
            lists = [flags[name] for name in self._file_flags if len(flags.get(name, ())) > 1]
            if not lists:
                self.error("the following arguments are required: RUN")
            flags["run"] = lists[0].pop()
        return flags

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. --help lists the flags.")

    def _hyphenated(self, argument: str) -> str:
        name, equals, value = argument.partition("=")
        usual = flag(setting_name(name[2:]))
        return usual + equals + value if name.startswith("--") and usual in self._flags else argument


def _metavar(kind: Any) -> str | None:
    if get_origin(kind) is Literal:
        return "|".join(map(str, get_args(kind)))
    return {int: "N", float: "X"}.get(kind)


def export_parser(word: str, description: str | None, run: str = "a run's folder, or its export/ alone") -> Parser:
    """Return a parser for a command that takes a run and reads data files for it."""
    parser = Parser(f"{word} RUN", description)
    parser.add_run(run)
    add_reading_flags(parser)
    return parser


def add_reading_flags(parser: Parser) -> None:
    for options in (TextOptions, NerOptions, IntentOptions, TableOptions):
        parser.add_settings(options)


def take(settings: type[S], flags: dict[str, Any]) -> S:
    """Build the settings from their flags, and remove those from `flags`."""
    return settings.of({name: flags.pop(name) for name in settings.names() if name in flags})


def without_overridden(saved: Mapping[str, Any], flags: Iterable[str], rivals: Mapping[str, str]) -> dict[str, Any]:
    """Return a file's settings without those that a flag overrides under another name.

    `rivals` maps each such flag to the setting that it overrides.
    """
    overridden = {rivals.get(name) for name in flags}
    return {name: value for name, value in saved.items() if name not in overridden}


def read_settings(path: Path) -> dict[str, Any]:
    import yaml  # slow to import

    try:
        content = path.read_bytes()
        try:
            settings = json.loads(content)  # first, because YAML forbids the tabs that JSON allows
        except ValueError:
            settings = yaml.safe_load(content)
    except OSError as error:
        raise InputError(f"--config {path} cannot be read: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"--config {path} is neither JSON nor plain YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"--config {path} must map settings to values, such as `epochs: 3`.")
    return {setting_name(str(name)): value for name, value in settings.items()}


def first_word(command: str, arguments: Sequence[str], **sections: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return the first argument and the rest. If there is none, list each section's words and exit."""
    word, *rest = arguments or ["--help"]
    if word in ("-h", "--help"):
        print(f"usage: python -m {command} WORD [flags]    (WORD --help lists its flags)")
        for title, words in sections.items():
            print(f"\n{title}:", *(f"  {name:<12}{purpose}" for name, purpose in words.items()), sep="\n")
        sys.exit(0)
    known = [name for words in sections.values() for name in words]
    if word not in known:
        raise InputError(f"Unknown word {word!r}.{suggestion(word, known)} The words are {', '.join(known)}.")
    return word, rest
