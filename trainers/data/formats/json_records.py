"""JSON and JSON Lines to numbered records, read a piece at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from trainers.data import limits
from trainers.data.cells import Number, peek
from trainers.data.formats import rasa_files
from trainers.data.formats.files import TOO_LONG, TextFile
from trainers.data.report import Report, listed, shown

_DECODER = json.JSONDecoder(parse_float=Number, strict=False)  # a label such as 1.50 keeps its spelling
_OPENING = re.compile(r'\s*(?://[^\n]*\s*|```\w*\s*)?(\{\s*["}]|\[\s*(\[\s*[-\d"\[{]|\{\s*["}]|"|\]\s*$|-?[\d.]+\s*,))')
_SPACE = re.compile(r"[\s\ufeff]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_WHOLE_FILES = ({rasa_files.ROOT}, {"classes", "annotations"})  # the keys of objects that a tool's module unwraps
_PIECE = 1 << 16
_TOO_DEEP = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels. Write one flat record a line."


def looks_like_json(head: str) -> bool:
    if not _OPENING.match(head):
        return False
    # A text may open with a bracket too, as in "[1, 2] were cited". JSON has no words after a value.
    after = _after_first_value(head)
    return not after or after[0] in '[{,]}"'


def read(file: TextFile) -> Iterator[tuple[int, Any]]:
    scanner = _Scanner(file)
    is_array = scanner.next_character() == "[" and not _after_first_value(file.head)
    file.report.format.insert(0, "JSON" if is_array else "JSON Lines")
    if is_array:
        if "\n" not in file.head.strip():  # as programs write it, and "line 1" would locate nothing
            file.report.unit = "record"
        return scanner.items()
    first, values = peek(scanner.values(), 2)
    if len(first) == 1 and isinstance(first[0][1], dict) and set(first[0][1]) in _WHOLE_FILES:
        file.report.format[0] = "JSON"
    elif len(first) == 1 and (inner := _unwrap(first[0][1], file.report)) is not None:
        file.report.format[0], file.report.unit = "JSON", "record"
        return enumerate(inner, 1)
    return values


def _after_first_value(head: str) -> str:
    head = head.strip()
    try:
        return head[_DECODER.raw_decode(head)[1] :].lstrip()
    except (ValueError, RecursionError):
        return ""


def _unwrap(document: Any, report: Report) -> list[Any] | None:
    """Return the records of a file that is one object: wrapped in it, or laid out by column as pandas writes them."""
    if not isinstance(document, dict) or not document:
        return None
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    parts = list(document.values())
    if any(isinstance(document.get(key), str) for key in ("text", "sentence")) or _is_token_list(document):
        return None
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(lists) == 1 and "annotations" not in document:
        nested = [key for key, part in document.items() if isinstance(part, list | dict) and part]
        if others := [key for key in nested if document[key] is not lists[0]]:
            report.note(f"Keys beside the records that are not read: {listed(others)}")
        return lists[0]
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdigit() for key in document):
            return parts
        return [{name: column[key] for name, column in document.items()} for key in parts[0]]
    return None


def _is_token_list(document: dict[str, Any]) -> bool:
    tokens = document.get("tokens", document.get("words"))
    return isinstance(tokens, list) and all(isinstance(token, str) for token in tokens)


# Not ijson or json-stream: neither counts lines, the first refuses NaN, and the second reads 1.50 as 1.5.
class _Scanner:
    """Hands the json module one value at a time, and keeps count of lines."""

    def __init__(self, file: TextFile) -> None:
        self.report = file.report
        self.stream = file.rewound()
        self.buffer = ""
        self.at = 0
        self.line = 1
        starts = [line.lstrip()[:1] for line in file.head.splitlines() if line.strip()]
        self.may_be_text = sum(start not in '[]{}"' for start in starts) > len(starts) / 2
        self.line_end = "\r" if "\r" in file.head and "\n" not in file.head else "\n"

    def values(self) -> Iterator[tuple[int, Any]]:
        while self.next_character():
            yield self.line, self._value()
            if self.next_character() == ",":
                self.at += 1

    def items(self) -> Iterator[tuple[int, Any]]:
        self.at += 1
        while self.next_character() != "]":
            yield self.line, self._value()
            if self.next_character() == ",":
                self.at += 1
                self.line += self.report.unit == "record"
            elif self.next_character() != "]":
                raise self._invalid("Expecting ',' or ']'", self.at)
        self.at += 1
        if self.next_character():
            raise self._invalid("More follows the array's end", self.at)

    def next_character(self) -> str:
        """Skip white space and return the next character, or an empty string at the end of the file."""
        while True:
            space = _SPACE.match(self.buffer, self.at)
            self._advance(space.end() if space else self.at)
            if self.at < len(self.buffer) or not self._read_more():
                return self.buffer[self.at : self.at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.buffer, self.at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self.buffer) - 16
                if not (may_go_on and self._read_more()):
                    raise self._invalid(error.msg, error.pos) from None
            except RecursionError:
                raise self.report.error(_TOO_DEEP, self.line) from None
            except ValueError:
                raise self.report.error("a number has thousands of digits. Put it in quotes.", self.line) from None
            else:
                _check(value, self.buffer[self.at : end], self.report, self.line)
                self._advance(end)
                return value

    def _read_more(self) -> bool:
        pending = self.buffer[self.at :]
        if len(pending) > limits.RECORD_CHARACTERS:
            raise self.report.error(TOO_LONG, self.line)
        more = self.stream.read(max(_PIECE, len(pending)))  # doubling keeps a long record linear
        if more:
            self.buffer, self.at = pending + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self.line += self._lines_in(self.buffer[self.at : to])
        self.at = to

    def _lines_in(self, text: str) -> int:
        return 0 if self.report.unit == "record" else text.count(self.line_end)

    def _invalid(self, reason: str, at: int) -> Exception:
        found = shown(self.buffer[at : at + 20]) if at < len(self.buffer) else "the end of the file"
        # In JSON Lines, a record that was cut short is noticed only at the start of the next.
        line = self.line + self._lines_in(self.buffer[self.at : at].rstrip())
        advice = "Fix it, or give the file's --format if it is no JSON" if self.may_be_text else "Fix it"
        return self.report.error(f"this is not valid JSON ({reason.removesuffix(' at')} at {found}). {advice}.", line)


def _check(value: Any, raw: str, report: Report, line: int) -> None:
    if len(raw) > limits.RECORD_CHARACTERS:
        raise report.error(TOO_LONG, line)
    if raw.count("[") + raw.count("{") > limits.JSON_DEPTH:
        level = [value]
        for _ in range(limits.JSON_DEPTH):
            inside = (item for part in level for item in (part.values() if isinstance(part, dict) else part))
            level = [item for item in inside if isinstance(item, dict | list)]
        if level:
            raise report.error(_TOO_DEEP, line)
    if _SURROGATE_ESCAPE.search(raw) and (half := re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False))):
        raise report.error(f"{half.group()!a} is half of a character that was cut in two. Remove it.", line)
