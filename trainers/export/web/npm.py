"""The packages of a lock file, fetched once by the user's own `npm ci` and kept in their cache folder."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from trainers.storage import files
from trainers.utils.console import say
from trainers.utils.errors import InputError, RunError

_FLAGS = ("--ignore-scripts", "--no-bin-links", "--no-audit", "--no-update-notifier", "--no-color", "--loglevel=error")


def install(project: Path) -> Path:
    """Return the node_modules for the package-lock.json in `project`. No package's script is run."""
    from filelock import FileLock  # slow to import

    folder = _cached(project)
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.is_dir():  # another process may have fetched them while this one waited
                    # npm can outlive a killed process, so it writes where no later one will look.
                    with tempfile.TemporaryDirectory() as scratch, files.creating_folder(folder) as kept:
                        shutil.move(_fetch(project, Path(scratch)), kept)
    except OSError as error:
        raise RunError(
            f"Could not keep npm's packages in {folder.parent}: {error}. XDG_CACHE_HOME names another cache folder."
        ) from error
    return folder / "node_modules"


def check_installable(project: Path) -> None:
    """Raise if `install` would need npm and it is missing. Nothing is fetched."""
    if not _cached(project).is_dir():
        _npm()


def _cached(project: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "classifier-recipes" / "npm" / files.sha256_of(project / "package-lock.json")[:16]


def _npm() -> str:
    if npm := shutil.which("npm"):
        return npm
    raise InputError("The first web export needs npm, which is not on the PATH. Install Node.js, which has it.")


def _fetch(project: Path, scratch: Path) -> Path:
    command = [_npm(), "ci", *_FLAGS, f"--prefix={scratch}"]
    for name in ("package.json", "package-lock.json"):
        shutil.copyfile(project / name, scratch / name)
    say("Fetching the browser's runtime with npm.")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    modules = scratch / "node_modules"
    if done.returncode or not (modules / ".package-lock.json").is_file():  # which npm writes last
        reason = "; ".join(re.findall(r"^npm (?:error|ERR!) (.+)", done.stderr, re.MULTILINE)[:3])
        raise RunError(
            f"npm could not fetch the browser's runtime: {reason.rstrip('.') or 'it gave no reason'}. "
            "Check the connection, and the registry that `npm config get registry` names."
        )
    return modules
