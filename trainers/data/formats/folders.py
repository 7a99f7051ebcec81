"""The files of data that is given as several files or as folders."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from trainers.data.report import Report, listed

_SYSTEM_FILE = re.compile(r"\..*|~\$.*|__MACOSX|_SUCCESS|_(common_)?metadata|thumbs\.db|desktop\.ini", re.IGNORECASE)
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)(\.(md|txt|rst))?", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|dev|val(?:id(?:ation)?)?|test(?:ing|[ab])?)(?![a-z])", re.IGNORECASE)
_RECORD_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet", ".conll", ".conllu"}


class File(NamedTuple):
    path: str  # where it can be opened
    name: str  # as messages name it
    folder: str = ""  # the name of the given folder that it was found in
    subfolder: str = ""  # the first step from there

    @property
    def is_folder(self) -> bool:
        return os.path.isdir(self.path)  # noqa: PTH112  # Path.is_dir raises for a name that is too long

    @property
    def suffix(self) -> str:
        return PurePath(self.name.lower().removesuffix(".gz")).suffix

    @property
    def holds_records(self) -> bool:
        """Whether its name says so. Any other file in a folder may be one text."""
        return self.suffix in _RECORD_SUFFIXES


def expand(given: Sequence[File], report: Report) -> list[File]:
    """Return each file once, in the order given. A folder's files are sorted by name, with numbers by value."""
    files: dict[str, File] = {}
    for each in given:
        for file in _members(each, report) if each.is_folder else [each]:
            if files.setdefault(os.path.realpath(file.path), file) is not file:
                report.part(file.name).note("Files that were given twice, read once")
    return list(files.values())


def visible_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files at any depth and through links, except those that systems and editors leave behind."""
    if folder.resolve() in above:  # a link to a folder above
        return
    for path in sorted(folder.iterdir(), key=_natural_order):
        if not _SYSTEM_FILE.fullmatch(path.name):
            yield from visible_files(path, above | {folder.resolve()}) if path.is_dir() else [path]


def note_unread_subfolders(files: Sequence[File], report: Report) -> None:
    if len({file.subfolder for file in files} - {""}) > 1:
        report.note("The names of the subfolders are not read; the labels come from a column of the files")


def _members(folder: File, report: Report) -> list[File]:
    try:
        steps = [path.relative_to(folder.path).parts for path in visible_files(Path(folder.path))]
    except OSError as error:
        raise Report(folder.name).error(f"the folder cannot be read ({error}).") from None
    _check_one_split(list(dict.fromkeys(each[0] for each in steps)), Report(folder.name))
    files = []
    for each in steps:
        name = "/".join([folder.name.rstrip("/"), *each])
        if len(each) == 1 and _ABOUT_THE_DATA.fullmatch(each[0]):
            report.part(name).note("Files about the data, left out")
        else:
            files.append(File(str(Path(folder.path, *each)), name, folder.name, each[0] if len(each) > 1 else ""))
    if not files:
        raise Report(folder.name).error("the folder holds no data. Check the path.")
    return files


def _check_one_split(names: Sequence[str], report: Report) -> None:
    """Refuse a folder with names such as train.csv and test.csv, unless most names have no such word."""
    splits = {name: found[-1].lower()[:2] for name in names if (found := _SPLIT.findall(name))}
    if "tr" in splits.values() and len(set(splits.values())) > 1 and len(splits) > len(names) / 4:
        raise report.error(
            f"the folder holds {listed(splits)}, which look like different splits. Name the files of each split."
        )


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
