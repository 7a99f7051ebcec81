"""How a command starts and ends: its settings, its one message on failure, its exit status."""

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, TextIO, TypeVar

from recipes.commands.flags import Parser, read_settings, without_overridden
from trainers.config.run import RunConfig, with_output_dir
from trainers.modelarts.cluster import Cluster
from trainers.utils.addresses import paths_of
from trainers.utils.console import join_command, printable, say
from trainers.utils.errors import Interrupted, RecipeError

C = TypeVar("C", bound=RunConfig)
_RIVALS = {
    "output_dir": "train_url",
    "train_url": "output_dir",
    "resume": "overwrite",
    "overwrite": "resume",
    "epochs": "max_steps",
    "device": "gpu_ids",
    "gpu_ids": "device",
}
_FROM_PLATFORM = ("data_url", "train_url", *Cluster.names())  # ModelArts passes these empty where it has no value
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # with the usual 700, a short run spends a tenth of its time on garbage
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def recipe_main(name: str, settings: type[C], run: Callable[[C], object], arguments: Sequence[str] | None) -> None:
    atexit.register(gc.freeze)  # or the exit would wait while the frameworks' objects are collected
    _run(name, ["-m", f"recipes.{name}"], settings, run, sys.argv[1:] if arguments is None else arguments)


def command_line(settings: type[C], run: Callable[[C], object]) -> None:
    """Make this script a recipe, with a flag for each of the `settings`, `--config`, and a recipe's exit statuses."""
    _run(Path(sys.argv[0]).stem, sys.argv[:1], settings, run, sys.argv[1:])


def _run(
    name: str, program: list[str], settings: type[C], run: Callable[[C], object], arguments: Sequence[str]
) -> None:
    from trainers.runs.folder import RunFolder  # only now, so that `python -m recipes` lists its words at once

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with exit_on_error():
        flags, saved = read_recipe_flags(" ".join(program), settings, arguments)
        cluster = Cluster.of({each: flags.pop(each) for each in list(flags) if each not in settings.names()})
        config = with_output_dir(settings.of(saved | flags), name)
        if launch := cluster.launch_command(config):
            os.execv(launch[0], [*launch, *program, *arguments])
        folder = RunFolder(str(config.output_dir))
        earlier_starts = folder.start_times()
        try:
            run(config)
        except KeyboardInterrupt as stop:
            # Until an overwriting run has started, --resume would continue the run that it was to replace.
            order = "--overwrite" if config.overwrite and folder.start_times() <= earlier_starts else "--resume"
            kept = [argument for argument in arguments if argument not in ("--overwrite", "--resume")]
            named = config.train_url or {"output_dir", "train_url"} & flags.keys()
            place = [] if named else ["--output-dir", str(config.output_dir)]
            command = join_command([sys.executable, *program, *kept, *place, order])
            stop.args = (f"{str(stop) or 'Interrupted.'} To continue:\n{command}",)
            raise


def read_recipe_flags(
    program: str, settings: type[RunConfig], arguments: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the flags, and those settings of the --config file that the flags do not override."""
    parser = Parser("", settings.__doc__)
    parser.usage = f"python {program.replace('%', '%%')} [flags]"
    parser.add_flag("config", metavar="FILE", help="settings in YAML or JSON; flags override them")
    parser.add_settings(settings)
    parser.add_settings(Cluster)
    flags = {each: value for each, value in parser.parse(arguments).items() if value or each not in _FROM_PLATFORM}
    return flags, _from_file(Path(flags.pop("config")).expanduser(), flags) if "config" in flags else {}


@contextmanager
def exit_on_error() -> Iterator[None]:
    earlier_handler = signal.signal(signal.SIGTERM, _interrupt)
    try:
        try:
            yield
        finally:
            sys.stdout.flush()  # at exit, a failure could no longer be handled
    except RecipeError as error:
        _fail(str(error), error.exit_status)
    except KeyboardInterrupt as stop:
        say(str(stop) or "Interrupted.")
        sys.exit(stop.exit_status if isinstance(stop, Interrupted) else 128 + signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _drop_unwritten(sys.stdout)
        sys.exit(141)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        _fail(f"Could not write {error.filename or 'the output'}: {error.strerror}. Make room, and run it again.", 1)
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _fail(message: str, status: int) -> NoReturn:
    with suppress(OSError):  # the log may be on the full disk too
        print(f"error: {printable(message)}", file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        _drop_unwritten(stream)
    sys.exit(status)


def _drop_unwritten(stream: TextIO) -> None:
    """Discard output that cannot be written. Otherwise Python would try again at exit, and complain."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise Interrupted(number)


def _from_file(path: Path, flags: Mapping[str, Any]) -> dict[str, Any]:
    from trainers.runs.folder import RunFolder
    from trainers.runs.migrations import migrate_config
    from trainers.workflows.encoders import defaults_that_come_with

    saved = migrate_config(read_settings(path))
    # A run's own config.json continues or replaces the run that it lies in, and otherwise repeats it in a new folder.
    if path == RunFolder(path.parent).config and RunFolder(path.parent).identity.exists():
        saved["output_dir"] = path.parent if {"resume", "overwrite"} & flags.keys() else None
        saved["train_url"] = None
        if "backend" in flags or saved.get("backend") != "torch":  # torch chose them, and the run may have left it
            saved.pop("kernels", None)
        if flags.get("model", saved.get("model")) != saved.get("model"):
            chosen = defaults_that_come_with(saved.get("model"))
            saved = {name: value for name, value in saved.items() if (name, value) not in chosen}
        if "data_url" in flags and (folder := saved.get("data_url")):  # the run made its files' paths absolute
            files = [
                split for split in ("train", "dev", "test", "unlabelled", "labels_file", "rules") if saved.get(split)
            ]
            prefix = f"{folder.rstrip('/')}/"
            saved |= {split: [path.removeprefix(prefix) for path in paths_of(saved[split])] for split in files}
    return without_overridden(saved, flags, _RIVALS)
