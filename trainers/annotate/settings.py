"""The settings of `annotate`: what to label, and how to ask the chat model."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from trainers.config.reading import NerOptions, TextOptions
from trainers.config.settings import Settings, setting
from trainers.utils.errors import InputError

_CACHE_NAME = "annotate-cache.sqlite"
_OUTPUT_SUFFIXES = (".jsonl", ".ndjson", ".csv")
_RESERVED_OPTIONS = ("model", "messages", "stream")


@dataclass(frozen=True, kw_only=True)
class AnnotateSettings(Settings):
    input: object | None = setting(None, "the pool: files or folders of texts, or - for standard input")
    labels_file: str = setting("", "a class or entity type a line, with any description after a tab or a colon")
    output: str = setting("", "the file to write, which ends in .jsonl or .csv")
    task: Literal["text", "ner"] = setting("text", "label whole texts, or find entities")
    examples: object | None = setting(None, "labelled files, all of whose examples are shown in every request")
    test: object | None = setting(None, "files with people's labels, on which the chat model is scored first")
    limit: int | None = setting(None, "label only the first N different texts; 0 stops after --test", at_least=0)
    keep_columns: tuple[str, ...] = setting((), "columns of the input, such as an id, to write beside each label")
    cache: str | None = setting(None, f"the file that keeps the answers (default: {_CACHE_NAME} beside --output)")
    dry_run: bool = setting(False, "count the requests and tokens, and send nothing")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit == 0 and self.test is None:
            raise InputError("--limit 0 only scores the chat model. Give --test, or a higher limit.")
        path = self.output_path
        if path.suffix.lower() not in _OUTPUT_SUFFIXES:
            raise InputError(f"--output {self.output} must end in .jsonl or .csv.")
        if (path.exists() and not path.is_file()) or not path.parent.is_dir():
            raise InputError(f"--output {path} must name a plain file, in a folder that exists.")
        if not self.cache_path.parent.is_dir() or self.cache_path.resolve() == path.resolve():
            raise InputError(f"--cache {self.cache_path} must name a file of its own, in a folder that exists.")

    @property
    def output_path(self) -> Path:
        return Path(self.output).expanduser()

    @property
    def cache_path(self) -> Path:
        return Path(self.cache).expanduser() if self.cache else self.output_path.with_name(_CACHE_NAME)


@dataclass(frozen=True, kw_only=True)
class ChatSettings(Settings):
    llm_url: str = setting("", "the base URL of an OpenAI-compatible API, such as http://127.0.0.1:8080/v1")
    llm_model: str = setting("", "the chat model's name at that URL")
    llm_options: str | None = setting(None, "more fields for each request, as a JSON object; null removes a field")
    schema: bool = setting(True, "constrain each answer by a JSON schema")
    max_tokens: int = setting(1000, "the most tokens in an answer, with any reasoning", at_least=1)
    concurrency: int = setting(4, "how many requests are sent at once", at_least=1, at_most=64)
    timeout: float = setting(120, "the seconds to wait for an answer", above=0, at_most=86400)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.llm_model.strip():
            raise InputError("--llm-model is empty. Give the chat model's name.")
        if reserved := [name for name in _RESERVED_OPTIONS if name in self.options]:
            raise InputError(f"--llm-options cannot set {reserved[0]!r}. Leave it out.")

    @property
    def options(self) -> dict[str, Any]:
        try:
            options = json.loads(self.llm_options or "{}")
        except ValueError:
            options = None
        if not isinstance(options, dict):
            raise InputError("""--llm-options must be a JSON object, such as '{"temperature": null}'.""")
        return options


@dataclass(frozen=True, kw_only=True)
class TextReading(TextOptions):
    pair_column: str | None = setting(None, "does not apply to annotate", has_flag=False)


@dataclass(frozen=True, kw_only=True)
class NerReading(NerOptions):
    partial: bool = setting(False, "does not apply to annotate", has_flag=False)


READING_OPTIONS: dict[str, type[TextReading | NerReading]] = {"text": TextReading, "ner": NerReading}
