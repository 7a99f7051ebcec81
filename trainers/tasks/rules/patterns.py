"""Regular expressions, on RE2. It never backtracks, and the web bundle has its port to JavaScript."""

import re
from collections.abc import Iterator
from itertools import product

import re2

from trainers.utils.errors import InputError

# A search may read far past its match, so a limit on it keeps the time for all matches linear too.
LONGEST_MATCH = 1000
_MOST_GROUPS = 250  # RE2JS nests no deeper
_SPACES = r"\s\v\x{85}\p{Z}"  # RE2's own \s lacks the no-break and the Chinese space
_ESCAPE = r"\\[pPx]\{[^}]*\}|\\u[0-9A-Fa-f]{4}|\\."
_NAMED_GROUP = r"\(\?P?<\w+>"
_PART = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\{{[\d, ]+\}}?|\(\?<?[=!]|{_NAMED_GROUP}|.", re.DOTALL)
# What Python, JavaScript and RE2 do not all read alike. Each is matched against one `_PART`.
_REFUSED = {
    r"\(\?<?[=!]": "looking ahead or behind cannot run in linear time. Match only the entity, and use \\b for edges",
    r"\\[1-9k]": "a backreference cannot run in linear time. Write the choices out",
    r"\\[AZz]": "JavaScript reads that as a letter. Write ^ or $",
    r"\\[CQ]": "JavaScript reads that as a letter. Put a backslash before each sign that is meant as it is",
    r"\[\^?\]": "JavaScript ends the class there. Write \\] for a bracket",
    r"\[.*\[:\^?[a-z]+:\]": "JavaScript has no such classes. Write a range such as [A-Za-z], or \\p{L}",
    r"\{,\d*\}": "JavaScript reads that as plain text. Write the lower bound too, as in {0,3}",
    r"\{(?!\d+(,\d*)?\})[\d, ]*\d[\d, ]*\}?": "that is no count. Write {4,6}, and in a CSV put quotes round it",
    r"\[(\\.|[^\\])*\\S.*": "in brackets it misses some white space. Write \\s or \\S alone, or list the characters",
}
# A letter outside ASCII, or an escape that may stand for one. Between it and \b may be only brackets and counts.
_NOT_ASCII = r"(?:(?![\0-\x7f])\w|\\u(?!00[0-7])[0-9A-Fa-f]{4}|\\p\{\w+\})"
_BOUNDARY_OUTSIDE_ASCII = re.compile(rf"\\b(?:\(\?:|[(\[])*{_NOT_ASCII}|{_NOT_ASCII}(?:[)\]+*]|\{{[\d,]+\}})*\\b")
_NEIGHBOURS = ("", "a", " ", "\n")  # all that ^, $ and \b tell apart


class Pattern:
    def __init__(self, source: str) -> None:
        """`source` is in RE2's syntax."""
        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        self.source, self._compiled = source, re2.compile(source, options)

    @classmethod
    def checked(cls, written: str) -> "Pattern":
        """Compile a user's pattern, or raise an `InputError` that says what to write in its place."""
        parts = _PART.findall(written)
        for part, (refused, reason) in product(parts, _REFUSED.items()):
            if re.fullmatch(refused, part):
                raise InputError(f"it has {part}, and {reason}.")
        if _BOUNDARY_OUTSIDE_ASCII.search(written):
            raise InputError("\\b knows only ASCII letters, so beside any other it marks no edge of a word. Drop it.")
        if sum(part.startswith("(") for part in parts) > _MOST_GROUPS:
            raise InputError(f"it has over {_MOST_GROUPS} groups. Split it into several rows.")
        try:
            pattern = cls("".join(map(_in_re2, parts)))
        except re2.error as error:
            raise InputError(f"it is not a regular expression: {error.args[0].decode(errors='replace')}.") from None
        for before, after in product(_NEIGHBOURS, repeat=2):
            if pattern._compiled.fullmatch(before + after, len(before), len(before)):
                raise InputError("it also matches where there is no character. Write + in place of *, or drop a ?.")
        return pattern

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each match, from left to right."""
        at = 0
        while at < len(text):
            first, last = max(at - 1, 0), at + 2 * LONGEST_MATCH  # ^ and \b look at the character before
            match = self._compiled.search(text[first:last], at - first)
            if match and (last >= len(text) or first + match.start() < at + LONGEST_MATCH):
                at = first + match.end()
                yield first + match.start(), at
            elif last >= len(text):
                return
            else:
                at += LONGEST_MATCH


def _in_re2(part: str, in_class: bool = False) -> str:
    """Return a part of a pattern so that RE2 reads it as Python and JavaScript do."""
    if part.startswith("["):
        return re.sub(_ESCAPE, lambda escape: _in_re2(escape[0], in_class=True), part)
    if re.fullmatch(_NAMED_GROUP, part):  # RE2JS takes fewer names, and none is used
        return "(?:"
    if part == r"\s":
        return _SPACES if in_class else f"[{_SPACES}]"
    if part == r"\S" and not in_class:
        return f"[^{_SPACES}]"
    return rf"\x{{{part[2:]}}}" if part.startswith(r"\u") and part[2:] else part
