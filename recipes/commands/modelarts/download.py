"""Fetch a job's run. `predict`, `evaluate` and `export` take the folder as it is."""

from collections.abc import Sequence
from pathlib import Path

from recipes.commands.modelarts.shared import site_parser, take_site
from trainers.modelarts.service import Service
from trainers.modelarts.settings import Site
from trainers.storage import files, locks
from trainers.storage.obs_store import ObsStore
from trainers.storage.remote import download
from trainers.utils.addresses import Address, absolute, is_remote
from trainers.utils.console import show, warn
from trainers.utils.errors import InputError, RunError


def download_command(arguments: Sequence[str]) -> None:
    parser = site_parser("download JOB [FOLDER]", __doc__)
    parser.add_argument("job", metavar="JOB", help="the job's id, or its run's obs:// address")
    parser.add_argument("folder", metavar="FOLDER", nargs="?", default=None, help="a new one (default: under runs/)")
    parser.add_flag("checkpoints", action="store_true", help="fetch the checkpoints too, to resume the run here")
    flags = parser.parse(arguments)
    site = take_site(flags)
    store = ObsStore(site.obs_url())
    source, name = _find(flags["job"], site)
    target = Path(absolute(flags["folder"] or Path("runs", name)))
    _check_free(target)

    names = [name for name in store.names(source) if "checkpoints" in flags or "checkpoints" not in name.split("/")]
    if not names:
        raise RunError(f"{source} holds nothing. `modelarts logs` tells whether the job came as far as training.")
    try:
        with locks.sole_writer(target), files.creating_folder(target.resolve()) as folder:
            for name in names:
                download(store, source / name, folder, name)
    except OSError as error:
        raise RunError(f"Could not write {target}: {error}.") from error
    show(f"run: {target}")


def _check_free(target: Path) -> None:
    try:
        in_use = target.exists() and (not target.is_dir() or any(target.iterdir()) or target.samefile("."))
    except OSError as error:
        raise InputError(f"{target} cannot be used: {error.strerror}. Name another folder after the job.") from None
    if in_use:
        raise InputError(f"{target} is in use. Name a new folder after the job.")


def _find(given: str, site: Site) -> tuple[Address, str]:
    """The run's address, and a name for its folder."""
    if is_remote(given):
        address = Address.parse(given, "JOB")
        return address, address.name or address.bucket
    job = Service(site.modelarts_url()).job(given)
    if not job.output or not is_remote(job.output):
        raise InputError(f"The job {job.name} has no obs:// address as its train_url. Give its run's address instead.")
    if job.phase != "Completed":
        warn(f"The job is {job.phase}, so its run may lack files.")
    return Address.parse(job.output), Path(job.name).name
