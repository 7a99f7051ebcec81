"""The file of `--labels-file`: a class a line, with an optional description."""

import re
from collections.abc import Mapping

from trainers.config.reading import FileOptions
from trainers.data import names
from trainers.data.cells import fold_name
from trainers.data.examples import Columns, Dataset, TextExample
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import open_source
from trainers.data.report import shown
from trainers.data.values import normalise

_FORMAT = "Give a text file with a class on each line, and any description after a tab or a colon."
_JSON = re.compile(r'\s*[\[{]\s*["{]')


def read_labels_file(path: str, encoding: str | None = None) -> dict[str, str]:
    """Return each class's description by its name, in the file's order. A class without one has an empty string."""
    with open_source(path, FileOptions(format="lines", encoding=encoding)) as (parts, report):
        content, part = next(parts, (None, None))
        if not isinstance(content, TextFile) or part is not report or _JSON.match(content.head):
            raise report.error(f"this is not a list of classes. {_FORMAT}")
        lines = [(number, line) for number, line in content.lines() if line.strip()]
    if not lines:
        raise report.error(f"the file has no classes. {_FORMAT}")
    if path.lower().endswith((".csv", ".tsv")) and _is_table(lines[0][1]):
        raise report.error(f"this looks like a table. {_FORMAT} It has no header.", lines[0][0])

    descriptions: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    for number, line in lines:
        name, description = _name_and_description(line)
        if not (key := normalise(name)):  # training reads Billing and billing as one class
            raise report.error("the class has no name. Put the name first, and then a tab or a colon.", number)
        if key in first_lines:
            raise report.error(f"the class {shown(name)} is already on line {first_lines[key]}. Keep one.", number)
        descriptions[name], first_lines[key] = description, number
    return descriptions


def names_as_dataset(descriptions: Mapping[str, str], path: str, text_column: str | None) -> Dataset[TextExample]:
    """Return the classes' names as a training set, for a run that has no other."""
    text = text_column or "text"
    examples = [TextExample(name, label=name) for name in descriptions]
    return Dataset(path, "class names", examples, Columns((text, "label"), text=text, labels=sorted(descriptions)))


def _is_table(first_line: str) -> bool:
    name = _name_and_description(first_line)[0]
    return "," in name or ";" in name or fold_name(name) in ("name", *names.LABEL, *names.LIKELY_LABEL)


def _name_and_description(line: str) -> tuple[str, str]:
    # A tab wins, so that a name may have a colon.
    name, *description = re.split("\t" if "\t" in line else "[:：]", line, maxsplit=1)
    return name.strip(), " ".join("".join(description).split())
