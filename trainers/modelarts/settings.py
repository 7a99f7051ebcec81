"""The settings that locate the service, and those of a job."""

import re
from dataclasses import dataclass

from trainers.config.settings import Settings, setting
from trainers.storage.access import endpoint_url
from trainers.utils.addresses import Address
from trainers.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Site(Settings):
    region: str | None = setting(None, "the region's id, such as cn-north-4")
    endpoint: str | None = setting(None, "ModelArts' host, in place of the region's")
    obs_endpoint: str | None = setting(None, "OBS's host, in place of the region's")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region and not re.fullmatch(r"[a-z]+(-[a-z0-9]+)+", self.region):
            raise InputError(f"--region must be an id such as cn-north-4, not {self.region!r}.")

    def modelarts_url(self) -> str:
        return self._url("modelarts", self.endpoint, "--endpoint")

    def obs_url(self) -> str:
        return self._url("obs", self.obs_endpoint, "--obs-endpoint")

    def _url(self, service: str, given: str | None, flag: str) -> str:
        if not given and not self.region:
            raise InputError(f"Give --region, such as cn-north-4, or {flag}.")
        return endpoint_url(given or f"{service}.{self.region}.myhuaweicloud.com", flag)


@dataclass(frozen=True, kw_only=True)
class JobSettings(Site):
    storage: str | None = setting(None, "obs://BUCKET/FOLDER for the uploaded files and the runs")
    name: str | None = setting(None, "the start of the job's name (default: the recipe's)")
    engine: str | None = setting(None, "a preset engine, by the id or version that `engines` lists")
    image: str | None = setting(None, "a custom image in SWR, in place of an engine")
    flavor: str | None = setting(None, "the hardware of a node, as `flavors` lists it")
    pool: str | None = setting(None, "the id of a dedicated pool")
    nodes: int = setting(1, "the number of machines that train together", at_least=1)
    restarts: int = setting(3, "how often the platform restarts the job when it fails", at_least=0, at_most=128)
    test_restart: bool = setting(False, "make the job fail once at its start, to see that the platform restarts it")
    dry_run: bool = setting(False, "print the request and the files, and send nothing")
    wait: bool = setting(False, "follow the log, and exit with the job's outcome")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.storage:
            raise InputError("Give --storage obs://BUCKET/FOLDER for the uploaded files and the runs.")
        plain_address(self.storage, "--storage")
        if bool(self.engine) == bool(self.image):
            raise InputError("Give either --engine, from those that `modelarts engines` lists, or --image.")
        if not self.flavor and not self.pool:
            raise InputError("Give --flavor, from those that `modelarts flavors` lists, or --pool, or both.")
        if self.test_restart and not self.restarts:
            raise InputError("--test-restart makes the job fail once, so --restarts must be at least 1, not 0.")
        if self.name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", self.name):
            raise InputError(f"--name must be 1 to 40 letters, digits, hyphens or underscores, not {self.name!r}.")


def plain_address(text: str, flag: str) -> Address:
    """Parse an address that needs no quoting.

    ModelArts puts it on a command line, and does not document how it quotes.
    """
    address = Address.parse(text, flag)
    if not re.fullmatch(r"[A-Za-z0-9._/-]*", address.key):
        raise InputError(f"For a job, {flag} may hold only ASCII letters, digits and . _ - /, not {text!r}.")
    return address
