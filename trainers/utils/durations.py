"""Lengths of time, as a user writes and reads them."""

import math
import re
import time

from trainers.utils.errors import InputError

_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*(h|min|m|s)\s*")


def parse_duration(text: str, flag: str) -> float:
    """Return the seconds in a time such as `90s`, `10m` or `1h30m`."""
    spelt = text.strip().lower()
    seconds = sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in _PART.findall(spelt))
    if _PART.sub("", spelt) or not 0 < seconds < math.inf:
        raise InputError(f"{flag} must be a time above 0 with its unit, such as 90s, 10m or 2h, not {text!r}.")
    return seconds


def format_duration(seconds: float) -> str:
    """Return a time in the form that `parse_duration` reads, rounded up."""
    if seconds < 600:
        return f"{math.ceil(seconds)}s"
    minutes = math.ceil(seconds / 60)
    return f"{minutes}m" if minutes < 120 else f"{minutes // 60}h{minutes % 60:02}m"


def share_of_time(deadline: float, steps: int) -> float:
    """Return when the first of so many equal steps must end, on the monotonic clock, for all to meet the deadline."""
    now = time.monotonic()
    return now + (deadline - now) / steps
