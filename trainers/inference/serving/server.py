"""The process: its socket, its token and its signals."""

import ipaddress
import os
import signal
import socket

import uvicorn

from trainers.inference.exported import ExportedModel
from trainers.inference.samples import Samples
from trainers.inference.serving.app import create_app
from trainers.inference.serving.options import TOKEN_VARIABLE, ServerOptions
from trainers.inference.serving.service import CLIENT_SECONDS
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError


def serve(model: ExportedModel, options: ServerOptions, samples: Samples) -> None:
    """Until SIGTERM or Ctrl-C, and then until all that was accepted is answered."""
    token = _token()
    app = create_app(model, options, token, samples)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, ws="none", lifespan="off"))
    with _listening(options.host, options.port) as listener:
        host, port = listener.getsockname()[:2]
        if not token and not ipaddress.ip_address(host).is_loopback:
            warn(f"Anyone who can reach this machine may use the model. {TOKEN_VARIABLE} sets a token.")
        # uvicorn raises the signal again once it has stopped, and a clean stop is no failure.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        say(f"Serving the {options.variant} model at {address}/, with its routes under {address}/docs. Ctrl-C stops.")
        server.run([listener])
    if server.force_exit:  # by a second Ctrl-C
        raise KeyboardInterrupt


def _token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not (token and all("!" <= character <= "~" for character in token)):
        raise InputError(f"{TOKEN_VARIABLE} must be ASCII, without spaces, and not empty. Fix it, or unset it.")
    return token


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if not host:  # which would mean every address
            raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait 40 ms for an ACK
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # an answer that nobody reads would keep its memory and delay a stop
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * CLIENT_SECONDS)
    return listener
