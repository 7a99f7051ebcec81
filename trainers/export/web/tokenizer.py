"""A tokenizer as the page reads it. One that the page could not follow exactly is refused."""

import json
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import regex
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from trainers.utils.errors import InputError

Step = dict[str, Any]

_NORMALIZERS = {
    *("BertNormalizer", "Precompiled", "Lowercase", "StripAccents", "Strip", "Replace"),
    *("NFC", "NFD", "NFKC", "NFKD"),
}
_PRE_TOKENIZERS = {"BertPreTokenizer", "ByteLevel", "Metaspace", "WhitespaceSplit"}
# The options that the page does not have.
_MODELS = {
    "WordPiece": (),
    "BPE": ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk", "byte_fallback"),
    "Unigram": ("byte_fallback",),
}
# Patterns that only find white space, which mean the same in every dialect.
_SPACE_PATTERN = re.compile(r"(\\[snrt]|[ \[\]|+]|\{\d+,\d*\})+")


def describe(tokenizer: Tokenizer) -> dict[str, Any]:
    saved = json.loads(tokenizer.to_str())
    model, added = saved["model"], saved["added_tokens"]
    if model["type"] not in _MODELS:
        _refuse(f"a {model['type']} model")
    for option in filter(model.get, _MODELS[model["type"]]):
        _refuse(f"{model['type']} with {option}")
    if any(token["single_word"] and not token["special"] for token in added):
        _refuse("added tokens with single_word")
    return {
        "normalizers": _steps(saved["normalizer"], _NORMALIZERS),
        "pre_tokenizers": _steps(saved["pre_tokenizer"], _PRE_TOKENIZERS),
        "model": model,
        "added_tokens": added,
        "characters": _character_classes(),
    }


def _steps(step: Step | None, known: set[str]) -> list[Step]:
    if step is None:
        return []
    if step["type"] == "Sequence":
        inner = step.get("normalizers") or step.get("pretokenizers") or []
        return [each for member in inner for each in _steps(member, known)]
    if step["type"] not in known:
        _refuse(f"a {step['type']} step")
    if step.get("prepend_scheme") == "first":
        _refuse("Metaspace with prepend_scheme first")
    if (pattern := step.get("pattern", {}).get("Regex")) and not _SPACE_PATTERN.fullmatch(pattern):
        _refuse(f"the pattern {pattern!r}")
    return [step]


def _refuse(what: str) -> NoReturn:
    raise InputError(
        f"The web export cannot reproduce this model's tokenizer, which has {what}. Choose a model that tokenizes "
        "as BERT, RoBERTa or XLM-R does, or leave web out of the formats."
    )


@cache
def _character_classes() -> dict[str, str]:
    """Return the characters of each kind, as the tokenizers library sees them. A browser's tables are newer."""
    candidates = regex.findall(r"[\p{M}\p{P}\p{S}\p{Cc}\p{Cf}]", "".join(map(chr, range(sys.maxunicode + 1))))
    off = {"clean_text": False, "handle_chinese_chars": False, "strip_accents": False, "lowercase": False}
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str

    def those(test: Callable[[str], bool]) -> str:
        return "".join(filter(test, candidates))

    def dropped_by(normalizer: normalizers.Normalizer) -> str:
        return those(lambda character: not normalizer.normalize_str(character))

    return {
        "control": dropped_by(normalizers.BertNormalizer(**off | {"clean_text": True})),
        "accent": dropped_by(normalizers.BertNormalizer(**off | {"strip_accents": True})),
        "mark": dropped_by(normalizers.StripAccents()),
        "punctuation": those(lambda character: len(split(f"a{character}a")) == 3),
    }
