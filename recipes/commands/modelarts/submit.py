"""Check a recipe's flags and data here, send what it needs to OBS, and start a job."""

import dataclasses
import itertools
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import recipes
from recipes.commands.flags import RECIPES
from recipes.commands.modelarts.jobs import wait_for
from recipes.commands.modelarts.site_flags import site_parser, with_file
from recipes.commands.running import read_recipe_flags
from trainers.config.run import RunConfig, with_output_dir
from trainers.config.settings import flag, suggestion
from trainers.data.formats import hub
from trainers.modelarts import engines
from trainers.modelarts.bundle import Bundle, job_request, new_name
from trainers.modelarts.cluster import Cluster
from trainers.modelarts.requirements import data_sources
from trainers.modelarts.service import Service
from trainers.modelarts.settings import JobSettings, plain_address
from trainers.storage.files import to_json
from trainers.storage.remote import ObsStore, using_store
from trainers.utils.addresses import Address, is_remote
from trainers.utils.console import say, show, warn
from trainers.utils.errors import InputError
from trainers.utils.machine import trial_run

_NOT_FOR_A_JOB = {
    "output_dir": "its run is kept in OBS. Leave it out, or give --train_url an obs:// address",
    "overwrite": "a restart would throw its progress away. Leave it out, and the job gets a new folder",
    "dry_run": "it would be paid for and train nothing. Put it before the --",
} | dict.fromkeys(Cluster.names(), "the platform sets it. Give --nodes and --flavor before the --")
_PLANNED_BY_JOB = ("lr", "epochs", "layer_decay", "fgm", "pool", "augment")
_RECENT_JOBS = 200  # how many are searched for one that still writes to the same address


def submit_command(arguments: Sequence[str]) -> None:
    job, recipe, recipe_arguments = _split(arguments)
    name = new_name(job.name or recipe)
    bundle = Bundle(Address.parse(job.storage or ""), name, job.test_restart)
    config = _read_config(recipe, recipe_arguments, bundle.run)
    service, store = (None, None) if job.dry_run else (Service(job.modelarts_url()), ObsStore(job.obs_url()))

    engine = _engine(job, service)
    config = dataclasses.replace(config, backend=engines.choose_backend(config, engine))  # type: ignore[arg-type]
    if service and job.flavor:
        engines.check_flavor(job, service.flavors(), config)
    if service and config.train_url != str(bundle.run):
        _check_unused(service, str(config.train_url))

    request = job_request(name, job, engine, bundle, str(config.train_url))
    with tempfile.TemporaryDirectory() as scratch:
        bundle.fill(recipe, _trial_run(recipe, config, store, scratch), Path(scratch))
        if service is None or store is None:
            show(to_json({"request": request, **bundle.describe()}, indent=2))
            return
        bundle.upload(store)
    try:
        created = service.create(request)
    except KeyboardInterrupt as stop:
        stop.args = (f"Interrupted. The job {name} may have been created: look for it with `modelarts list`.",)
        raise
    say(f"The job {name} is created. Its run will be at {config.train_url}.")
    show(created.id)
    if job.wait:
        wait_for(service, created.id)
        say(f"`modelarts download {created.id}` fetches the run.")


def _split(arguments: Sequence[str]) -> tuple[JobSettings, str, list[str]]:
    parser = site_parser("submit [job flags] -- RECIPE", __doc__, JobSettings)
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    if len(arguments) <= cut + 1 and not {"-h", "--help"} & set(arguments):
        raise InputError("Name the recipe after two hyphens: modelarts submit [job flags] -- RECIPE [recipe flags]")
    job = JobSettings.of(with_file(parser.parse(arguments[:cut])))
    recipe, *recipe_arguments = arguments[cut + 1 :]
    if recipe not in RECIPES:
        nearest = suggestion(recipe, RECIPES)
        raise InputError(f"Unknown recipe {recipe!r}.{nearest} The recipes are {', '.join(RECIPES)}.")
    return job, recipe, recipe_arguments


def _read_config(recipe: str, arguments: Sequence[str], default_run: Address) -> RunConfig:
    settings: type[RunConfig] = getattr(recipes, recipe).Config
    flags, saved = read_recipe_flags(f"-m recipes.{recipe}", settings, arguments)
    given = saved | flags
    for name, reason in _NOT_FOR_A_JOB.items():
        if given.get(name):
            raise InputError(f"A job takes no {flag(name)}: {reason}.")
    run = plain_address(str(given.get("train_url") or default_run), "--train_url")
    config = with_output_dir(settings.of(given | {"train_url": str(run), "resume": True}), recipe)
    if config.lacks_data:
        raise InputError("A job needs --train. Without it, it would be paid for and train on the bundled sample.")
    if "web" in config.export:
        raise InputError("A job has no npm for --export web. Run `export RUN --formats web` on the downloaded run.")
    return config


def _engine(job: JobSettings, service: Service | None) -> dict[str, str]:
    if not job.engine:
        return {"image_url": job.image or ""}
    # Only an account can look up the engine's name and version, which the request then has too.
    engine = engines.find_engine(job.engine, service.engines()) if service else {"engine_id": job.engine}
    if reason := engines.why_unsuitable(engine):
        raise InputError(f"--engine {job.engine} {reason}. Choose a newer one, or give --image.")
    return engine


def _check_unused(service: Service, run: str) -> None:
    for other in itertools.islice(service.jobs(), _RECENT_JOBS):
        if other.output == run and not other.has_ended:
            raise InputError(f"The job {other.id} is still writing to --train_url {run}. Stop it, or give another.")


def _trial_run(recipe: str, config: RunConfig, store: ObsStore | None, scratch: str) -> RunConfig:
    """Do a dry run of the recipe, and return the settings that it resolves."""
    data = data_sources(config)
    if any(source.startswith(hub.PREFIX) for source in data):
        warn("The job fetches hf:// data itself, and fails if it cannot reach the hub. A file is safer.")
    if store is None and any(map(is_remote, data)):
        warn("Without an account the data in OBS is not read. So it is not checked, and no default --model is chosen.")
        return config
    trial = dataclasses.replace(config, dry_run=True, output_dir=scratch, train_url=config.train_url if store else None)
    with trial_run(), using_store(store), redirect_stdout(sys.stderr):
        resolved = dict(getattr(recipes, recipe).run(trial).config)
    if store and config.last_file() in store.names(Address.parse(str(config.train_url))):
        raise InputError(
            f"The run at {config.train_url} has finished, so a job would train nothing. "
            "`modelarts download` fetches it. For a new run, give another --train_url or none."
        )
    if resolved.get("time_limit"):  # these follow from the plan, which the job makes for its own machine
        resolved |= {name: value for name, value in config.to_json().items() if name in _PLANNED_BY_JOB}
    return config.of({**resolved, "dry_run": False, "train_url": config.train_url})
