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
    max_body_bytes: int = setting(1 << 20, "a larger request gets 413", at_least=1)
    max_inputs: int = setting(1000, "a request with more inputs gets 413", at_least=1)
    max_queue: int = setting(128, "requests that may wait for their answers; a further one gets 503", at_least=1)
