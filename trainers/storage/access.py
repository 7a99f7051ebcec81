"""What Huawei's SDKs need to send a request: keys, an endpoint, a proxy, trusted certificates, and retries."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import SplitResult, urlsplit

import tenacity

from trainers.utils.errors import InputError, RunError
from trainers.utils.libraries import require

TIMEOUT_SECONDS = 60.0
_LOOPBACK = ("127.0.0.1", "localhost")
T = TypeVar("T")
# Up to 1, 2, 4, 8 and 16 seconds. Half is random, so that a job's workers do not all come back at once.
_WAIT = tenacity.wait_exponential(0.5) + tenacity.wait_random_exponential(0.5)


@dataclass(frozen=True)
class Keys:
    access: str = field(repr=False)
    secret: str = field(repr=False)
    token: str | None = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Keys":
        """Read the keys from the environment, and fail if they are missing.

        Without keys the SDK would ask a metadata service for some.
        """
        access, secret, token = (
            os.environ.get(f"HUAWEICLOUD_SDK_{name}", "").strip() for name in ("AK", "SK", "SECURITY_TOKEN")
        )
        if not access or not secret:
            raise InputError(
                "Huawei Cloud needs your access key. Set HUAWEICLOUD_SDK_AK and HUAWEICLOUD_SDK_SK in the environment."
            )
        return cls(access, secret, token or None)

    def hidden_in(self, text: str) -> str:
        """Return the text with the keys masked. A server that refuses a signature may quote the request."""
        for key in filter(None, (self.token, self.secret, self.access)):
            text = text.replace(key, "***")
        return text


def need_sdk(module: str) -> None:
    require("Huawei Cloud", "modelarts", module)


def endpoint_url(given: str, what: str) -> str:
    url = given.rstrip("/") if "://" in given else f"https://{given.rstrip('/')}"
    try:
        parts = urlsplit(url)
        sound = parts.hostname and parts.port != 0 and not parts.path and "@" not in parts.netloc
    except ValueError:
        sound = False
    if not sound or not (parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)):
        raise InputError(f"{what} must be a host or https://HOST, not {given!r}. Plain http is for loopback alone.")
    return url


def proxy_for(endpoint: str) -> SplitResult | None:
    """Return the proxy that requests would use for this endpoint, since the OBS SDK does not look for one itself."""
    from requests.utils import get_environ_proxies, select_proxy

    given = select_proxy(endpoint, get_environ_proxies(endpoint))
    if not given or endpoint.startswith("http://"):  # which is loopback
        return None
    try:
        proxy = urlsplit(given if "://" in given else f"http://{given}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    raise InputError(  # without the value, which may hold a password
        "The OBS SDK takes only a proxy of the form http://[USER:PASSWORD@]HOST:PORT. "
        f"Set HTTPS_PROXY to one, or add {urlsplit(endpoint).hostname} to NO_PROXY."
    )


def authorities() -> str:
    """Return the path of the trusted certificates, chosen as requests chooses it."""
    import certifi

    path = os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where()
    if not Path(path).is_file():
        raise InputError(f"REQUESTS_CA_BUNDLE must name a file of certificates, not {path}. Fix it, or unset it.")
    return path


class ServiceError(RunError):
    """A request failed. `status` is the HTTP status, or None if no usable answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_retryable(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


def retried(request: Callable[[], T], retry_if: Callable[[ServiceError], bool] = lambda error: error.is_retryable) -> T:
    """Call `request` up to six times, with growing pauses. It must be safe to send more than once."""
    retry = tenacity.retry_if_exception(lambda error: isinstance(error, ServiceError) and retry_if(error))
    return tenacity.Retrying(retry=retry, wait=_WAIT, stop=tenacity.stop_after_attempt(6), reraise=True)(request)
