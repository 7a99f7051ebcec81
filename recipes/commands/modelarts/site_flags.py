"""The flags that every `modelarts` command takes: those of the site, and a --config file."""

from pathlib import Path
from typing import Any

from recipes.commands.flags import Parser, read_settings, without_overridden
from trainers.modelarts.settings import JobSettings, Site

_RIVALS = {"engine": "image", "image": "engine"}


def site_parser(words: str, description: str | None, settings: type[Site] = Site) -> Parser:
    parser = Parser(f"modelarts {words}", description)
    parser.add_flag("config", metavar="FILE", help="job settings in YAML or JSON; flags override them")
    parser.add_settings(settings)
    return parser


def with_file(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the --config file, overridden by the flags."""
    saved = read_settings(Path(flags.pop("config")).expanduser()) if "config" in flags else {}
    return without_overridden(saved, flags, _RIVALS) | flags


def take_site(flags: dict[str, Any]) -> Site:
    """Build the `Site` from its flags and the --config file, and remove those from `flags`.

    The file may also hold settings for `submit`, which are ignored here.
    """
    given = with_file({name: flags.pop(name) for name in ("config", *Site.names()) if name in flags})
    for_submit = set(JobSettings.names()) - set(Site.names())
    return Site.of({name: value for name, value in given.items() if name not in for_submit})
