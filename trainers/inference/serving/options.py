"""The server's settings."""

from dataclasses import dataclass
from typing import Literal

from trainers.config.settings import Settings, setting

TOKEN_VARIABLE = "RECIPES_API_TOKEN"


@dataclass(frozen=True, kw_only=True)
class ServerOptions(Settings):
    host: str = setting("127.0.0.1", "the address to listen on; 0.0.0.0 lets other machines in")
    port: int = setting(8000, "the port to listen on; 0 takes a free one", at_least=0, at_most=65535)
    variant: Literal["fp32", "fp16", "int8"] = setting("fp32", "the model to use")
    max_body_bytes: int = setting(1 << 20, "refuse a request with a larger body, with status 413", at_least=1)
    max_inputs: int = setting(1000, "refuse a request with more inputs, with status 413", at_least=1)
    max_queue: int = setting(128, "refuse a request while so many others wait, with status 503", at_least=1)
    max_explained: int = setting(16, "the inputs that may wait for an explanation at once; 0 gives none", at_least=0)
    client_timeout: int = setting(
        30, "the seconds that a client gets to send its headers, and again its body", at_least=1, at_most=3600
    )
