"""Settings are frozen dataclasses: the one source of flags, help, defaults and validation."""

import argparse
import dataclasses
import difflib
import math
import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError

S = TypeVar("S", bound="Settings")


@dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes, beyond its type."""

    help: str
    at_least: float | None = None
    above: float | None = None
    below: float | None = None
    at_most: float | None = None
    alone: float | None = None  # what the flag means without a value, and what true means
    alters_result: bool = True  # a resume refuses a change to such a setting
    has_flag: bool = True  # or else only a saved run gives it a value
    none_is_off: bool = False  # or else None means that the run chooses a value


def setting(default: Any, help: str, **rule: Any) -> Any:
    """Declare a field. A subclass may give it another default and keeps the rule."""
    return dataclasses.field(default=default, metadata={"rule": Rule(help, **rule)})


def operational(default: Any, help: str, **rule: Any) -> Any:
    """Declare a setting that may change when a run resumes. Data and models are compared by their content."""
    return setting(default, help, alters_result=False, **rule)


def optional(help: str, **rule: Any) -> Any:
    """Declare a setting that is off unless it is given."""
    return setting(None, help, none_is_off=True, **rule)


def stored(default: Any, help: str) -> Any:
    """Declare a setting without a flag. Only a saved run gives it another value, so that it resumes as it began."""
    return setting(default, help, has_flag=False)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def setting_name(word: str) -> str:
    """Return the setting that a key, or a flag without its dashes, stands for."""
    return "unlabelled" if word == "unlabeled" else word.replace("-", "_")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known word nearest to this one, or an empty string if none is near."""
    stem, by_stem = word.lstrip("-").lower(), {each.lstrip("-").lower(): each for each in known}
    longer = [each for each in by_stem if each.startswith(stem)] if len(stem) > 2 else []
    nearest = difflib.get_close_matches(stem, by_stem, n=1, cutoff=0.75) or sorted(longer, key=len)
    return f" Did you mean {by_stem[nearest[0]]}?" if nearest else ""


def without_none(kind: Any) -> Any:
    """Return `X` for `X | None`."""
    if get_origin(kind) in (Union, UnionType):
        return next(member for member in get_args(kind) if member is not NoneType)
    return kind


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Converts and checks every field on construction, whether it came from a flag, a file or Python."""

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(type(self)).items():
            value = getattr(self, name)
            if value is not None or NoneType not in get_args(kind):
                object.__setattr__(self, name, _convert(name, value, without_none(kind), self.rule(name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def rule(cls, name: str) -> Rule:
        declared = (vars(base).get("__dataclass_fields__", {}).get(name) for base in cls.__mro__)
        return next((field.metadata["rule"] for field in declared if field and field.metadata), Rule(""))

    @classmethod
    def of(cls: type[S], given: "S | Mapping[str, Any] | argparse.Namespace | None") -> S:
        """Build from any mapping, whose keys may be spelt with hyphens or underscores."""
        if isinstance(given, cls):
            return given
        mapping = vars(given) if isinstance(given, argparse.Namespace) else {} if given is None else given
        if not isinstance(mapping, Mapping):
            raise InputError(f"The settings must be a mapping or a {cls.__name__}, not a {type(given).__name__}.")
        values = {setting_name(str(key)): value for key, value in mapping.items()}
        for name in values:
            if name not in cls.names():
                raise InputError(f"Unknown setting {name!r}.{suggestion(name, cls.names())}")
        return cls(**values)

    def changed(self, names: Iterable[str]) -> dict[str, Any]:
        """Return those of the named settings that do not have their default, with their values."""
        return {name: value for name in names if (value := getattr(self, name)) != getattr(type(self), name)}

    def with_defaults(self: S, **defaults: Any) -> S:
        """Fill the settings that were left at None."""
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **unset)

    def resuming(self: S, saved: Mapping[str, Any]) -> S:
        """Take from a run's saved settings all that the run chose by itself, whatever it would choose today."""
        chosen = {}
        for name in saved.keys() & self.names():
            rule = self.rule(name)
            is_left_open = getattr(self, name) is None and not rule.none_is_off
            # A setting that does not alter the result is saved only by a migration.
            if is_left_open or not rule.has_flag or not rule.alters_result:
                chosen[name] = saved[name]
        return dataclasses.replace(self, **chosen)


def _convert(name: str, value: Any, kind: Any, rule: Rule) -> Any:
    def refuse(wanted: str) -> InputError:
        return InputError(f"{flag(name)} must be {wanted}, not {value!r}.")

    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind is object:  # data: one path, several, or records in memory
        paths = paths_of(value)
        return paths[0] if len(paths) == 1 else tuple(paths) or value
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(name, item, get_args(kind)[0], rule) for item in items)
    if get_origin(kind) is Literal:
        word = ("no", "yes")[value] if isinstance(value, bool) else str(value)  # YAML reads them as booleans
        alike = [choice for choice in get_args(kind) if str(choice).lower() == word.lower()]
        if not alike or value is None:
            raise refuse("one of " + ", ".join(map(str, get_args(kind))))
        return value if value in alike else alike[0]
    if kind is bool:
        if not isinstance(value, bool):
            raise refuse("true or false")
        return value
    if kind is str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise refuse("text")
        return str(value)

    if isinstance(value, bool) and rule.alone is not None:
        return rule.alone * value
    number = _number(value, kind)
    if number is None:
        raise refuse("a whole number" if kind is int else "a finite number")
    bounds = [("at least", rule.at_least, operator.ge), ("above", rule.above, operator.gt)]
    bounds += [("below", rule.below, operator.lt), ("at most", rule.at_most, operator.le)]
    for words, bound, holds in bounds:
        if bound is not None and not holds(number, bound):
            raise refuse(f"{words} {bound}")
    return number


def _number(value: Any, kind: type) -> float | None:
    # Text is taken too: flags arrive as text, and YAML reads 1e-4 as text.
    if isinstance(value, bool) or not isinstance(value, str | (numbers.Integral if kind is int else numbers.Real)):
        return None
    try:
        number: float = kind(value)
        return number if math.isfinite(number) else None
    except (ValueError, OverflowError):
        return None
