"""The program that runs inside a job. It downloads the starting model, and runs the recipe."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

import recipes
from recipes.commands.running import exit_on_error
from trainers.storage import files
from trainers.storage.remote import download, open_store
from trainers.utils.addresses import Address
from trainers.utils.console import say
from trainers.utils.errors import RunError
from trainers.utils.machine import is_follower

# --init-from knows a folder of weights alone by this name.
_FOLDERS = {"model": "model", "init_from": "best", "teacher": "teacher"}


def main(arguments: Sequence[str]) -> None:
    job_file, *from_platform = arguments
    job = json.loads(Path(job_file).read_bytes())
    settings = Path("settings.json").absolute()
    with exit_on_error(), FileLock("fetching.lock"):  # one of a node's processes fetches, and the others wait
        if job["restart_mark"]:
            _fail_once(Address.parse(job["restart_mark"]), Path(job_file))
        if not settings.exists():
            folders = {name: _fetch(job, name) for name in job["folders"]}
            files.replace_file(settings, files.json_file(job["settings"] | folders))
    getattr(recipes, job["recipe"]).main(["--config", str(settings), *from_platform])


def _fail_once(mark: Address, content: Path) -> None:
    """Fail unless the job has failed here before.

    The mark of that is in OBS, since a restart may get a new container.
    """
    if is_follower() or os.environ.get("VC_TASK_INDEX", "0") != "0":
        return  # another copy would find the mark within the same start, and take that for a restart
    store = open_store()
    if mark.name not in store.names(Address(mark.bucket, mark.key.rpartition("/")[0])):
        store.put(content, mark)
        raise RunError("The job fails on purpose, for --test-restart. ModelArts should now start it again.")
    say("The job has failed once, for --test-restart, and now goes on.")


def _fetch(job: dict[str, Any], setting: str) -> str:
    store, folder = open_store(), Path(_FOLDERS[setting]).absolute()
    for address in job["folders"][setting]:
        _digest, _, name = address.removeprefix(f"{job['files']}/").partition("/")
        download(store, Address.parse(address), folder, name)
    return str(folder)


if __name__ == "__main__":
    main(sys.argv[1:])
