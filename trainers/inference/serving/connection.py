"""What the server does on a connection before a request reaches its routes."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from trainers.inference.serving.metrics import Metrics
from trainers.inference.serving.options import ServerOptions
from trainers.inference.serving.service import QUEUE_FULL, RETRY_AFTER, json_response

_REFUSAL = json_response({"detail": QUEUE_FULL}, 503, RETRY_AFTER)
_REFUSAL_BYTES = b"\r\n".join(
    [b"HTTP/1.1 503 Service Unavailable", *map(b": ".join, _REFUSAL.raw_headers), b"", _REFUSAL.body]
)


class Connection(HttpToolsProtocol):
    """uvicorn's protocol, with a time limit on headers and a cheap refusal for a full queue.

    uvicorn waits for ever for headers. And a refusal that goes through FastAPI costs a tenth of a small transformer's
    answer, so an overloaded server would do little else.
    """

    def __init__(self, options: ServerOptions, metrics: Metrics, waiting: set["Connection"], **arguments: Any) -> None:
        """All connections share `waiting`: those that have sent a whole request to /predict, and have no response yet.

        The service's own count would come too late for a burst, which is read before any of it reaches the routes.
        """
        super().__init__(**arguments)
        self._options, self._metrics, self._waiting = options, metrics, waiting
        self._timer: asyncio.TimerHandle | None = None
        self._is_refused = False  # of the request that is being read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._waiting.discard(self)
        self._stop_timer()

    def on_headers_complete(self) -> None:
        self._is_refused = len(self._waiting) >= self._options.max_queue and self._can_refuse_here()
        if self._is_refused:
            self._metrics.count_request(503)
            self.transport.write(_REFUSAL_BYTES)
            self._restart_timer()
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if not self._is_refused:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._is_refused:
            super().on_message_complete()
            if self.url == b"/predict" and not self.cycle.response_complete:
                self._waiting.add(self)
        elif self.parser.get_http_version() == "1.0" or not self.parser.should_keep_alive():
            self.transport.close()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._waiting.discard(self)
        self._restart_timer()

    def _can_refuse_here(self) -> bool:
        """Return whether this is a plain request for answers. The routes refuse all others."""
        is_plain = self.url == b"/predict" and self.parser.get_method() == b"POST" and not self.expect_100_continue
        is_its_turn = self.cycle is None or self.cycle.response_complete
        return is_plain and is_its_turn and not self.flow.write_paused

    def _restart_timer(self) -> None:
        self._stop_timer()
        # `shutdown` closes the connection at once, or after the response if a request's headers have come.
        self._timer = self.loop.call_later(self._options.client_timeout, self.shutdown)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
