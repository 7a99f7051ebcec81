"""The files that each format adds to an export, so that one which is in the way is found before any work is done."""

from collections.abc import Sequence

from trainers.config.run import FolderConfig
from trainers.export.server.sources import WRITTEN, source_files
from trainers.inference.exports import VARIANTS
from trainers.inference.page import page_files
from trainers.runs.folder import RunFolder

_VENDOR = (
    "onnxruntime.js",
    "onnxruntime.LICENSE.txt",
    "onnxruntime.ThirdPartyNotices.txt",
    "sha256.js",
    "sha256.LICENSE.txt",
)
_FOR_TRANSFORMERS = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def check_run_names(folder: RunFolder, config: FolderConfig, *, has_tokenizer: bool) -> None:
    """Refuse a user's file where a run with these settings, or its export, would put one."""
    folder.check_names(config, has_tokenizer=has_tokenizer)
    folder.check_export_names(exported_names(config.formats(), has_tokenizer=has_tokenizer))


def exported_names(formats: Sequence[str], *, has_tokenizer: bool) -> list[str]:
    """But for the web bundle's chunks, which are named by their hashes."""
    if not formats:
        return []
    wanted = {"fp32", *formats, *(["int8", "fp16"] if "web" in formats and has_tokenizer else [])}
    bundles = {
        "web": [*page_files(), "bundle.json", *(f"vendor/{name}" for name in _VENDOR)],
        "paddlejs": ["model.json", "table.json", "chunk_1.dat"],
        "hf": _FOR_TRANSFORMERS,
        "hf-encoder": _FOR_TRANSFORMERS,
    }
    if "server" in wanted:  # only then, since it walks the packages
        bundles["server"] = [*source_files(), *WRITTEN, "model/manifest.json", "model/model.onnx"]
    return [
        *(["tokenizer.json"] if has_tokenizer else []),
        *(f"{file}{end}" for name, file in VARIANTS.items() if name in wanted for end in ("", ".data")),
        *(f"{name}/{file}" for name, listed in bundles.items() if name in wanted for file in listed),
    ]
