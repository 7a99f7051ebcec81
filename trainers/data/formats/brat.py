"""brat's standoff format: a text in NAME.txt, and its annotations in NAME.ann."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trainers.config.reading import FileOptions
from trainers.data.examples import Origin
from trainers.data.formats import charsets
from trainers.data.formats.documents import read_text
from trainers.data.formats.folders import File
from trainers.data.formats.sources import Documents
from trainers.data.report import Report, shown

_OFFSETS = r"\d{1,18} \d{1,18}(?:;\d{1,18} \d{1,18})*"
_ENTITY = re.compile(rf"(?P<id>T\S*)\t(?P<type>[^\t]+?) (?P<offsets>{_OFFSETS}) *(?:\t(?P<quote>.*))?")
_RELATION = re.compile(r"R\S*\t(?P<type>\S+) +(?P<role>[^\s:]+):(?P<first>T\S*) +[^\s:]+:(?P<second>T\S*)\s*")
_OTHER_ANNOTATION = re.compile(r"[RAMEN#*]\S*\t")
_KINDS = {
    "R": "Relations that do not join two entities",
    "*": "Equivalences",
    "AM": "Attributes",
    "E": "Events",
    "N": "Normalisations",
    "#": "Annotators' notes",
}


def pairs(files: Sequence[File], options: FileOptions, report: Report) -> Iterator[File | Documents]:
    """Yield the brat pairs as documents, and then the other files. Either file of a pair stands for both."""
    if options.format != "auto":
        yield from files
        return
    annotations = {_beside(file, ".ann").path: file for file in files if _is_paired(file)}
    if annotations:
        yield Documents("brat", (_record(file, options, report) for file in annotations.values()))
    folders = {Path(path).parent for path in annotations}
    for file in files:
        if _is_paired(file) or (annotations and file.suffix == ".conf"):
            continue
        if file.suffix == ".txt" and Path(file.path).parent in folders:
            report.part(file.name).note("Texts without an .ann file, left out")
        else:
            yield file


def companion(path: Path) -> Path | None:
    """Return the other file of a pair, if there is one."""
    other = {".txt": ".ann", ".ann": ".txt"}.get(path.suffix)
    return path.with_suffix(other) if other and path.with_suffix(other).is_file() else None


def _is_paired(file: File) -> bool:
    return file.path.endswith(".ann") or companion(Path(file.path)) is not None


def _beside(file: File, suffix: str) -> File:
    return File(file.path[: -len(suffix)] + suffix, file.name[: -len(suffix)] + suffix)


def _record(file: File, options: FileOptions, report: Report) -> tuple[Origin, dict[str, Any]]:
    text_file, annotation_file = _beside(file, ".txt"), _beside(file, ".ann")
    text_part, part = report.part(text_file.name), report.part(annotation_file.name)
    text = read_text(text_file, options, text_part)
    options = charsets.with_encoding_of(options, text_part)
    spans: list[list[Any]] = []
    relations = []
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(annotation_file, options, part)), 1):
        if entity := _ENTITY.fullmatch(line):
            fragments = _fragments(entity["offsets"], text)
            if len(fragments) > 1:
                part.note("Discontinuous entities, read as one for each part", number)
            quote = None if ";" in entity["offsets"] else entity["quote"]
            spans += [[entity["id"], entity["type"], start, end, quote] for start, end in fragments]
        elif relation := _RELATION.fullmatch(line):
            head, tail = ("second", "first") if relation["role"] == "Arg2" else ("first", "second")
            relations.append({"from_id": relation[head], "to_id": relation[tail], "label": relation["type"]})
        elif _OTHER_ANNOTATION.match(line):
            part.note(next(f"{kind}, not read" for starts, kind in _KINDS.items() if line[0] in starts), number)
        elif line.strip():
            raise part.error(
                f"{shown(line)} is not an annotation such as 'T1\\tPerson 0 3\\tAda'. Fix or remove it.", number
            )
    quoted = [(start, end, quote) for *_, start, end, quote in spans if quote]
    if quoted and all(text[start:end] != quote == text[start - 1 : end - 1] for start, end, quote in quoted):
        spans = [[*names, start - 1, end - 1, quote] for *names, start, end, quote in spans]  # brat counted a BOM
    return part.located(0), {"text": text, "spans": spans, "relations": relations}


def _fragments(offsets: str, text: str) -> list[tuple[int, int]]:
    """Parse an entity's fragments.

    brat cuts an entity at each line break, so fragments with only white space between them are one.
    """
    fragments: list[tuple[int, int]] = []
    for start, end in sorted(tuple(map(int, fragment.split())) for fragment in offsets.split(";")):
        if fragments and not text[fragments[-1][1] : start].strip():
            start = fragments.pop()[0]
        fragments.append((start, end))
    return fragments
