"""A pretrained encoder and its tokenizer, from the hub or a folder."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (importing it lets NumPy read bfloat16 weights)
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from optim.groups import count_layers, up_to_layer
from trainers.models.encoders.encoder import Transformer
from trainers.models.encoders.foreign import ForeignEncoder
from trainers.models.pretrained import hugging_face, modern_bert, old_folders
from trainers.models.weights import fit_weights
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

# By transformers' model type. Each module has `describe`, for a configuration, and `rename`, for the weights.
_POST_NORM: dict[str, Any] = dict.fromkeys(hugging_face.MODEL_TYPES, hugging_face)
_FAMILIES = {**_POST_NORM, "modernbert": modern_bert}
_NO_LIMIT = 1 << 20


@dataclass(frozen=True)
class Pretrained:
    encoder: Transformer
    tokenizer: Tokenizer
    read_weights: Callable[[], Arrays]  # put off, so that a dry run downloads no weights

    def window(self, asked: int | None) -> int:
        """`--max-length`, or without it all that the encoder reads."""
        limit = self.encoder.max_length
        if asked and asked > limit:
            raise InputError(f"--max-length must be at most {limit}, which is all this model reads, not {asked}.")
        return asked or limit

    def with_layers(self, count: int) -> "Pretrained":
        encoder, layers = self.encoder.with_layers(count), count_layers(self.encoder.pretrained_shapes())
        if count > layers:
            raise InputError(f"--layers must be at most {layers}, the model's own, not {count}.")
        return Pretrained(encoder, self.tokenizer, lambda: up_to_layer(self.read_weights(), count))


def load_pretrained(name: str, legacy: bool = False) -> Pretrained:
    """With `legacy`, only those encoders are built in that were in the first release."""
    from transformers import AutoTokenizer

    config = read_config(name)
    with _loading(name):
        options = old_folders.tokenizer_options(Path(name))
        tokenizer = AutoTokenizer.from_pretrained(name, config=config, trust_remote_code=False, **options)
        if config.is_encoder_decoder:
            raise InputError(f"--model {name} is an encoder-decoder ({config.model_type}). Choose an encoder.")
        family: Any = (_POST_NORM if legacy else _FAMILIES).get(config.model_type)
        built_in = family and family.describe(config.to_dict())
        encoder = built_in or _foreign(config, tokenizer.model_max_length)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"--model {name} has a tokenizer that cannot be saved as tokenizer.json. Choose another.")
    # Without its files, transformers makes a tokenizer that knows only its special tokens.
    if not len(tokenizer.all_special_ids) < len(tokenizer) <= config.vocab_size:
        raise InputError(
            f"--model {name} has {config.vocab_size:,} embeddings but a tokenizer of {len(tokenizer):,} tokens. "
            "Put the model's own tokenizer.json or vocab.txt beside it."
        )
    read_weights = partial(_read_built_in, name, encoder, family.rename) if built_in else partial(_read_foreign, name)
    return Pretrained(encoder, tokenizer.backend_tokenizer, read_weights)


def read_config(name: str) -> Any:
    from transformers import AutoConfig

    if not Path(name).is_dir() and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise InputError(f"--model {name} is neither a folder nor a name on the Hugging Face hub.")
    with _loading(name):
        if settings := old_folders.old_settings(Path(name)):
            return AutoConfig.for_model("bert", **settings)
        return AutoConfig.from_pretrained(name, trust_remote_code=False)


def read_files(name: str) -> Arrays:
    """All that a model's files hold, under the names that they have there."""
    from transformers.utils import cached_file

    def find(file: str) -> Any:
        return cached_file(name, file, _raise_exceptions_for_missing_entries=False)

    with _loading(name):
        for file, read in (("model.safetensors", load_file), ("pytorch_model.bin", _read_pickle)):
            if whole := find(file):
                return read(whole)
            if index := find(f"{file}.index.json"):
                shards = dict.fromkeys(json.loads(Path(index).read_bytes())["weight_map"].values())
                return {key: value for shard in shards for key, value in read(cached_file(name, shard)).items()}
        raise ValueError("it has neither model.safetensors nor pytorch_model.bin")


def _read_pickle(file: str) -> Arrays:
    from trainers.models.pretrained.state_dicts import read_arrays

    return read_arrays(Path(file))


def _foreign(config: Any, tokenizer_limit: int) -> ForeignEncoder:
    saved = config.to_dict()
    limit = min(tokenizer_limit, saved.get("max_position_embeddings") or _NO_LIMIT)
    segments = saved.get("type_vocab_size") or 0
    return ForeignEncoder(config=saved, hidden_size=config.hidden_size, positions=limit, segments=segments)


def _read_foreign(name: str) -> Arrays:
    from trainers.models.pretrained.foreign import read_weights

    with _loading(name):
        return {f"encoder.model.{key}": value for key, value in read_weights(name).items()}


def _read_built_in(name: str, encoder: Transformer, rename: Callable[[Arrays], Arrays]) -> Arrays:
    weights = rename(read_files(name))
    body = {key: value for key, value in weights.items() if key.startswith("encoder.")}
    try:
        fit_weights(body, encoder.pretrained_shapes())
    except InputError as error:
        raise InputError(f"--model {name} does not match its own configuration. {error}") from None
    return weights


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # transformers and its parsers raise all kinds
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(
            f"--model {name} could not be loaded. Check the name, or give a folder with config.json, the tokenizer "
            f"and the weights. The cause: {reason}"
        ) from error
