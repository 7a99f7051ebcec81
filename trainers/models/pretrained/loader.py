"""Loads a pretrained encoder and its tokenizer from the Hugging Face hub or from a folder."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from optim.groups import count_layers, up_to_layer
from trainers.models.encoders.encoder import Transformer
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.heads.pooled import Modules
from trainers.models.pretrained import modern_bert, post_norm, sentence_modules
from trainers.models.pretrained.source import Source, loading
from trainers.models.weights import fit_weights
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

# By transformers' model type. Each module has `describe`, for a configuration, and `rename`, for the weights.
_POST_NORM: dict[str, Any] = dict.fromkeys(post_norm.MODEL_TYPES, post_norm)
_FAMILIES = {**_POST_NORM, "modernbert": modern_bert}
_NO_LIMIT = 1 << 20
_IN_A_BUILT_IN_ENCODER = re.compile(
    r"((bert|roberta|distilbert|electra|model)\.)?(embeddings|encoder|transformer|layers|final_norm)\."
)
CONFIG_FILES = ("config.json", "bert_config.json", "bert4torch_config.json")


@dataclass(frozen=True)
class Pretrained:
    """A pretrained encoder with its tokenizer. The weights are read only on demand."""

    encoder: Transformer
    tokenizer: Tokenizer
    read_weights: Callable[[], Arrays]  # put off, so that a dry run downloads no weights
    source: Source | None = None  # where its sentence modules are; None once the layer that they read is cut off

    def modules(self) -> Modules | None:
        """Return a sentence encoder's pooling and the layers after it, or None for any other model."""
        return sentence_modules.read_modules(self.source) if self.source else None

    def read_module_weights(self) -> Arrays:
        return sentence_modules.read_module_weights(self.source) if self.source else {}

    def is_causal(self) -> bool:
        """Return whether a token sees only those before it, as in a language model. No built-in encoder does."""
        # Only the machine that submits a job may lack torch, and the job asks again.
        if not isinstance(self.encoder, HuggingFaceEncoder) or find_spec("torch") is None:
            return False
        from trainers.models.pretrained.auto_model import is_causal

        with loading(self.source.name if self.source else self.encoder.name):
            return is_causal(self.encoder)

    def window(self, asked: int | None) -> int:
        """Return the number of tokens to read at once: `asked`, or without it the encoder's limit."""
        limit = self.encoder.max_length
        if asked and asked > limit:
            raise InputError(f"--max-length must be at most {limit}, which is all this model reads, not {asked}.")
        return asked or limit

    def with_layers(self, count: int) -> "Pretrained":
        encoder = self.encoder.with_layers(count)
        layers = count_layers(self.encoder.pretrained_shapes())
        if count > layers:
            raise InputError(f"--layers must be at most {layers}, the model's own, not {count}.")
        source = self.source if count == layers else None
        return Pretrained(encoder, self.tokenizer, lambda: up_to_layer(self.read_weights(), count), source)


def load_pretrained(name: str, use_transformers: bool = False, allow_unused: bool = False) -> Pretrained:
    """Load the encoder's description and its tokenizer from a folder or the hub.

    With `use_transformers`, ModernBERT is run through transformers and not as a built-in encoder. Without
    `allow_unused`, reading the weights fails if the files hold encoder weights that the encoder does not use.
    """
    from transformers import AutoTokenizer

    source = Source.of(name)
    config = _read_config(source)
    with loading(name):
        options = _tokenizer_options(Path(name))
        tokenizer = AutoTokenizer.from_pretrained(
            source.name, revision=source.commit, config=config, trust_remote_code=False, **options
        )
        if config.is_encoder_decoder:
            raise InputError(f"--model {name} is an encoder-decoder ({config.model_type}). Choose an encoder.")
        family: Any = (_POST_NORM if use_transformers else _FAMILIES).get(config.model_type)
        built_in = family and family.describe(config.to_dict())
        encoder = built_in or _hugging_face_encoder(config, tokenizer.model_max_length)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"--model {name} has a tokenizer that cannot be saved as tokenizer.json. Choose another.")
    # Without its files, transformers makes a tokenizer that knows only its special tokens.
    if not len(tokenizer.all_special_ids) < len(tokenizer) <= config.vocab_size:
        raise InputError(
            f"--model {name} has {config.vocab_size:,} embeddings but a tokenizer of {len(tokenizer):,} tokens. "
            "Put the model's own tokenizer.json or vocab.txt beside it."
        )
    read = (
        partial(_read_built_in, source, encoder, family.rename)
        if built_in
        else partial(_read_through_transformers, source)
    )

    def read_weights() -> Arrays:
        weights, unused = read()
        if unused and not allow_unused:
            raise InputError(
                f"--model {name} has {len(unused)} weight(s) in its encoder that a {config.model_type} does not use, "
                f"such as {min(unused)}. Without them it would not compute what it was trained to. Choose another."
            )
        return weights

    return Pretrained(replace(encoder, source=source.pinned), tokenizer.backend_tokenizer, read_weights, source)


def read_config(name: str) -> Any:
    return _read_config(Source.of(name))


def read_files(name: str) -> Arrays:
    """Return all weights in a model's files, under the names that they have there."""
    return Source.of(name).read_weights()


def _read_config(source: Source) -> Any:
    from transformers import AutoConfig

    with loading(source.name):
        if settings := _original_bert_settings(Path(source.name)):
            return AutoConfig.for_model("bert", **settings)
        return AutoConfig.from_pretrained(source.name, revision=source.commit, trust_remote_code=False)


def _hugging_face_encoder(config: Any, tokenizer_limit: int) -> HuggingFaceEncoder:
    saved = config.to_dict()
    limit = min(tokenizer_limit, saved.get("max_position_embeddings") or _NO_LIMIT)
    segments = saved.get("type_vocab_size") or 0
    return HuggingFaceEncoder(config=saved, hidden_size=config.hidden_size, positions=limit, segments=segments)


def _read_through_transformers(source: Source) -> tuple[Arrays, list[str]]:
    """Return the weights, and the names of the encoder's weights that were not used."""
    from trainers.models.pretrained.auto_model import read_weights

    with loading(source.name):
        weights, unused = read_weights(source)
    return {f"encoder.model.{key}": value for key, value in weights.items()}, unused


def _read_built_in(
    source: Source, encoder: Transformer, rename: Callable[[Arrays], Arrays]
) -> tuple[Arrays, list[str]]:
    theirs = source.read_weights()
    weights = rename(theirs)
    body = {key: value for key, value in weights.items() if key.startswith("encoder.")}
    try:
        fit_weights(body, encoder.pretrained_shapes())
    except InputError as error:
        raise InputError(f"--model {source.name} does not match its own configuration. {error}") from None
    learnt = (key for key in theirs if _IN_A_BUILT_IN_ENCODER.match(key) and key.endswith((".weight", ".bias")))
    return weights, [key for key in learnt if not rename({key: theirs[key]})]


def _original_bert_settings(folder: Path) -> dict[str, Any] | None:
    """Return the configuration of a folder in Google's or bert4torch's layout, or None for any other.

    Such a folder has a configuration that names no model type, vocab.txt and the weights.
    """
    file = next((folder / name for name in CONFIG_FILES if (folder / name).is_file()), None)
    if file is None:
        return None
    settings: dict[str, Any] = json.loads(file.read_bytes())
    if file.name == "config.json" and "model_type" in settings:
        return None
    kinds = {settings.pop(key, "bert") for key in ("model_type", "model")} - {"bert"}
    # ALBERT and NEZHA came in such folders too, and NEZHA's weights would fit a BERT.
    kinds |= {key for key in ("use_relative_position", "num_hidden_groups") if settings.get(key)}
    if kinds:
        raise ValueError(f"{file.name} is not that of a plain BERT: it has {', '.join(sorted(kinds))}.")
    return settings


def _tokenizer_options(folder: Path) -> dict[str, Any]:
    """Return `do_lower_case` for a folder that has only vocab.txt, judged by whether that holds capitals."""
    if not (folder / "vocab.txt").exists() or any(folder.glob("tokenizer*.json")):
        return {}
    return {"do_lower_case": not re.search(rb"(?m)^[A-Z][a-z]", (folder / "vocab.txt").read_bytes())}
