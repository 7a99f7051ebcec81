"""A chat server on loopback, whose answers and faults a test chooses."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import NamedTuple

KEYWORDS = {"delivery": ("parcel", "deliver", "arrive"), "refund": ("refund", "money"), "repair": ("repair", "broken")}


class Response(NamedTuple):
    status: int | None  # None drops the connection
    body: object = ""
    headers: dict | None = None


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content if isinstance(content, str | None) else json.dumps(content)}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response(200, {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 5}})


def error(status, message="something went wrong", code=None, **headers):
    body = {"error": {"message": message, "code": code}}
    return Response(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


def topics(text):
    return [label for label, words in KEYWORDS.items() if any(word in text for word in words)]


def by_keyword(text):
    return completion({"label": [*topics(text), "none of these"][0]})


class StandIn(ThreadingHTTPServer):
    """Answers each text with its next response in `faults`, and when there is none, with `answer(text)`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer, self.faults, self.requests = by_keyword, {}, []

    @property
    def texts(self):
        return [request.text for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text, server = body["messages"][-1]["content"], self.server
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, text=text, time=time.monotonic())
        server.requests.append(request)
        status, content, headers = server.faults[text].pop(0) if server.faults.get(text) else server.answer(text)
        if status is None:
            return
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **(headers or {})}
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def running():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
