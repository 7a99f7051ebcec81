"""The server: its process and its routes."""

import hmac
import ipaddress
import os
import signal
import socket
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from trainers.inference.exported import ExportedModel
from trainers.inference.page import page_files
from trainers.inference.reading import Samples
from trainers.inference.serving import label_studio
from trainers.inference.serving.connection import Connection
from trainers.inference.serving.description import PREDICT_SCHEMA, describe_model
from trainers.inference.serving.options import TOKEN_VARIABLE, ServerOptions
from trainers.inference.serving.service import Service, json_response
from trainers.tasks.registry import manifest_entries
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError

# FastAPI would hand errors, which may quote an input, to any collector that the environment names.
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows' own may be wrong


def serve(model: ExportedModel, options: ServerOptions, samples: Samples) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests that were accepted."""
    token, service = _token(), Service(model, options)
    app = create_app(model, options, service, token, samples)
    protocol: Any = partial(Connection, options, service.metrics, set())
    config = uvicorn.Config(app, http=protocol, log_level="warning", access_log=False, ws="none", lifespan="off")
    server = uvicorn.Server(config)
    with _listen(options.host, options.port, options.client_timeout) as listener:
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


def _listen(host: str, port: int, seconds: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if not host:  # which would mean every address
            raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait 40 ms for an ACK
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # an answer that nobody reads would keep its memory and delay a stop
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * seconds)
    return listener


# The routes


def create_app(
    model: ExportedModel, options: ServerOptions, service: Service, token: str | None, samples: Samples
) -> FastAPI:
    # FastAPI's own /docs loads its scripts from another host.
    app = FastAPI(title="classifier-recipes", docs_url=None, redoc_url=None, telemetry=_NO_TELEMETRY)
    described = describe_model(model, options, samples)
    pages = page_files() | page_files(Path(__file__).with_name("page"))
    pages |= {"": pages["index.html"], "docs": pages["docs.html"]}

    def authorize(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), token.encode())):
            raise HTTPException(401, "Give the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})

    @app.post("/predict", openapi_extra=PREDICT_SCHEMA)
    async def predict(request: Request) -> Response:
        """Returns one answer for each input, in order."""
        return await service.respond(request, authorize, service.predict)

    @app.get("/health")
    async def health() -> Response:
        """Says whether the server is up. It needs no token."""
        return json_response({"status": "ok"})

    @app.get("/info")
    async def info(request: Request) -> Response:
        """Returns the model's task, labels and fields, an example with its answer, and the server's limits."""
        authorize(request)
        return json_response(described)

    @app.get("/metrics")
    async def prometheus(request: Request) -> Response:
        """Returns counts of the requests and of their answers, and times, in Prometheus's text format."""
        authorize(request)
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/demo.json", include_in_schema=False)
    async def description(request: Request) -> Response:
        authorize(request)
        return json_response({**described, **manifest_entries(model.task), "samples": samples})

    app.include_router(label_studio.create_router(model, options.variant, service, token))
    for name, file in pages.items():
        app.add_route(f"/{name}", _file_route(file), include_in_schema=False)
    return app


def _file_route(file: Path) -> Any:
    async def send(request: Request) -> Response:
        return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix], headers={"Cache-Control": "no-cache"})

    return send
