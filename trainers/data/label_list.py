"""A model's labels in the order of its outputs, as training scripts save them."""

import json

from trainers.data.files import TextFile
from trainers.data.options import FileOptions
from trainers.data.sources import open_source


def read_label_list(path: str) -> list[str]:
    """One on each line, a JSON list, or a JSON object from labels to numbers or from numbers to labels."""
    with open_source(path, FileOptions(format="lines")) as (content, report):
        if not isinstance(content, TextFile):
            raise report.error("the labels must be in a file, one on each line or in JSON.")
        lines = [line.strip() for _, line in content.lines()]
    try:
        saved = json.loads("\n".join(lines))
    except ValueError as error:
        if any(sign in line for line in lines for sign in '{"'):  # a line such as [PAD] only looks like JSON
            raise report.error(f"this is not valid JSON ({error}). Mend it, or give a label on each line.") from None
        saved = None
    if isinstance(saved, list):
        return list(map(str, saved))
    if not isinstance(saved, dict):
        return list(filter(None, lines))
    by_label = all(type(number) is int for number in saved.values()) or not all(map(str.isdecimal, saved))
    label_of = {str(value): key for key, value in saved.items()} if by_label else saved
    if label_of.keys() != set(map(str, range(len(saved)))):
        raise report.error(f"the labels must be numbered from 0 to {len(saved) - 1}, each number once.")
    return [str(label_of[str(number)]) for number in range(len(saved))]
