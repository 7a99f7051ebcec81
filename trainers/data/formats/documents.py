"""Files that are one text each: in a folder for each class, or to predict on."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from trainers.config.reading import FileOptions
from trainers.data.examples import Origin
from trainers.data.formats import charsets, rasa_files
from trainers.data.formats.files import TextFile, open_bytes
from trainers.data.formats.folders import File, note_unread_subfolders
from trainers.data.formats.sources import Documents, check_readable
from trainers.data.report import Report, listed


def read_text(file: File, options: FileOptions, report: Report) -> str:
    """Return the whole text of a file. `report` is the file's own."""
    with open_bytes(file.path, report) as content:
        check_readable(content, report)
        return TextFile(content, charsets.choose(content, options, report), report).whole()


def by_class(
    files: Sequence[File], options: FileOptions, report: Report, *, keys: tuple[str, str]
) -> Iterator[File | Documents]:
    """Yield the texts in subfolders as documents, labelled by subfolder. `keys` name the text and the label."""

    def record(file: File) -> tuple[Origin, dict[str, str]]:
        part = report.part(file.name)
        return part.located(0), {keys[0]: read_text(file, options, part).rstrip("\r\n"), keys[1]: file.subfolder}

    for _, group in itertools.groupby(rasa_files.in_project(files, options, report), key=lambda file: file.folder):
        members = list(group)
        texts = [file for file in members if file.subfolder and _is_document(file, options)]
        if len(texts) <= sum(bool(file.subfolder) for file in members) / 2:
            note_unread_subfolders(members, report)
            yield from members
            continue
        if inner := {name for file in texts if (name := PurePath(file.name).parent.name) != file.subfolder}:
            report.note(
                f"The folders within the classes' folders, {listed(sorted(inner))}, are no classes; "
                "if they should be, give the folders that hold them"
            )
        for file in sorted(set(members).difference(texts)):
            report.part(file.name).note("Files that are not a text in a class's folder, left out")
        yield Documents("a folder for each class", map(record, texts))


def to_predict(files: Sequence[File], options: FileOptions, report: Report) -> Iterator[File | Documents]:
    """Yield each text file in a folder as one input, and other files as they are."""

    def record(file: File) -> tuple[Origin, str]:
        part = report.part(file.name)
        return part.located(0), read_text(file, options, part)

    files = rasa_files.in_project(files, options, report)
    unannotated = (file for file in files if not (file.folder and file.suffix in (".ann", ".conf")))  # brat's
    for are_texts, group in itertools.groupby(unannotated, key=lambda file: _is_document(file, options)):
        members = list(group)
        yield from [Documents("a text a file", map(record, members))] if are_texts else members


def _is_document(file: File, options: FileOptions) -> bool:
    return bool(file.folder) and options.format == "auto" and not file.holds_records
