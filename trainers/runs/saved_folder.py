"""Replacing and removing best/, export/ and checkpoints, where users keep files of their own too.

Only what a folder's manifest lists, and is still as it was written, is ever deleted. The new files are written aside.
Then the folder is renamed out of sight, takes them in, and is renamed back. So it is whole whenever it stands under its
own name, other files never leave it, and `recover` finishes what a crash cut short.
"""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from trainers.runs.manifest import MANIFEST, file_checksum, holds_manifest, listed_files, read_manifest
from trainers.storage import files
from trainers.utils.console import warn
from trainers.utils.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty folder for the new files and their manifest, which may also list old files that are to stay."""
    recover(path)
    partial = files.aside(path, "partial")
    try:
        partial.mkdir(parents=True)
        yield partial
        for written in (*partial.rglob("*"), partial):
            files.sync(written)
        if _is_folder(path):
            _back_up_changed(path, partial, path)
            path.rename(files.aside(path, "previous"))
            _finish_replacing(path)
        else:
            if os.path.lexists(path):
                back_up(path, path)
            partial.rename(path)
    finally:
        recover(path)
    files.sync(path.parent)


@contextlib.contextmanager
def all_or_nothing(path: Path) -> Iterator[Path]:
    """Yield a copy of the folder, for a change of several steps. It replaces the folder if the block ends well."""
    copy = files.aside(path, "copy")
    recover(copy)
    files.discard(copy)
    try:
        for name in (*listed_files(path), MANIFEST):
            if (path / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                files.sync(shutil.copyfile(path / name, copy / name))
        yield copy
        move(copy, path)
    finally:
        files.discard(copy)


def move(source: Path, path: Path) -> None:
    """Replace the folder by one that was saved elsewhere on its disk, if there is one."""
    if not holds_manifest(source):
        return
    try:
        if _is_folder(path):
            path.rename(files.aside(path, "previous"))
        elif os.path.lexists(path):
            back_up(path, path)
        source.rename(path)
    finally:
        recover(path)


def merge(source: Path, path: Path) -> None:
    """Move a file or a folder, if it is there. What is in its way gets a backup."""
    if os.path.lexists(source):
        _move(source, path, path)


def remove(path: Path) -> None:
    """Remove the files that the manifest lists, and the folder if that leaves it empty."""
    if _is_folder(path) and holds_manifest(path):
        path.rename(files.aside(path, "removed"))
        recover(path)


def recover(path: Path) -> None:
    """Finish or undo what a process was doing to this folder when it was killed."""
    partial, previous, removed = (files.aside(path, state) for state in ("partial", "previous", "removed"))
    if _is_folder(previous):
        if holds_manifest(partial) or holds_manifest(path):
            _back_up_changed(previous, partial, path)
        _finish_replacing(path)
    files.discard(partial)
    if _is_folder(removed):
        _back_up_changed(removed, None, path)
        _delete_listed(removed, None, path)
        if any(removed.iterdir()):
            _move(removed, path, path)
        else:
            removed.rmdir()


def in_the_way(path: Path, names: Iterable[str]) -> list[Path]:
    """Return the paths that stand where the folder or these files belong, and that no manifest lists."""
    if not _is_folder(path):
        return [path] if os.path.lexists(path) else []
    listed = listed_files(path)
    if holds_manifest(path) and not listed:  # it is damaged, and whatever is in the way then gets a backup
        return []
    places = [path / name for name in (*names, MANIFEST)]
    found = {place for place in places if os.path.lexists(place) and not (place.name == MANIFEST and place.is_file())}
    above = {parent for place in places for parent in place.parents if path in parent.parents}
    not_folders = {parent for parent in above if os.path.lexists(parent) and not _is_folder(parent)}
    return sorted(found - {path / name for name in listed} | not_folders)


def _finish_replacing(path: Path) -> None:
    """Move the new files in. Any step may be repeated. The old manifest goes last, and the new one comes last."""
    partial, previous = files.aside(path, "partial"), files.aside(path, "previous")
    files.sync(path.parent)
    if holds_manifest(partial):
        _delete_listed(previous, partial, path)
        _move(partial, previous, path)
    elif holds_manifest(path):  # as `move` leaves it, with the new folder in place
        _delete_listed(previous, None, path)
        for taken in filter(os.path.lexists, in_the_way(previous, listed_files(path))):
            back_up(taken, path / taken.relative_to(previous))
    _move(previous, path, path)


def _outdated(folder: Path, new: Path | None) -> dict[Path, str]:
    """Return the listed files that exist and are not to stay, with their checksums. No link is followed."""
    staying = {name for name in listed_files(new) if not (new / name).exists()} if new else set()
    listed = {folder / name: checksum for name, checksum in listed_files(folder).items() if name not in staying}
    return {
        file: checksum
        for file, checksum in listed.items()
        if os.path.lexists(file) and all(_is_folder(parent) for parent in file.parents if folder in parent.parents)
    }


def _back_up_changed(folder: Path, new: Path | None, shown: Path) -> None:
    """Back up the outdated files that have changed, since damage cannot be told from a user's edit."""
    for file, checksum in _outdated(folder, new).items():
        if file.is_symlink() or not file.is_file() or file_checksum(file) != checksum:
            back_up(file, shown / file.relative_to(folder))


def _delete_listed(folder: Path, new: Path | None, shown: Path) -> None:
    if not holds_manifest(folder):
        return
    for file in _outdated(folder, new):
        file.unlink()
    for inner in sorted({parent for name in listed_files(folder) for parent in Path(name).parents[:-1]}, reverse=True):
        with contextlib.suppress(OSError):  # it holds other files
            (folder / inner).rmdir()
    try:
        read_manifest(folder)
    except InputError:
        back_up(folder / MANIFEST, shown / MANIFEST)
    else:
        (folder / MANIFEST).unlink()


def _move(source: Path, target: Path, shown: Path) -> None:
    """Rename, but merge folders, and back up what is in the way."""
    if _is_folder(source) and _is_folder(target):
        for child in sorted(source.iterdir(), key=lambda child: child.name == MANIFEST):
            if child.name == MANIFEST:
                files.sync(target)
            _move(child, target / child.name, shown / child.name)
        files.sync(target)
        source.rmdir()
        return
    if os.path.lexists(target) and not _is_copy(target, source):
        back_up(target, shown)
    source.replace(target)


def back_up(path: Path, shown: Path) -> None:
    backup = files.unused(path.with_name(f"{path.name}.bak"))
    path.rename(backup)
    warn(f"{shown} is not as the run wrote it, so it is kept as {backup.name}.")


def _is_copy(file: Path, other: Path) -> bool:
    return not file.is_symlink() and other.is_file() and filecmp.cmp(file, other, shallow=False)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
