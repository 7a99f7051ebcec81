"""The ModelArts training API through Huawei's SDK, and following a job's log."""

import itertools
import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from trainers.storage import access
from trainers.storage.access import ServiceError, retried
from trainers.utils.console import say, show, warn
from trainers.utils.errors import InputError, RunError

_PAGE = 50  # the most that the service gives
_UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|hostname .* doesn't match")  # in OpenSSL's words, and urllib3's
_HINTS = {
    401: " Check HUAWEICLOUD_SDK_AK, HUAWEICLOUD_SDK_SK and HUAWEICLOUD_SDK_PROJECT_ID, and the clock.",
    403: " Check that these keys may use ModelArts in this project.",
    404: " Check the job's id, the project and the region.",
}
POLL_SECONDS = 5.0
_OVERLAP = 256  # bytes that are compared to tell whether a log has started anew


@dataclass(frozen=True)
class Job:
    """A training job, as the service last described it."""

    id: str
    name: str
    phase: str
    created: float  # seconds since 1970
    seconds: int
    output: str | None  # the address of its run, if it was submitted from here
    problems: tuple[str, ...]

    @classmethod
    def of(cls, reply: Mapping[str, Any]) -> "Job":
        metadata, status = reply["metadata"], reply.get("status") or {}
        parameters = (reply.get("algorithm") or {}).get("parameters") or []
        failed = (task for task in status.get("task_statuses") or [] if task.get("exit_code") or task.get("message"))
        return cls(
            id=metadata["id"],
            name=metadata["name"],
            phase=status.get("phase") or "Creating",
            created=(metadata.get("create_time") or 0) / 1000,
            seconds=(status.get("duration") or 0) // 1000,
            output=next((each.get("value") for each in parameters if each.get("name") == "train_url"), None),
            problems=tuple(
                f"{t.get('task')}: exit status {t.get('exit_code')} {t.get('message') or ''}".strip() for t in failed
            ),
        )

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Completed", "Failed", "Terminated", "Abnormal")


class Service:
    def __init__(self, endpoint: str) -> None:
        access.need_sdk("huaweicloudsdkmodelarts")
        self._keys = keys = access.Keys.from_environment()
        if not (project := os.environ.get("HUAWEICLOUD_SDK_PROJECT_ID", "").strip()):
            raise InputError("ModelArts needs the id of your project in this region. Set HUAWEICLOUD_SDK_PROJECT_ID.")
        from huaweicloudsdkcore.auth.credentials import BasicCredentials
        from huaweicloudsdkcore.http.http_config import HttpConfig
        from huaweicloudsdkmodelarts import v1

        logging.getLogger("HuaweiCloud-SDK-ModelArtsClient").disabled = True  # it would print each failed attempt
        # Left to make its own user agent, the SDK writes an id under the home folder and sends it along.
        http = HttpConfig(timeout=access.TIMEOUT_SECONDS, ssl_ca_cert=access.authorities(), user_agent="recipes")
        credentials = BasicCredentials(keys.access, keys.secret, project).with_security_token(keys.token)
        builder = v1.ModelArtsClient.new_builder().with_credentials(credentials).with_http_config(http)
        self._client, self._sdk = builder.with_endpoints([endpoint]).build(), v1

    def create(self, body: Mapping[str, Any]) -> Job:
        """Create a job, whose name must be new.

        If the request gets no answer, the job is looked for by its name, and the request is not sent again.
        """
        request = self._sdk.CreateTrainingJobRequest(body=dict(body))
        name = body["metadata"]["name"]
        send = partial(self._send, "create the job", self._client.create_training_job, request, "metadata")
        try:
            return Job.of(retried(send, retry_if=lambda error: error.status == 429))
        except ServiceError as error:
            if not error.is_retryable or error.status == 429:
                raise
            warn(f"{error} It may have been created all the same, so it is looked for.")
        try:
            return retried(partial(self._find_new, name))
        except RunError:
            raise RunError(
                f"It is not known whether the job {name} was created. Look for it with `modelarts list` before you "
                "submit again, so that you do not pay for two."
            ) from None

    def job(self, id: str) -> Job:
        request = self._sdk.ShowTrainingJobDetailsRequest(id)
        return Job.of(self._read(f"read job {id}", self._client.show_training_job_details, request, "metadata"))

    def jobs(self) -> Iterator[Job]:
        """Yield the project's jobs, newest first."""
        seen = set()  # a job that is created meanwhile pushes one that was listed onto the next page
        for page in itertools.count():
            search = {"offset": page, "limit": _PAGE, "sort_by": "create_time", "order": "desc"}
            request = self._sdk.ListTrainingJobsRequest(body=search)
            reply = self._read("list the jobs", self._client.list_training_jobs, request, "count")
            jobs = [Job.of(item) for item in reply.get("items") or []]
            yield from (job for job in jobs if job.id not in seen)
            seen |= {job.id for job in jobs}
            if not jobs or (page + 1) * _PAGE >= reply["count"]:
                return

    def log(self, id: str, node: int) -> tuple[bytes, int]:
        """Return the last part of a node's log, and the size of the whole log."""
        request = self._sdk.ShowTrainingJobLogsPreviewRequest(id, f"worker-{node}")
        reply = self._read(f"read the log of job {id}", self._client.show_training_job_logs_preview, request)
        end = (reply.get("content") or "").encode(errors="replace")
        return end, max(len(end), reply.get("full_size") or 0)

    def stop(self, id: str) -> None:
        request = self._sdk.StopTrainingJobRequest(id, body={"action_type": "terminate"})
        self._read(f"stop job {id}", self._client.stop_training_job, request)  # stopping twice does no harm

    def flavors(self) -> list[dict[str, Any]]:
        request = self._sdk.ShowTrainingJobFlavorsRequest()
        return self._read("list the flavors", self._client.show_training_job_flavors, request).get("flavors") or []

    def engines(self) -> list[dict[str, Any]]:
        request = self._sdk.ShowTrainingJobEnginesRequest()
        return self._read("list the engines", self._client.show_training_job_engines, request).get("items") or []

    def _find_new(self, name: str) -> Job:
        for job in itertools.islice(self.jobs(), _PAGE):
            if job.name == name:
                return job
        raise ServiceError(f"The job {name} is not listed yet.")

    def _read(self, action: str, method: Any, request: Any, needed: str | None = None) -> dict[str, Any]:
        return retried(partial(self._send, action, method, request, needed))

    def _send(self, action: str, method: Any, request: Any, needed: str | None) -> dict[str, Any]:
        from huaweicloudsdkcore.exceptions import exceptions

        try:
            content = method(request).raw_content
        except exceptions.ServiceResponseException as error:
            reason = " ".join(self._keys.hidden_in(f"{error.error_code}: {error.error_msg}").split())[:500].rstrip(".")
            message = f"Could not {action}: ModelArts answered {error.status_code} ({reason})."
            raise ServiceError(message + _HINTS.get(error.status_code, ""), error.status_code) from None
        except Exception as error:  # those of requests, and of the SDK's own parser, come through as they are
            reason = getattr(error, "error_msg", str(error))
            # The SDK calls every fault of TLS a handshake's, even one in the reply to a request that took effect.
            if isinstance(error, exceptions.SslHandShakeException) and _UNTRUSTED.search(reason):
                raise RunError(f"Could not {action}: the server's certificate is not trusted ({reason}).") from None
            raise ServiceError(self._keys.hidden_in(f"Could not {action}: {reason}.")) from None
        try:
            reply = json.loads(content)  # the SDK takes what is not JSON for an empty answer
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or (needed and reply.get(needed) is None):
            raise ServiceError(
                f"Could not {action}: the reply is not ModelArts' JSON. Check the endpoint, and any proxy."
            )
        return reply


class LogPrinter:
    """Prints a job's log as it grows. The service returns only the last few megabytes, and takes no offset."""

    def __init__(self) -> None:
        self._printed, self._last = 0, b""

    def print_new(self, end: bytes, size: int, final: bool) -> None:
        """Print what is new in `end`, the last part of a log of `size` bytes.

        An unfinished line waits for the next call, unless this one is `final`.
        """
        position = self._printed - (size - len(end))
        if size < self._printed or (position >= len(self._last) and not end[:position].endswith(self._last)):
            say("The log has started anew.")
            self._printed, self._last, position = 0, b"", len(end) - size
        if position < 0:
            say(f"{-position:,} bytes of the log are left out. The job's logs/ folder in OBS has all of it.")
        new = end[max(position, 0) :]
        ready = new if final else new[: new.rfind(b"\n") + 1]
        if ready:
            show("\n".join(ready.decode(errors="replace").splitlines()))
        self._last = ((self._last if position >= 0 else b"") + ready)[-_OVERLAP:]
        self._printed = size - len(new) + len(ready)


def follow(service: Service, id: str, node: int = 0) -> Job:
    """Print a job's phase and log until it ends, and return the ended job."""
    printer, phase = LogPrinter(), None
    while True:
        job = service.job(id)  # before the log, so that the last reading of the log is of all of it
        if job.phase != phase:
            phase = job.phase
            say(f"{job.name}: {phase}")
        try:
            end, size = service.log(id, node)
        except ServiceError as error:
            if error.status not in (400, 404):  # a container that has not started has no log
                raise
        else:
            printer.print_new(end, size, final=job.has_ended)
        if job.has_ended:
            return job
        time.sleep(POLL_SECONDS)
