"""Opens whatever the user gave, and recognises its format from the content."""

import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from trainers.config.reading import FileOptions
from trainers.data import limits
from trainers.data.cells import peek
from trainers.data.examples import E, Position
from trainers.data.formats import charsets, folders, hub, json_records, workbook
from trainers.data.formats.files import TextFile, check_unpacked, first_bytes, open_bytes, size
from trainers.data.formats.folders import File
from trainers.data.report import Report, shown
from trainers.utils.addresses import is_remote, paths_of
from trainers.utils.console import say
from trainers.utils.errors import InputError

Records = Iterator[tuple[Position, Any]]  # each with its position
Content = Records | TextFile  # the layout of plain text depends on the task, so its reader takes it from here
Part = tuple[Content, Report]  # one file of a source, or one folder of documents

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF-": "a PDF",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"version https://git-lfs": "a Git LFS pointer to the data",
    b"<!DOCTYPE html": "a web page",
}

_PARQUET_BATCH_ROWS = 64  # few, since one long value may be stored once and stand in every row


class Documents(NamedTuple):
    """Records that are made of whole files."""

    format: str
    records: Records


# Finds a task's documents among files, and passes the other files on.
Layout = Callable[[Sequence[File], FileOptions, Report], Iterable[File | Documents]]


@contextmanager
def open_source(
    source: Any, options: FileOptions, split: str = "test", layout: Layout | None = None
) -> Iterator[tuple[Iterator[Part], Report]]:
    """Open a source, and give its parts and the report on the whole.

    Each part stays open until the next is asked for. A lone part shares the report.
    """
    if not (paths := paths_of(source)):
        report = Report(f"the {split} data", "row")
        yield iter([(_in_memory(source, report), report)]), report
        return
    with ExitStack() as stack:
        given = [File(_local(path, stack), "standard input" if path == "-" else path) for path in paths]
        report = Report(given[0].name + (f" and {len(given) - 1:,} more" if len(given) > 1 else ""))
        report.folder = _common_folder(given)
        files = folders.expand(given, report)
        found = list(layout(files, options, report) if layout else files)
        lone = len(files) == 1 and not files[0].folder
        parts = _parts(found, options, split, report, lone)
        yield stack.enter_context(closing(parts)), report


def check_readable(file: IO[bytes], report: Report) -> None:
    start = first_bytes(file, 32)
    if start.startswith(b"x\x9c"):  # zlib
        raise report.error(
            "this looks like spaCy's binary format. Write it as JSON Lines, with your file's name for train.spacy: "
            "python -c \"import spacy, srsly; srsly.write_jsonl('train.jsonl', (doc.to_json() for doc in "
            "spacy.tokens.DocBin().from_disk('train.spacy').get_docs(spacy.Vocab())))\""
        )
    for signature, kind in _UNREAD.items():
        if start.startswith(signature):
            raise report.error(f"this is {kind}. Give the data as CSV, JSON, xlsx or Parquet, plain or gzipped.")


def _local(path: str, stack: ExitStack) -> str:
    if not is_remote(path):
        return os.path.expanduser(path)  # noqa: PTH111
    from trainers.storage.remote import fetched  # a local run needs none of the cloud's code

    return stack.enter_context(fetched(path))


def _common_folder(given: Sequence[File]) -> str:
    """Return the common folder with its closing slash. os.path.commonpath would spoil a URL."""
    names = [file.name.rstrip("/") + "/" * file.is_folder for file in given]
    return "".join(os.path.commonprefix(names).rpartition("/")[:2])  # noqa: RUF071


def _parts(
    found: Sequence[File | Documents], options: FileOptions, split: str, whole: Report, lone: bool
) -> Generator[Part, None, None]:
    for each in found:
        if isinstance(each, Documents):
            report = whole if len(found) == 1 else whole.part(whole.name)
            report.format.append(each.format)
            yield each.records, report
        elif each.name.startswith(hub.PREFIX):
            report = whole if lone else whole.part(each.name)
            report.unit = "row"
            yield hub.read(each.name, split, report), report
        elif each.folder and Path(each.path).is_file() and not Path(each.path).stat().st_size:
            whole.part(each.name).note("Empty files, left out")
            continue
        else:
            report = whole if lone else whole.part(each.name)
            with _open_file(each.path, options, report) as content:
                yield content, report
        if report is not whole:
            whole.format += [word for word in report.format if word not in whole.format]
    if len(found) > 1:
        whole.format.insert(0, f"{len(found):,} files")


@contextmanager
def _open_file(path: str, options: FileOptions, report: Report) -> Iterator[Content]:
    with open_bytes(path, report) as file:
        format = _binary_format(file, report) if options.format == "auto" else options.format
        if format in ("xlsx", "parquet"):
            report.unit = "row"
            report.format.insert(0, "xlsx" if format == "xlsx" else "Parquet")
            rows = workbook.read(file, options, report) if format == "xlsx" else _read_parquet(file, report)
            with closing(rows):
                yield rows
            return
        text = TextFile(file, charsets.choose(file, options, report), report)
        is_json = format in ("json", "jsonl") or (format == "auto" and json_records.looks_like_json(text.head))
        yield json_records.read(text) if is_json else text


def _binary_format(file: IO[bytes], report: Report) -> str:
    check_readable(file, report)
    start = first_bytes(file, 8)
    return "xlsx" if start.startswith(b"PK\x03\x04") else "parquet" if start.startswith(b"PAR1\x15") else "auto"


def _in_memory(source: Any, report: Report) -> Records:
    if hasattr(source, "itertuples"):
        report.format.append("DataFrame")
        if not source.columns.is_unique:
            raise report.error(f"the column {shown(source.columns[source.columns.duplicated()][0])} appears twice.")
        rows = source.itertuples(index=False, name=None)
        return enumerate((dict(zip(source.columns, row, strict=False)) for row in rows), 1)
    if hasattr(source, "features"):
        report.format.append("Hugging Face data set")
        return hub.records(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(f"Data must be a path, hf://NAME, a list of dicts or a DataFrame, not {shown(source)}.")
    report.format.append("Python records")
    return enumerate(source, 1)


def stream_inputs(
    parts: Iterable[Part], whole: Report, inputs: Callable[[Content, Report], Iterable[E]]
) -> Iterator[E]:
    """Yield each part's inputs, and print how it is read, since a wrong guess gives answers that look sound."""
    for content, report in parts:
        _, examples = peek(inputs(content, report), 1)  # the layout is known once there is an example
        say(f"input: {report.name} ({report.describe()})")
        yield from (
            examples if report is whole else (replace(each, origin=report.located(each.origin)) for each in examples)
        )
    for note in whole.notes():
        say(f"{whole.name}: {note}")


def _read_parquet(file: IO[bytes], report: Report) -> Generator[tuple[int, Any], None, None]:
    import pyarrow.parquet

    try:
        packed = size(file)
        table = pyarrow.parquet.ParquetFile(file)
        _check_parquet_size(table.metadata, packed, report)
        # Files written by the datasets library keep the names of their classes here.
        saved = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        names = hub.class_names(saved.get("info", {}).get("features", {}))
        number = unpacked = 0
        for batch in table.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False):
            unpacked += batch.nbytes
            check_unpacked(packed, unpacked, report)
            for record in batch.to_pylist():
                number += 1
                yield number, hub.with_names(record, names)
    except InputError:
        raise
    except Exception as error:  # pyarrow raises its own errors, OSError, and Python's conversion errors
        raise report.error(f"this is not a sound Parquet file ({str(error).strip()}). Write it again.") from None


def _check_parquet_size(metadata: Any, packed: int, report: Report) -> None:
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    check_unpacked(packed, sum(group.total_byte_size for group in groups), report)
    cells = metadata.num_rows * metadata.num_columns
    if cells > limits.CELLS:
        raise report.error(f"the table has {cells:,} cells, over the limit of {limits.CELLS:,}. Split it.")
