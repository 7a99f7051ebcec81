"""The `modelarts` commands that query the service: status, logs, list, stop, download, flavors and engines."""

import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from recipes.commands.flags import Parser
from recipes.commands.modelarts.site_flags import site_parser, take_site
from trainers.config.settings import Settings, setting
from trainers.modelarts.engines import most_nodes, why_unsuitable
from trainers.modelarts.service import Job, LogPrinter, Service, follow
from trainers.modelarts.settings import Site
from trainers.storage import files
from trainers.storage.access import ServiceError
from trainers.storage.remote import ObsStore, download
from trainers.utils.addresses import Address, absolute, is_remote
from trainers.utils.console import say, show, warn
from trainers.utils.errors import InputError, RunError


@dataclass(frozen=True, kw_only=True)
class LogSettings(Settings):
    node: int = setting(0, "the node whose log is printed", at_least=0)
    wait: bool = setting(False, "follow the log, and exit with the job's outcome")


@dataclass(frozen=True, kw_only=True)
class ListSettings(Settings):
    limit: int | None = setting(None, "list only this many (default: all)", at_least=1)


def status_command(arguments: Sequence[str]) -> None:
    flags = _job_parser("status", "Print a job's status.").parse(arguments)
    job = Service(take_site(flags).modelarts_url()).job(flags["job"])
    facts = {"id": job.id, "name": job.name, "phase": job.phase, "created": _created(job)}
    facts |= {"ran for": str(timedelta(seconds=job.seconds)), "run": job.output or "unknown"}
    show("\n".join([*(f"{name}: {value}" for name, value in facts.items()), *job.problems]))


def logs_command(arguments: Sequence[str]) -> None:
    parser = _job_parser("logs", "Print a job's log.")
    parser.add_settings(LogSettings)
    flags = parser.parse(arguments)
    site, id = take_site(flags), flags.pop("job")
    settings, service = LogSettings.of(flags), Service(site.modelarts_url())
    if settings.wait:
        wait_for(service, id, settings.node)
    else:
        LogPrinter().print_new(*service.log(id, settings.node), final=True)


def list_command(arguments: Sequence[str]) -> None:
    parser = site_parser("list", "List the project's jobs, newest first.")
    parser.add_settings(ListSettings)
    flags = parser.parse(arguments)
    site, limit = take_site(flags), ListSettings.of(flags).limit
    if jobs := list(itertools.islice(Service(site.modelarts_url()).jobs(), limit)):
        show_table(["id", "phase", "created", "name"], [(job.id, job.phase, _created(job), job.name) for job in jobs])
    else:
        say("This project has no jobs.")


def stop_command(arguments: Sequence[str]) -> None:
    flags = _job_parser("stop", "Stop a job. Its checkpoints stay in OBS.").parse(arguments)
    service, id = Service(take_site(flags).modelarts_url()), flags["job"]
    try:
        service.stop(id)
    except ServiceError as error:
        # The service refuses to stop a job that has ended, or is ending.
        if error.status != 400 or not ((job := service.job(id)).has_ended or job.phase == "Terminating"):
            raise
    show(f"{id}: {service.job(id).phase}")


def wait_for(service: Service, id: str, node: int = 0) -> None:
    """Follow a job, and fail if it does."""
    goes_on = f"The job goes on. `modelarts logs {id} --wait` follows it again, and `modelarts stop {id}` stops it."
    try:
        job = follow(service, id, node)
    except KeyboardInterrupt as stop:
        stop.args = (f"Stopped following. {goes_on}",)
        raise
    except RunError as error:
        is_unknown = isinstance(error, ServiceError) and error.status == 404
        raise error if is_unknown else RunError(f"{error} {goes_on}") from None
    if job.phase != "Completed":
        raise RunError(" ".join([f"The job {job.name} ended as {job.phase}.", *job.problems]))


def _job_parser(word: str, description: str) -> Parser:
    parser = site_parser(f"{word} JOB", description)
    parser.add_argument("job", metavar="JOB", help="the id that `submit` and `list` print")
    return parser


def _created(job: Job) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(job.created))


def download_command(arguments: Sequence[str]) -> None:
    """Fetch a job's run. `predict`, `evaluate` and `export` take the folder as it is."""
    parser = site_parser("download JOB [FOLDER]", download_command.__doc__)
    parser.add_argument("job", metavar="JOB", help="the job's id, or its run's obs:// address")
    parser.add_argument("folder", metavar="FOLDER", nargs="?", default=None, help="a new folder (default: under runs/)")
    parser.add_flag("checkpoints", action="store_true", help="fetch the checkpoints too, to resume the run here")
    flags = parser.parse(arguments)
    site = take_site(flags)
    store = ObsStore(site.obs_url())
    source, name = _find_run(flags["job"], site)
    target = Path(absolute(flags["folder"] or Path("runs", name)))
    _check_free(target)

    names = store.names(source)
    if "checkpoints" not in flags:
        names = [name for name in names if "checkpoints" not in name.split("/")]
    if not names:
        raise RunError(f"{source} holds nothing. `modelarts logs` tells whether the job came as far as training.")
    try:
        with files.sole_writer(target), files.creating_folder(target.resolve()) as folder:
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


def _find_run(given: str, site: Site) -> tuple[Address, str]:
    """Return the address of the job's run, and a name for its local folder."""
    if is_remote(given):
        address = Address.parse(given, "JOB")
        return address, address.name or address.bucket
    job = Service(site.modelarts_url()).job(given)
    if not job.output or not is_remote(job.output):
        raise InputError(f"The job {job.name} has no obs:// address as its train_url. Give its run's address instead.")
    if job.phase != "Completed":
        warn(f"The job is {job.phase}, so its run may lack files.")
    return Address.parse(job.output), Path(job.name).name


def flavors_command(arguments: Sequence[str]) -> None:
    flavors = _open_service("flavors", "List the hardware on offer.", arguments).flavors()
    rows = [(one["flavor_id"], one.get("flavor_type", ""), most_nodes(one) or "", _devices(one)) for one in flavors]
    if rows:
        show_table(["id", "type", "most nodes", "devices"], rows)
    else:
        say("This project is offered no flavor. A dedicated pool is named with --pool.")


def engines_command(arguments: Sequence[str]) -> None:
    engines = _open_service("engines", "List the preset engines.", arguments).engines()
    rows = [(each["engine_id"], each["engine_name"], why_unsuitable(each) or "") for each in engines]
    if rows:
        show_table(["id", "name", "why not"], rows)
    else:
        say("This project is offered no engine. A custom image is named with --image.")


def _open_service(word: str, description: str, arguments: Sequence[str]) -> Service:
    return Service(take_site(site_parser(word, description).parse(arguments)).modelarts_url())


def _devices(flavor: Mapping[str, Any]) -> str:
    parts = flavor.get("flavor_info") or {}
    devices = parts.get("npu") or parts.get("gpu")
    return f"{devices.get('unit_num')} x {devices.get('product_name')}" if devices else ""


def show_table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [list(map(str, row)) for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        show("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
