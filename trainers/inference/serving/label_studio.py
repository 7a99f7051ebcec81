"""The routes of a Label Studio ML backend.

Label Studio shows its user the status of a refusal, but not the reason, and sends them to the backend's log. So the
reasons are printed too.
"""

import functools
import hashlib
import hmac
import json
from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from trainers.data.report import listed
from trainers.data.tools.label_studio import MODEL_VERSION
from trainers.inference.exported import ExportedModel
from trainers.inference.exports import VARIANTS
from trainers.inference.label_config import LabelConfig
from trainers.inference.serving.options import TOKEN_VARIABLE
from trainers.inference.serving.service import Service, json_response, parse_json
from trainers.runs.manifest import listed_files
from trainers.storage import files
from trainers.tasks.registry import manifest_entries
from trainers.tasks.targets.target import Answer
from trainers.utils.console import warn
from trainers.utils.errors import InputError

_CONFIGS_KEPT = 16
_NO_TRAINING = "The server does not train. Export the project, train on that file, and serve the new run."


def create_router(model: ExportedModel, variant: str, service: Service, token: str | None) -> APIRouter:
    router = APIRouter(prefix="/label-studio", include_in_schema=False)
    backend = _Backend(model, variant, service)

    def authorize(request: Request) -> None:
        if token and not hmac.compare_digest(_password(request), token.encode()):
            reason = f"Choose Basic Authentication, with any user name, and {TOKEN_VARIABLE} as the password."
            raise HTTPException(401, reason, {"WWW-Authenticate": "Basic"})

    @router.get("/health")
    async def health(request: Request) -> Response:
        authorize(request)  # only here does Label Studio tell its user that the password is wrong
        return json_response({"status": "UP"})

    @router.get("/versions")
    async def versions(request: Request) -> Response:
        authorize(request)
        return json_response({"versions": [backend.version]})

    @router.post("/setup")
    async def setup(request: Request) -> Response:
        return _logged(await service.respond(request, authorize, backend.setup))

    @router.post("/predict")
    async def predict(request: Request) -> Response:
        response = await service.respond(request, authorize, backend.predict)
        if response.status_code != 413:
            return _logged(response)
        # Label Studio sends all the selected tasks at once. If it gets one result, it sends them again one at a time.
        _logged(response, " Its tasks are asked for one at a time. One that is too large by itself gets no prediction.")
        return json_response({"results": [[]]})

    @router.post("/webhook")
    async def webhook(request: Request) -> Response:
        return await service.respond(request, authorize, backend.webhook)

    return router


def _logged(response: Response, more: str = "") -> Response:
    """Print the reason for a refusal. A stranger, who lacks the password, cannot fill the log."""
    if response.status_code not in (200, 401):
        _warn(json.loads(bytes(response.body))["detail"] + more)
    return response


def _warn(message: str) -> None:
    warn(f"Label Studio: {message}")


def _password(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


class _Backend:
    """Handles the bodies. Each names its project's configuration, so any number of projects may share the server."""

    def __init__(self, model: ExportedModel, variant: str, service: Service) -> None:
        self.version = _model_version(model, variant)
        self._task, self._service = model.task, service
        # The configuration comes with every request, and its warnings should be printed once.
        self._config = functools.lru_cache(_CONFIGS_KEPT)(self._parse_config)

    async def setup(self, body: bytearray) -> bytes:
        await self._service.compute(len(body), lambda: self._config(_field(parse_json(body), "schema", str)))
        return files.to_json({"model_version": self.version}).encode()

    async def predict(self, body: bytearray) -> bytes:
        config, tasks = await self._service.compute(len(body), lambda: self._config_and_tasks(body))
        answers = await self._service.answer_each(tasks, lambda task: config.input_of(task["data"]), len(body))
        _warn_of_problems([task.get("id") for task in tasks], answers)
        return await self._service.compute(len(body), lambda: self._results(config, answers))

    async def webhook(self, body: bytearray) -> bytes:
        """Label Studio reports each change to a project here. Only its button Start Training expects something."""
        content = await self._service.compute(len(body), lambda: parse_json(body))
        if _field(content, "action", str) == "START_TRAINING":
            _warn(_NO_TRAINING)
            raise HTTPException(422, _NO_TRAINING)
        return b"{}"

    def _parse_config(self, xml: str) -> LabelConfig:
        try:
            config = LabelConfig.parse(xml, self._task)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        for warning in config.warnings:
            _warn(warning)
        return config

    def _config_and_tasks(self, body: bytearray) -> tuple[LabelConfig, list[Mapping[str, Any]]]:
        content = parse_json(body)
        tasks = _field(content, "tasks", list)
        for task in tasks:
            _field(task, "data", dict)
        return self._config(_field(content, "label_config", str)), tasks

    def _results(self, config: LabelConfig, answers: Sequence[Answer | str]) -> bytes:
        """Label Studio needs an item for each task. It logs one that has no "result", and goes on."""
        results = [
            {"error": each} if isinstance(each, str) else config.prediction(each) | {"model_version": self.version}
            for each in answers
        ]
        return files.to_json({"results": results}).encode()


def _warn_of_problems(ids: Sequence[Any], answers: Sequence[Answer | str]) -> None:
    """Name the tasks and no more, since a reason or a notice may quote an input."""
    pairs = list(zip(ids, answers, strict=True))
    if failed := [task for task, answer in pairs if isinstance(answer, str)]:
        _warn(f"The model cannot read the tasks {listed(failed)}. Label Studio's log says why.")
    if noticed := [task for task, answer in pairs if not isinstance(answer, str) and "notices" in answer]:
        _warn(f"The tasks {listed(noticed)} have notices, which /predict gives.")


def _model_version(model: ExportedModel, variant: str) -> str:
    """Return a name that changes whenever the answers may. Label Studio asks only once for each task and name."""
    parts = [listed_files(model.folder)[VARIANTS[variant]], manifest_entries(model.task), repr(model.abstention)]
    return f"{MODEL_VERSION}-{hashlib.sha256(files.to_json(parts).encode()).hexdigest()[:8]}"


def _field(content: Any, name: str, kind: type) -> Any:
    if not isinstance(content, dict) or not isinstance(content.get(name), kind):
        raise HTTPException(422, f"The body is not as Label Studio sends it: {name!r} must be a {kind.__name__}.")
    return content[name]
