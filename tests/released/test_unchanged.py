"""What is released stays as it is. If a digest fails, restore the files: never change the digest."""

import hashlib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
DIGESTS = {
    "format-1": "a1c1b75456889136b3e18f30655646cc98aca87998b1760acc3ed3fc7733d5b4",
    "format-1-supplement": "b5ff23c25e692daaa4da37e01ff00e97c9beeb8ff60d20f6124cf8ea2885be95",
    "format-1-values": "66d939580e9e61064b3373d67ddaeb3d84bcec88c323bcc9f7fbaa91bba5a9b8",
    "format-2": "2fc0737acf805d10da7ecd747d05bfdbaa691134ba078dce1ecc22a0a974e0b5",
}


def digest(path):
    files = {file.relative_to(HERE).as_posix(): file for file in (path, *path.rglob("*")) if file.is_file()}
    listing = "".join(f"{hashlib.sha256(files[name].read_bytes()).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256(listing.encode()).hexdigest()


@pytest.mark.parametrize("name", DIGESTS)
def test_no_byte_has_changed(name):
    assert digest(HERE / name) == DIGESTS[name]


def test_every_folder_has_a_digest():
    assert {path.name for path in HERE.glob("format-*")} == DIGESTS.keys()
