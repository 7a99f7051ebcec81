"""Excel's number formats: the text that a cell shows, but with all the decimals that it stores.

The libraries for these formats round as Excel does, which would lose the stored digits.
"""

import operator
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

from trainers.data.cells import Number

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"?|[\\!](?P<escaped>.)|[_*].|\[\$(?P<currency>[^\]-]*)[^\]]*\]'
    r"|\[(?P<condition>(?:<[=>]?|>=?|=) *-?(?:\d+\.?\d*|\.\d+))\]|(?P<elapsed>\[(?:h+|m+|s+)\])|\[[^\]]*\]"
    r"|(?P<code>general|am/pm|a/p|上午/下午|e[+-]|y+|m+|d+|h+|s+|a{3,}|[0#?.,%@;/])|(?P<plain>.)",
    re.IGNORECASE | re.DOTALL,
)
_COMPARE = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne
}  # fmt: skip
_SHORT_FRACTION = re.compile(r"-?\d{1,7}\.\d{0,6}[1-9]")  # most cells, and much faster to tell
_DIGITS = ("0", "#", "?")
_HALF_DAYS = {"am/pm": ("AM", "PM"), "a/p": ("A", "P"), "上午/下午": ("上午", "下午")}
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
_SECONDS = {"h": 3600, "m": 60, "s": 1}
# Day 0. Excel counts a 29 February 1900, which there was not.
_FROM_1900, _FROM_MARCH_1900, _FROM_1904 = datetime(1899, 12, 31), datetime(1899, 12, 30), datetime(1904, 1, 1)
_LAST_DAY = 2_957_003  # the end of 9999, counted from 1904

Show = Callable[[Decimal], str]


class _Token(NamedTuple):
    code: str  # in lower case, and empty for literal text
    text: str


class NumberFormat:
    """A format has up to four sections: for positive numbers, negative numbers, zero and text."""

    def __init__(self, code: str, from_1904: bool = False) -> None:
        sections, conditions = _parse(code or "General")
        has_text = len(sections) > 3 or ("@" in [token.code for token in sections[-1]] and not _is_date(sections[-1]))
        self._text = sections.pop() if has_text else None
        sections = sections or [[_Token("general", "")]]
        self.is_date = _is_date(sections[0])
        self._is_general = sections == [[_Token("general", "General")]]
        if not conditions and len(sections) > 1:
            conditions = {0: (">=" if len(sections) == 2 else ">", Decimal(0)), 1: ("<", Decimal(0))}
        elif list(conditions) == [0] and len(sections) > 2:
            conditions[1] = ("<", Decimal(0))
        self._sections: list[tuple[tuple[str, Decimal] | None, bool, Show]] = []
        for index, tokens in enumerate(sections):
            literal = "".join(token.text for token in tokens if not token.code)
            if index == 2 and re.search("[-–—]", literal) and not any(token.code == "0" for token in tokens):
                tokens = sections[0]  # accounting's dash is a zero, and would be taken for a missing value
            # A section for negative numbers writes its own sign, unless only its colour tells it from the first.
            own_sign = index == 1 and conditions.get(1) == ("<", 0) and tokens != sections[0]
            show = _date(tokens, from_1904) if _is_date(tokens) else _number(tokens)
            self._sections.append((conditions.get(index), own_sign, show))

    def number(self, stored: str) -> str:
        plain = _without_noise(stored)
        if self._is_general and "e" not in plain:
            return Number(plain)
        value = Decimal(plain)
        for condition, own_sign, show in self._sections:
            if condition is None or _COMPARE[condition[0]](value, condition[1]):
                return show(abs(value) if own_sign else value)
        return Number(plain)

    def text(self, stored: str) -> str:
        if self._text is None or not stored:
            return stored
        return "".join(stored if token.code in ("@", "general") else token.text for token in self._text)


def _without_noise(stored: str) -> str:
    """Remove floating-point noise.

    A sum such as 0.1 + 0.2 is stored with an error in its 17th digit. Excel shows 15.
    """
    if stored.isdigit() or _SHORT_FRACTION.fullmatch(stored):
        return stored
    value = float(stored) + 0.0  # without the sign of -0
    rounded = f"{value:.15g}"
    return rounded if len(rounded.lstrip("-0.")) <= 12 else repr(value).removesuffix(".0")


def _parse(code: str) -> tuple[list[list[_Token]], dict[int, tuple[str, Decimal]]]:
    """Return the sections, without colours and padding, and the conditions of those that have one."""
    sections: list[list[_Token]] = [[]]
    conditions = {}
    for found in _TOKEN.finditer(code):
        kind, text = found.lastgroup, found[found.lastgroup or 0]
        if kind == "condition":
            limit = text.lstrip("<>=")
            conditions[len(sections) - 1] = (text.removesuffix(limit), Decimal(limit))
        elif kind == "code" and text == ";":
            sections.append([])
        elif kind and text:
            sections[-1].append(_Token(text.lower() if kind in ("code", "elapsed") else "", text))
    return sections, conditions


def _is_date(tokens: Sequence[_Token]) -> bool:
    return any(token.code.startswith(tuple("ymdhsa[")) for token in tokens)


def _number(tokens: Sequence[_Token]) -> Show:
    places = [index for index, token in enumerate(tokens) if token.code in (*_DIGITS, "general", ".")]
    if not places:
        words = "".join(token.text for token in tokens)
        return lambda _: words
    start, end = places[0], places[-1] + 1
    while _is_fraction(tokens) and end < len(tokens) and re.fullmatch(r"[/0-9]", tokens[end].text):
        end += 1  # a fixed denominator
    thousands = 0
    while end + thousands < len(tokens) and tokens[end + thousands].code == ",":
        thousands += 1
    before, after = ("".join(token.text for token in part) for part in (tokens[:start], tokens[end + thousands :]))
    shift = 2 * sum(token.code == "%" for token in tokens) - 3 * thousands
    digits, kind = _digits([_Token("general", "")] if _is_fraction(tokens) else tokens[start:end])
    before, after = before.lstrip(), after.rstrip()

    def show(value: Decimal) -> str:
        scaled = value.scaleb(shift) if shift else value
        return kind(f"-{before}{digits(-scaled)}{after}" if value.is_signed() else before + digits(scaled) + after)

    return show


def _is_fraction(tokens: Sequence[_Token]) -> bool:
    """Return whether the format shows a fraction such as 1 1/2. That is rounded, so it is read as 1.5."""
    return bool(re.search(r"[?#]/[?#1-9]", "".join(token.code or token.text[0] for token in tokens)))


def _digits(tokens: Sequence[_Token]) -> tuple[Show, type[str]]:
    """Return a function that writes a number without its sign, and the cell's type: str for a code like 00501."""
    whole, _, decimals = "".join(token.code for token in tokens).partition("e")[0].partition(".")
    fewest, width = decimals.count("0"), whole.count("0")
    form = ",f" if "," in whole else "f"

    def decimal(value: Decimal) -> str:
        integer, _, fraction = format(value, form).partition(".")
        return f"{integer.zfill(width)}.{fraction.rstrip('0').ljust(fewest, '0')}".removesuffix(".")

    def scientific(value: Decimal) -> str:
        exponent = value.adjusted() if value else 0
        return f"{decimal(value.scaleb(-exponent))}E{exponent:+03}"

    if any(token.code in ("e+", "e-") for token in tokens):
        return scientific, Number
    if "." not in [token.code for token in tokens] and any(token.code in ("", "/") for token in tokens):
        return lambda value: _masked(value, tokens), str
    return decimal, str if width > 1 and not decimals else Number


def _masked(value: Decimal, tokens: Sequence[_Token]) -> str:
    """Write digits with text between them, as in 000-0000. The format 0!.0, shows ten thousands with a point."""
    if any(token.text == "." for token in tokens):
        digits, _, more = f"{value:f}".partition(".")
    else:
        digits, more = f"{value.to_integral_value(ROUND_HALF_UP):f}", ""
    shown, digits = more.rstrip("0"), digits.lstrip("0")
    for token in reversed(tokens):
        if token.code in _DIGITS:
            shown, digits = (digits[-1:] or "0" * (token.code == "0")) + shown, digits[:-1]
        elif token.code != ",":
            shown = token.text + shown
    return digits + shown


def _date(tokens: Sequence[_Token], from_1904: bool) -> Show:
    template = _date_template(tokens)
    halves = next((_HALF_DAYS[token.code] for token in tokens if token.code in _HALF_DAYS), None)
    unit = next((_SECONDS[token.code[1]] for token in tokens if token.code.startswith("[")), 0)
    decimals = sum(token.code == "0" for token in tokens)
    is_plain = not (halves or unit or decimals or re.search(r"\{[a-z]", template))

    def show(stored: Decimal) -> str:
        days = float(stored)
        if abs(days) > _LAST_DAY or (days < 0 and not from_1904 and not unit):
            return Number(f"{stored:f}")  # Excel shows ####
        seconds, part = divmod(round((abs(days) if unit else days) * 86400 * 10**decimals), 10**decimals)
        moment = (_FROM_1904 if from_1904 else _FROM_1900 if days < 60 else _FROM_MARCH_1900) + timedelta(0, seconds)
        if is_plain:  # most are, and this is twice as fast
            return template.format(moment)
        return "-" * (days < 0 < unit) + template.format(
            moment,
            short_year=moment.year % 100,
            month=_MONTHS[moment.month - 1],
            weekday=_WEEKDAYS[moment.weekday()],
            chinese_weekday="一二三四五六日"[moment.weekday()],
            hour=moment.hour % 12 or 12,
            half=halves and halves[moment.hour >= 12],
            elapsed=unit and seconds // unit,
            part=f"{part:0{decimals}}",
        )

    return show


def _date_template(tokens: Sequence[_Token]) -> str:
    """Return a template for `str.format`. It uses ISO 8601 if the format would hide the century or the order."""
    lettered = [index for index, token in enumerate(tokens) if token.code.startswith(tuple("ymdhs["))]
    letters = " " + "".join(tokens[index].code.strip("[")[0] for index in lettered) + " "
    fields = [token.text.replace("{", "{{").replace("}", "}}") for token in tokens]
    dated: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if index in lettered:
            place = lettered.index(index) + 1
            is_minute = token.code in ("m", "mm") and (letters[place - 1] == "h" or letters[place + 1] == "s")
            fields[index] = _date_field(token.code, is_minute)
            if token.code[0] in "ymd" and not is_minute and not token.code.startswith("ddd"):
                dated[token.code[0]] = index
        elif token.code in _HALF_DAYS:
            fields[index] = "{half}"
        elif token.code.startswith("aaa"):
            fields[index] = "星期" * (len(token.code) > 3) + "{chinese_weekday}"
        elif token.code == "@":
            fields[index] = ""
        elif token.code == "0":
            fields[index] = "{part}" if tokens[index - 1].code != "0" else ""
    if len(dated) == 3:
        is_clear = len(tokens[dated["y"]].code) > 2 and ([*dated] == [*"ymd"] or len(tokens[dated["m"]].code) in (3, 4))
        if not is_clear:
            first, last = min(dated.values()), max(dated.values())
            last += last + 1 < len(tokens) and tokens[last + 1].text in ("日", "年")
            fields[first : last + 1] = ["{0.year}-{0.month:02}-{0.day:02}"]
    template = "".join(fields).strip()
    return template if "{half}" in fields else template.replace("{hour", "{0.hour")


def _date_field(code: str, is_minute: bool) -> str:
    width = len(code.strip("[]"))
    if code[0] == "y":
        return "{0.year}" if width > 2 else "{short_year:02}"
    if code[0] == "m" and width > 2:
        return {3: "{month:.3}", 5: "{month:.1}"}.get(width, "{month}")
    if code[0] == "d" and width > 2:
        return "{weekday:.3}" if width == 3 else "{weekday}"
    names = {"m": "0.minute" if is_minute else "0.month", "d": "0.day", "h": "hour", "s": "0.second", "[": "elapsed"}
    return f"{{{names[code[0]]}:0{min(width, 2)}}}"
