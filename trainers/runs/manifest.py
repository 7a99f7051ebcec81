"""Manifests: a folder's format version, its description, its files' checksums and its own."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from trainers.runs.migrations import FORMAT_VERSION, migrate, must_have_checksum
from trainers.storage.files import json_file, sha256_of
from trainers.utils.arrays import Arrays
from trainers.utils.console import warn
from trainers.utils.errors import InputError

MANIFEST = "manifest.json"


class DamagedError(InputError):
    """Something saved is not as it was written."""


def write_arrays(path: Path, arrays: Arrays, metadata: dict[str, str] | None = None) -> None:
    try:
        # safetensors writes an array's memory as it lies, whatever its strides.
        save_file({name: np.asarray(values, order="C") for name, values in arrays.items()}, path, metadata)
    except SafetensorError as error:  # how it reports a full disk
        raise OSError(str(error)) from error
    path.chmod(path.parent.stat().st_mode & 0o666)  # it writes for the owner alone


def write_checksums(folder: Path, description: dict[str, Any], known: Mapping[str, str] | None = None) -> None:
    """Write the manifest of a folder that is complete. It also lists the `known` files, which lie elsewhere."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    checksums = {**(known or {}), **{name: file_checksum(folder / name) for name in names}}
    manifest = {"format_version": FORMAT_VERSION, **description, "files": dict(sorted(checksums.items()))}
    (folder / MANIFEST).write_bytes(json_file({**manifest, "checksum": _content_checksum(manifest)}))


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest in today's format. Refuse one that was changed since it was written."""
    path = folder / MANIFEST
    saved = read_json(path)
    manifest = _migrated(saved, path)
    if "checksum" not in saved and must_have_checksum(saved):
        raise DamagedError(f"{path} is damaged: its checksum is missing.")
    if "checksum" in saved and saved["checksum"] != _content_checksum(saved):
        raise DamagedError(f"{path} is damaged: it was changed since it was written, and does not match its checksum.")
    return manifest


def listed_files(folder: Path) -> dict[str, str]:
    """Return the checksum of each file by its name, or nothing if the manifest cannot be read."""
    try:
        listed = read_json(folder / MANIFEST).get("files")
    except (DamagedError, IsADirectoryError, NotADirectoryError):
        return {}
    return {name: each for name, each in listed.items() if _is_inside(name)} if isinstance(listed, dict) else {}


def holds_manifest(folder: Path) -> bool:
    """Return whether something is saved here. A folder without a manifest may hold only a user's files."""
    return (folder / MANIFEST).is_file()


def verify_checksums(folder: Path, needed: Callable[[str], bool] = lambda name: True) -> dict[str, Any]:
    """Return the manifest. Raise unless the `needed` files are as they were written."""
    manifest = read_manifest(folder)
    if not isinstance(manifest.get("files"), dict) or not manifest["files"]:
        raise DamagedError(f"{folder / MANIFEST} is damaged: it lists no files.")
    for name in filter(needed, manifest["files"]):
        if not (folder / name).is_file():
            raise DamagedError(f"{folder} is damaged: {name} is missing.")
        if file_checksum(folder / name) != manifest["files"][name]:
            raise DamagedError(f"{folder} is damaged: {name} does not match its checksum.")
    return manifest


def is_sound(folder: Path) -> bool:
    """Return whether a saved folder exists and is whole. Warn if it is damaged."""
    if not holds_manifest(folder):
        return False
    try:
        verify_checksums(folder)
    except DamagedError as error:
        warn(f"{error} It is written anew.")
        return False
    return True


def read_versioned(path: Path) -> dict[str, Any]:
    return _migrated(read_json(path), path)


def _migrated(content: dict[str, Any], path: Path) -> dict[str, Any]:
    version = content.get("format_version")
    if not isinstance(version, int) or version < 1:
        raise DamagedError(f"{path} is damaged: it has no format_version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade classifier-recipes."
        )
    try:
        return migrate(content)
    except (KeyError, TypeError) as error:
        raise DamagedError(f"{path} is damaged: {error!r}.") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise DamagedError(f"{path.parent} is damaged: {path.name} is missing.") from None
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise DamagedError(f"{path} is damaged: it is not a JSON object.")
    return content


def file_checksum(path: Path) -> str:
    return f"sha256:{sha256_of(path)}"


def _content_checksum(manifest: Mapping[str, Any]) -> str:
    """Return a checksum of the values alone. Editors and git change the layout, and some tools write 1.0 as 1."""
    values = json.loads(json.dumps({key: manifest[key] for key in manifest if key != "checksum"}), parse_int=float)
    return f"sha256:{hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()}"


def _is_inside(name: str) -> bool:
    steps = PureWindowsPath(name)  # its rules find more steps than POSIX's
    return bool(steps.parts) and not steps.anchor and ".." not in steps.parts
