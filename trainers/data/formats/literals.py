"""A list or an object that was written into a cell: as JSON, or as Python or NumPy print it."""

import ast
import json
import re
import warnings
from typing import Any

from trainers.data import limits

_OPENING = re.compile(r"\s*(\[|\{|\(|array\()")
# Not ast.literal_eval on the whole: NumPy prints no commas, and Python would join ['a' 'b'] into one string.
_TOKEN = re.compile(
    r"""(?:[\s,:]|dtype=[\w'<>]+)*(?:
        (?P<string>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")
      | (?P<number>-?\d{1,30}(?P<fraction>\.\d*(?:e[-+]?\d+)?|e[-+]?\d+)?(?![\w.]))
      | (?P<word>None|True|False|nan)
      | (?P<opening>[\[{(]|(?:np\.\w+|array|list)\()
      | (?P<closing>[\]})])
    )""",
    re.VERBOSE,
)
_WORDS = {"None": None, "nan": None, "True": True, "False": False}
_CLOSING = {"[": "]", "{": "}", "(": ")"}


def parsed(value: Any) -> Any:
    """Return the list or the dict that a text spells. Any other value stays as it is."""
    if not isinstance(value, str) or not _OPENING.match(value):
        return value
    try:
        try:
            found = json.loads(value, strict=False)
        except ValueError:
            found = _printed(value.strip())
        json.dumps(found, ensure_ascii=False).encode()  # refuses half of a surrogate pair
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return value
    return found if isinstance(found, list | dict) else value


def _printed(text: str) -> Any:
    levels: list[tuple[str, list[Any]]] = [("", [])]  # each bracket that is open, with its items so far
    at = 0
    while (token := _TOKEN.match(text, at)) and len(levels) <= limits.JSON_DEPTH:
        at = token.end()
        if token["opening"]:
            levels.append((token["opening"], []))
        elif not token["closing"]:
            levels[-1][1].append(_scalar(token))
        else:
            opening, items = levels.pop()
            if token["closing"] != _CLOSING.get(opening[-1:]):
                raise ValueError(text)
            levels[-1][1].append(_closed(opening, items))
    [(_, [whole])] = levels
    if at < len(text):
        raise ValueError(text)
    return whole


def _closed(opening: str, items: list[Any]) -> Any:
    if opening == "{":
        return dict(zip(items[::2], items[1::2], strict=True))
    if opening in _CLOSING:
        return items
    [wrapped] = items  # as in np.int64(3)
    return wrapped


def _scalar(token: re.Match[str]) -> Any:
    if token["number"]:
        return float(token["number"]) if token["fraction"] else int(token["number"])
    if token["word"]:
        return _WORDS[token["word"]]
    if "\\" not in token["string"]:
        return token["string"][1:-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about a backslash that escapes nothing
        return ast.literal_eval(token["string"])
