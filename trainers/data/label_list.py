"""A model's labels in the order of its outputs, as training scripts save them."""

import json
import re

from trainers.config.reading import FileOptions
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import open_source
from trainers.utils.console import say


def read_label_list(path: str) -> list[str]:
    """Read labels from lines (perhaps numbered), a JSON list, or a JSON object that pairs them with numbers."""
    with open_source(path, FileOptions(format="lines")) as (parts, report):
        content, part = next(parts, (None, None))
        if not isinstance(content, TextFile) or part is not report:
            raise report.error("the labels must be in a file, one on each line or in JSON.")
        lines = [line.strip() for _, line in content.lines()]
    try:
        saved = json.loads("\n".join(lines))
    except ValueError as error:
        if any(sign in line for line in lines for sign in '{"'):  # a line such as [PAD] only looks like JSON
            raise report.error(f"this is not valid JSON ({error}). Fix it, or give a label on each line.") from None
        saved = None
    if isinstance(saved, list):
        return list(map(str, saved))
    if not isinstance(saved, dict):
        lines = list(filter(None, lines))
        if numbered := _numbered(lines):
            say(f"Each line of {path} is read as a label and its number. If that is wrong, give a JSON list.")
        elif any("\t" in line for line in lines):
            raise report.error(f"with tabs, each line must be a label and its number, from 0 to {len(lines) - 1}.")
        return numbered or lines
    by_label = all(type(number) is int for number in saved.values()) or not all(map(str.isdecimal, saved))
    label_of = {str(value): key for key, value in saved.items()} if by_label else saved
    if label_of.keys() != set(map(str, range(len(saved)))):
        raise report.error(f"the labels must be numbered from 0 to {len(saved) - 1}, each number once.")
    return [str(label_of[str(number)]) for number in range(len(saved))]


def _numbered(lines: list[str]) -> list[str]:
    """Return the labels if each line has a label and its number from 0, or else an empty list.

    In `class 0` and `5 stars`, the number is part of the label.
    """
    gap = r" *\t\s*" if any("\t" in line for line in lines) else r"[\s,;:]+"
    for form in (rf"(?P<label>.+?){gap}(?P<number>\d+)", rf"(?P<number>\d+){gap}(?P<label>.+)"):
        found = filter(None, (re.fullmatch(form, line) for line in lines))
        numbers = {each["label"]: int(each["number"]) for each in found}
        if sorted(numbers.values()) == list(range(len(lines))):
            return sorted(numbers, key=numbers.__getitem__)
    return []
