"""The routes."""

import asyncio
import hmac
import time
import traceback
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from trainers.inference.exported import ExportedModel
from trainers.inference.page import page_files
from trainers.inference.samples import Samples
from trainers.inference.serving import schema
from trainers.inference.serving.metrics import Metrics
from trainers.inference.serving.options import ServerOptions
from trainers.inference.serving.service import Service
from trainers.storage import files
from trainers.tasks.registry import manifest_entries
from trainers.utils.console import warn

# FastAPI would hand errors, which may quote an input, to any collector that the environment names.
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows' own may be wrong


def create_app(model: ExportedModel, options: ServerOptions, token: str | None, samples: Samples) -> FastAPI:
    # FastAPI's own /docs loads its scripts from another host.
    app = FastAPI(title="classifier-recipes", docs_url=None, redoc_url=None, telemetry=_NO_TELEMETRY)
    metrics = Metrics()
    service = Service(model, options, metrics)
    described = schema.info(model, options)
    pages = page_files() | page_files(Path(__file__).with_name("page"))
    pages |= {"": pages["index.html"], "docs": pages["docs.html"]}

    def authorize(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), token.encode())):
            raise HTTPException(401, "Give the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})

    @app.post("/predict", openapi_extra=schema.PREDICT)
    async def predict(request: Request) -> Response:
        """One answer for each input, in order."""
        started = time.perf_counter()
        try:
            authorize(request)
            answers = await service.answer(request)
            response = Response(answers, media_type="application/json")
            metrics.seconds.observe(time.perf_counter() - started)
        except HTTPException as refusal:
            response = _json({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        except ClientDisconnect:
            response = _json({"detail": "The client hung up."}, 499)  # as nginx counts it
        except asyncio.CancelledError:
            response = _json({"detail": "The server was stopped."}, 503)
        except Exception as error:  # its message may quote an input, so that is not logged
            warn(f"A request failed with {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}")
            response = _json({"detail": "The server failed on this request. Its log says where."}, 500)
        metrics.requests.labels(response.status_code).inc()
        return response

    @app.get("/health")
    async def health() -> Response:
        """Whether the server is up. It needs no token."""
        return _json({"status": "ok"})

    @app.get("/info")
    async def info(request: Request) -> Response:
        """The model's task, labels and inputs, and the server's limits."""
        authorize(request)
        return _json(described)

    @app.get("/metrics")
    async def prometheus(request: Request) -> Response:
        """Counts and times, in Prometheus's text format."""
        authorize(request)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/demo.json", include_in_schema=False)
    async def description(request: Request) -> Response:
        authorize(request)
        return _json({**manifest_entries(model.task), "variant": options.variant, "samples": samples})

    for name, file in pages.items():
        app.add_route(f"/{name}", _sending(file), include_in_schema=False)
    return app


def _sending(file: Path) -> Any:
    async def send(request: Request) -> Response:
        return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix], headers={"Cache-Control": "no-cache"})

    return send


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    """Unlike FastAPI's own, it can quote a lone surrogate."""
    return Response(files.to_json(content), status, headers, "application/json")
