"""The model for transformers' `pipeline`: with its head, or the encoder alone."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from tokenizers import Tokenizer

from trainers.export.hf.check import check_folder
from trainers.export.hf.heads import HuggingFaceHead, convert_head
from trainers.models.encoders.encoder import Transformer
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.pretrained import modern_bert, post_norm
from trainers.runs.manifest import write_arrays
from trainers.runs.saved_model import SavedModel
from trainers.storage.files import json_file
from trainers.tasks.featurizers.tokens import TokenFeaturizer
from trainers.tasks.featurizers.unit_tokenizer import cutting_units
from trainers.tasks.registry import manifest_entries
from trainers.utils.arrays import Arrays
from trainers.utils.console import warn
from trainers.utils.errors import look_up

# What a Hugging Face configuration says of the checkpoint that training began from.
_OUTDATED = ("_name_or_path", "architectures", "auto_map", "id2label", "label2id", "problem_type", "torch_dtype")
# A tokenizer's own file does not say which special token has which role.
_ROLES = {
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
}

Folder = tuple[dict[str, Any], Arrays]  # a configuration and its weights


def write_hf(
    model: SavedModel, fp32: Path, examples: Sequence[Any], folder: Path, max_disagreement: float
) -> dict[str, Any]:
    """Fill `folder`, check it against the `fp32` ONNX file, and return its entry for the manifest."""
    tokenizer, preprocessing = _featurizer(model).tokenizer, manifest_entries(model.task)["preprocessing"]
    head = convert_head(model, tokenizer)
    config, weights = _with_head(cast(PostNormEncoder, model.architecture.encoder), model, head)
    if "units" in preprocessing:
        tokenizer = cutting_units(tokenizer, preprocessing["units"])
    _write_files(folder, config, weights, tokenizer, model)
    return _checked_entry(folder, head.pipeline, model, fp32, examples, max_disagreement)


def write_hf_encoder(model: SavedModel, fp32: Path, examples: Sequence[Any], folder: Path) -> dict[str, Any]:
    """Fill `folder` with the encoder alone, check it, and return its entry for the manifest."""
    encoder, tokenizer = model.architecture.encoder, _featurizer(model).tokenizer
    config, weights = look_up(_ENCODER_ALONE, type(encoder), "The hf-encoder export")(encoder, model, tokenizer)
    _write_files(folder, config, weights, tokenizer, model)
    return _checked_entry(folder, "feature-extraction", model, fp32, examples)


def _featurizer(model: SavedModel) -> TokenFeaturizer:
    return cast(TokenFeaturizer, model.task.featurizer)  # the exporters refuse any other


def _write_files(
    folder: Path, config: dict[str, Any], weights: Arrays, tokenizer: Tokenizer, model: SavedModel
) -> None:
    (folder / "config.json").write_bytes(json_file(config | {"dtype": "float32"}))
    write_arrays(folder / "model.safetensors", weights, metadata={"format": "pt"})
    encoder = cast(Transformer, model.architecture.encoder)
    _write_tokenizer(folder, tokenizer, encoder, _featurizer(model).max_length)


def _checked_entry(
    folder: Path, pipeline: str, model: SavedModel, fp32: Path, examples: Sequence[Any], limit: float = 0
) -> dict[str, Any]:
    if find_spec("torch") is None:
        warn(f"{folder.name} is not checked, since that needs torch, which is not installed.")
        return {"pipeline": pipeline, "check": None}
    return {"pipeline": pipeline, "check": check_folder(folder, pipeline, model, fp32, examples, limit)}


def _hugging_face_alone(encoder: HuggingFaceEncoder, model: SavedModel, tokenizer: Tokenizer) -> Folder:
    prefix = "encoder.model."
    weights = {name.removeprefix(prefix): value for name, value in model.weights.items() if name.startswith(prefix)}
    config = {key: value for key, value in encoder.config.items() if key not in _OUTDATED}
    return modern_bert.with_version_4_keys(config), weights


def _post_norm_alone(encoder: PostNormEncoder, model: SavedModel, tokenizer: Tokenizer) -> Folder:
    family = post_norm.family_of(encoder, tokenizer)
    config = post_norm.configuration(encoder, family, model.architecture.head.dropout)
    return config | {"architectures": [f"{family}Model"]}, post_norm.encoder_weights(model.weights, family)


def _modern_bert_alone(encoder: ModernBert, model: SavedModel, tokenizer: Tokenizer) -> Folder:
    return modern_bert.configuration(encoder, tokenizer), modern_bert.their_weights(model.weights)


_ENCODER_ALONE: dict[type, Callable[..., Folder]] = {
    PostNormEncoder: _post_norm_alone,
    ModernBert: _modern_bert_alone,
    HuggingFaceEncoder: _hugging_face_alone,
}


def _with_head(encoder: PostNormEncoder, model: SavedModel, head: HuggingFaceHead) -> Folder:
    config = post_norm.configuration(encoder, head.family, model.architecture.head.dropout) | {
        "architectures": [head.class_name],
        "id2label": dict(enumerate(head.labels)),
        "label2id": {label: index for index, label in enumerate(head.labels)},
    }
    prefix, weights = post_norm.prefix_of(head.family), post_norm.encoder_weights(model.weights, head.family)
    return config, {**{f"{prefix}.{name}": value for name, value in weights.items()}, **head.weights}


def _write_tokenizer(folder: Path, tokenizer: Tokenizer, encoder: Transformer, max_length: int) -> None:
    """Write the files with which transformers cuts a text into the same tokens as the featurizer."""
    special = {token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special}
    segment_input = ["token_type_ids"] if encoder.segments > 1 else []
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # a model's own class would rebuild the steps from its defaults
        "model_max_length": max_length,
        "model_input_names": ["input_ids", *segment_input, "attention_mask"],
        "split_special_tokens": True,
        **{role: token for role, spellings in _ROLES.items() for token in spellings if token in special},
    }
    (folder / "tokenizer.json").write_bytes(tokenizer.to_str().encode())
    (folder / "tokenizer_config.json").write_bytes(json_file(settings))
