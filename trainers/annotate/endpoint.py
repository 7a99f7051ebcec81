"""Where the texts go, and the key that goes with them. Neither a message nor a file may show the key."""

import ipaddress
import os
import urllib.request
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from trainers.utils.errors import InputError

KEY_VARIABLE = "LLM_API_KEY"  # not OPENAI_API_KEY, which would then reach any other company's server
_SHORTEST_KEY_IN_PATH = 16


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str = field(repr=False)

    @classmethod
    def of(cls, url: str) -> "Endpoint":
        """Check the URL, and take the key from the environment."""
        if any(sign in url for sign in "@?#"):
            raise InputError(f"--llm-url must have no password and no query. Put the key in {KEY_VARIABLE}.")
        if not _is_http(url):
            raise InputError("--llm-url must look like https://HOST/v1 or http://127.0.0.1:8080/v1.")
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} has a line break or a character that no key has. Set it again.")
        return cls(url.rstrip("/").removesuffix("/chat/completions"), key)

    @property
    def origin(self) -> str:
        """The URL without its path, since some gateways take the key there."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def describe(self) -> str:
        parts = urlsplit(self.url)
        if self.is_local:
            return f"{self.origin}, on this machine"
        has_proxy = {parts.scheme, "all"} & urllib.request.getproxies().keys()
        by_proxy = ", through your proxy" if has_proxy and not urllib.request.proxy_bypass(parts.netloc) else ""
        return self.origin + by_proxy + (", without encryption" if parts.scheme == "http" else "")

    def redact(self, message: str) -> str:
        """Hide the key in a server's message, which may quote the request."""
        in_path = [step for step in urlsplit(self.url).path.split("/") if len(step) >= _SHORTEST_KEY_IN_PATH]
        for secret in filter(None, [self.key, *in_path]):
            message = message.replace(secret, "***")
        return message


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_address and parts.scheme in ("http", "https") and url.isprintable() and " " not in url
