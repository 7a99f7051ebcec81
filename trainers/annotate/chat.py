"""Sends requests through the OpenAI client. It waits where the server asks for that, and repeats what failed."""

import email.utils
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import openai

from trainers.annotate.cache import Reply
from trainers.annotate.endpoint import KEY_VARIABLE, Endpoint
from trainers.annotate.settings import ChatSettings
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError, RunError

_ATTEMPTS = 5  # for one text, apart from those that meet a rate limit
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30  # seconds, where the server names no time
_PATIENCE = 600  # the most seconds to wait for a rate limit, from the last answer
_NOTICEABLE_WAIT = 5  # seconds
_REJECTED = (400, 403, 413, 422)  # these may be about one text, which is too long or meets a content filter
_TEMPORARY = (408, 409, 429)  # and all from 500
_USAGE = ("prompt_tokens", "completion_tokens")
_LONGEST_MESSAGE = 300


class Chat:
    """A chat model that several threads may ask at once. A wait that one of them is told of holds for all."""

    def __init__(self, endpoint: Endpoint, settings: ChatSettings) -> None:
        self.tokens: Counter[str] = Counter()  # as the server has counted them
        self._endpoint, self._settings = endpoint, settings
        self._client = _client(endpoint, settings.timeout)
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._paused_until = self._last_answer = time.monotonic()
        self._warned: set[str] = set()

    def ask(self, request: Mapping[str, Any]) -> Reply:
        """Return the reply. Raise an error where no other text would get one either."""
        failures, has_timed_out = 0, False
        backoff, not_before = _FIRST_WAIT, 0.0
        while self._wait_until(not_before):
            try:
                return self._send(request)
            except openai.APIStatusError as error:
                problem = self._quoted(f"HTTP {error.status_code}: {_message_of(error)}")
                if error.status_code in _REJECTED:
                    return Reply("rejected", problem)
                self._check_temporary(error, problem)
                asked = _retry_after(error.response.headers)
                if error.status_code == 429:
                    self._pause(max(asked, backoff), problem)
                else:
                    self._pause(asked, problem)
                    failures += 1
            except openai.APITimeoutError:
                problem = f"no answer within --timeout {self._settings.timeout:g}"
                if has_timed_out:  # the server may charge for each attempt
                    return Reply("failed", problem)
                has_timed_out = True
            except openai.APIConnectionError as error:
                problem = self._quoted(str(error.__cause__ or error))
                failures += 1
                if failures == _ATTEMPTS:
                    raise RunError(f"{self._endpoint.origin} cannot be reached ({problem}). Check --llm-url.") from None
            if failures == _ATTEMPTS:
                return Reply("failed", problem)
            self._warn_once(f"A request will be sent again ({problem}).")
            not_before, backoff = time.monotonic() + backoff, min(2 * backoff, _LONGEST_WAIT)
        return Reply("failed", "the run was stopped")

    def stop(self) -> None:
        """End all waits, and send no more requests. Those that are under way still get their replies."""
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def _send(self, request: Mapping[str, Any]) -> Reply:
        max_tokens = self._settings.max_tokens
        fields = {"max_completion_tokens": max_tokens, **request}
        response = self._client.chat.completions.with_raw_response.create(
            model=fields.pop("model"),
            messages=fields.pop("messages"),
            extra_body={name: value for name, value in fields.items() if value is not None},
            extra_headers={} if self._endpoint.key else {"Authorization": openai.Omit()},
        )
        try:  # the client does not check what a server sends
            completion = response.parse()
            choice = completion.choices[0]
            content = str(choice.message.content or "")
            used = {name: int(getattr(completion.usage, name, 0) or 0) for name in _USAGE}
        except (ValueError, TypeError, AttributeError, LookupError):
            return Reply("failed", self._quoted(f"no chat completion: {response.text}"))
        with self._lock:
            self.tokens.update(used)
            self._last_answer = time.monotonic()
        return Reply("truncated" if choice.finish_reason == "length" else "answered", content, max_tokens)

    def _check_temporary(self, error: openai.APIStatusError, problem: str) -> None:
        origin, status = self._endpoint.origin, error.status_code
        if status == 401 and self._endpoint.key:
            raise InputError(f"{origin} refused the key in {KEY_VARIABLE} ({problem}). Check it.")
        if status == 401:
            raise InputError(f"{origin} wants a key ({problem}). Put it in the environment variable {KEY_VARIABLE}.")
        if status == 402 or error.code == "insufficient_quota":
            raise RunError(f"The account at {origin} has no credit left ({problem}).")
        if status < 400:
            raise InputError(f"{origin} redirects to another URL, and the texts were not sent on. Check --llm-url.")
        if status < 500 and status not in _TEMPORARY:
            raise InputError(f"{origin} answered {problem}. Check --llm-model, and --llm-url, which often ends in /v1.")

    def _pause(self, seconds: float, problem: str) -> None:
        with self._lock:
            until = time.monotonic() + seconds
            if seconds and until > self._last_answer + _PATIENCE:
                raise RunError(f"{self._endpoint.origin} asks to wait {seconds:,.0f} more seconds ({problem}).")
            if until - max(self._paused_until, time.monotonic()) >= _NOTICEABLE_WAIT:
                say(f"Waiting {seconds:,.0f} seconds for the server.")
            self._paused_until = max(self._paused_until, until)

    def _wait_until(self, moment: float) -> bool:
        """Wait for the moment and for the end of any pause. Return whether the run goes on."""
        while (left := max(moment, self._paused_until) - time.monotonic()) > 0 and not self._stopped.wait(left):
            pass
        return not self._stopped.is_set()

    def _warn_once(self, message: str) -> None:
        kind = message.partition(":")[0]  # the rest may differ each time
        with self._lock:
            if kind not in self._warned:
                self._warned.add(kind)
                warn(message)

    def _quoted(self, message: str) -> str:
        line = " ".join(self._endpoint.redact(message).split()).rstrip(".: ")
        return line[:_LONGEST_MESSAGE] + "..." * (len(line) > _LONGEST_MESSAGE)


def _client(endpoint: Endpoint, timeout: float) -> openai.OpenAI:
    # The texts go only where the user was told: no redirect is followed, and no proxy gets a local server's requests.
    http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not endpoint.is_local)
    with _without_openai_variables():
        # The client's own retries would pause one thread only, and could not be stopped.
        return openai.OpenAI(
            base_url=endpoint.url, api_key=endpoint.key or "unused", timeout=timeout, max_retries=0, http_client=http
        )


@contextmanager
def _without_openai_variables() -> Iterator[None]:
    """Hide the organisation, project and headers that are meant for OpenAI, which the client would send to any URL."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _message_of(error: openai.APIStatusError) -> object:
    return error.body.get("message", error.body) if isinstance(error.body, dict) else error.body or ""


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that the server asks to wait. It may give a number or a date."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    date = email.utils.parsedate_tz(value)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else 0
