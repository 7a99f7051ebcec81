"""What is released stays as it is. If a digest fails, restore the files: never change the digest."""

import ast
import hashlib
from importlib import import_module
from pathlib import Path

import pytest

HERE = Path(__file__).parent
DIGESTS = {
    "format-1": "a1c1b75456889136b3e18f30655646cc98aca87998b1760acc3ed3fc7733d5b4",
    "format-1-supplement": "b5ff23c25e692daaa4da37e01ff00e97c9beeb8ff60d20f6124cf8ea2885be95",
    "format-1-values": "66d939580e9e61064b3373d67ddaeb3d84bcec88c323bcc9f7fbaa91bba5a9b8",
    "format-2": "2fc0737acf805d10da7ecd747d05bfdbaa691134ba078dce1ecc22a0a974e0b5",
    "programs/commands.py": "f954677acfffe07f77421eea09af3291af90036bee8354d083e21a8c00864c86",
    "programs/drop_in.py": "51fd4e9771e8c7944a2814b247ca1fc63fd5d129616028f876b80b2100dfe60f",
    "programs/flags.json": "9700f8b0a812f01e8589222274e39ff98d44ba725a1cef9d1c47c40519da1696",
    "programs/own_model.py": "bd7400777356060004e4bb7d71135ea9d4b52c718db66217d99bb9c4ae5c4d97",
    "programs/own_recipe.py": "1f1ab3f504895b4f16bfaaedb503b613041657e4550cdd21dee7733b3fa58b3b",
    "programs/recipes_in_python.py": "d8604abb1bb8f61cd875a68ac63cb44569eeb612010a73165275b88303207787",
    "programs/trainer.py": "989300938398453a33350beb0e83f25af5f1ab01e4b9df2bc0949aa71fbf828d",
}
PUBLIC = ("recipes", "recipes.iris", "recipes.ner", "recipes.tabular", "recipes.text", "trainers", "optim")


def digest(path):
    files = {file.relative_to(HERE).as_posix(): file for file in (path, *path.rglob("*")) if file.is_file()}
    listing = "".join(f"{hashlib.sha256(files[name].read_bytes()).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256(listing.encode()).hexdigest()


@pytest.mark.parametrize("name", DIGESTS)
def test_no_byte_has_changed(name):
    assert digest(HERE / name) == DIGESTS[name]


def test_every_folder_and_program_has_a_digest():
    paths = [*HERE.glob("format-*"), *HERE.glob("programs/*.*")]
    assert {path.relative_to(HERE).as_posix() for path in paths} == DIGESTS.keys()


@pytest.mark.parametrize("file", sorted(HERE.rglob("*.py")), ids=lambda file: file.name)
def test_only_public_names_are_imported(file):
    public = {*PUBLIC, *(f"{module}.{name}" for module in PUBLIC for name in import_module(module).__all__)}
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                assert name in public or name.partition(".")[0] not in PUBLIC
