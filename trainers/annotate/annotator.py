"""Gets each text's annotation: from the cache, or else from the chat model, with a few requests at once."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from typing import Any

from trainers.annotate.cache import Cache, Reply
from trainers.annotate.chat import Chat
from trainers.annotate.endpoint import KEY_VARIABLE, Endpoint
from trainers.annotate.prompts import Annotation, Prompt
from trainers.annotate.settings import ChatSettings
from trainers.utils.console import say, with_progress
from trainers.utils.errors import RunError

FAILED = "Texts that the server failed to answer"
_FAULTS = {
    "failed": FAILED,
    "rejected": "Texts that the server rejected",
    "truncated": "Answers that were cut off at --max-tokens",
}
_MOST_USELESS_IN_A_ROW = 20
_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 5  # for the chat template


class Annotator:
    def __init__(self, prompt: Prompt, endpoint: Endpoint, settings: ChatSettings, cache: Cache) -> None:
        self.tokens: Counter[str] = Counter()  # of this run's requests, as the server has counted them
        self._prompt, self._endpoint, self._settings, self._cache = prompt, endpoint, settings, cache

    def unanswered(self, texts: Iterable[str]) -> list[str]:
        """Return the different texts that need a request. Those that had one in vain come last."""
        replies = {text: self._cached(text) for text in dict.fromkeys(texts)}
        again = [text for text, reply in replies.items() if reply and not reply.is_final(self._settings.max_tokens)]
        return [text for text, reply in replies.items() if reply is None] + again

    def estimate_tokens(self, text: str) -> int:
        """Guess the tokens of a request from its size, since the model's tokenizer is not at hand."""
        sizes = [len(message["content"].encode()) for message in self._prompt.messages(text)]
        return sum(sizes) // _BYTES_PER_TOKEN + len(sizes) * _TOKENS_PER_MESSAGE

    def annotate(self, texts: Sequence[str]) -> dict[str, Annotation]:
        """Return the annotation of each different text. Raise an error if none is of use."""
        if unanswered := self.unanswered(texts):
            self._fill_cache(unanswered)
        annotations = {text: self._annotation(text) for text in dict.fromkeys(texts)}
        if texts and all(annotation.items is None for annotation in annotations.values()):
            raise RunError(f"No text got an answer that can be used. {self._diagnosis(texts[-1])}")
        return annotations

    def _fill_cache(self, texts: Sequence[str]) -> None:
        # Only new texts can stop the run. Otherwise a few that always fail would stop every later run too.
        new, useless = {text for text in texts if self._cached(text) is None}, 0
        with closing(self._ask_all(texts)) as done:
            for text in with_progress(done, "texts"):
                useless = useless + (text in new) if self._annotation(text).items is None else 0
                if useless == _MOST_USELESS_IN_A_ROW:
                    raise RunError(f"{useless} texts in a row got no answer that can be used. {self._diagnosis(text)}")

    def _ask_all(self, texts: Sequence[str]) -> Generator[str, None, None]:
        """Yield each text once its reply is in the cache."""
        concurrency, waiting = self._settings.concurrency, iter(texts)
        chat = Chat(self._endpoint, self._settings)

        def ask(text: str) -> str:
            request = self._request(text)
            self._cache.put(request, chat.ask(request))
            return text

        with closing(chat), ThreadPoolExecutor(concurrency) as pool:
            try:
                running = {pool.submit(ask, text) for text in islice(waiting, concurrency)}
                while running:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
                    running |= {pool.submit(ask, text) for text in islice(waiting, len(done))}
            except KeyboardInterrupt:
                say("Waiting for the requests that are under way, to keep their answers.")
                raise
            finally:
                chat.stop()
        self.tokens += chat.tokens

    def _request(self, text: str) -> dict[str, Any]:
        """Return all that decides the answer, which is therefore the cache's key."""
        request = {"model": self._settings.llm_model, "messages": self._prompt.messages(text), "temperature": 0}
        if self._settings.schema:
            schema = {"name": "annotation", "strict": True, "schema": self._prompt.schema()}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        return request | self._settings.options

    def _cached(self, text: str) -> Reply | None:
        return self._cache.get(self._request(text))

    def _reply(self, text: str) -> Reply:
        reply = self._cached(text)
        assert reply is not None
        return reply

    def _annotation(self, text: str) -> Annotation:
        reply = self._reply(text)
        if reply.status == "answered":
            return self._prompt.parse(reply.content, text)
        return Annotation(None, [_FAULTS[reply.status]], "" if reply.status == "truncated" else reply.content)

    def _diagnosis(self, text: str) -> str:
        """Return what happened to a text without a usable answer, and what may help."""
        status, content, max_tokens = self._reply(text)
        if status == "answered":
            quoted = self._endpoint.redact(content)[:200]
            return f"One answer was {quoted!r}. Use a server that follows a JSON schema, or a better model."
        if status == "truncated":
            return f"One answer was cut off after {max_tokens:,} tokens. Raise --max-tokens."
        if self._settings.schema and re.search("response_format|schema", content):
            return f"The server does not take the JSON schema ({content}). Give --no-schema."
        if content.startswith("HTTP 403"):
            return f"The server forbids the request ({content}). Check the key in {KEY_VARIABLE}."
        if status == "rejected":
            return f"The server rejected a request ({content}). --llm-options changes or removes a request's fields."
        return f"The server failed ({content})."
