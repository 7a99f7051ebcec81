"""Translates ModernBERT's configuration and weight names between transformers and this package."""

import re
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.pretrained.post_norm import ACTIVATIONS
from trainers.utils.arrays import Array, Arrays

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_OUR_PARTS = {
    "tok_embeddings": "words",
    "attn_norm": "attention_norm",
    "attn.Wqkv": "query_key_value",
    "attn.Wo": "attention_output",
    "mlp_norm": "feed_forward_norm",
    "mlp.Wi": "expand",
    "mlp.Wo": "contract",
}
_THEIR_PARTS = {ours: theirs for theirs, ours in _OUR_PARTS.items()}
_NAME = re.compile(r"(?:model\.|encoder\.)?(embeddings\.|layers\.\d+\.|(?=final_norm))(.+)\.weight")
_SAME = {
    "vocabulary": "vocab_size",
    "positions": "max_position_embeddings",
    "hidden_size": "hidden_size",
    "feed_forward_size": "intermediate_size",
    "heads": "num_attention_heads",
    "norm_epsilon": "norm_eps",
    "embedding_dropout": "embedding_dropout",
    "attention_dropout": "attention_dropout",
    "feed_forward_dropout": "mlp_dropout",
}


def describe(config: dict[str, Any]) -> ModernBert | None:
    """Return the encoder that a configuration describes, or None if that variant is not built in."""
    rotary = [config["rope_parameters"].get(kind) or {} for kind in (_GLOBAL, _LOCAL)]
    is_plain = all(each.get("rope_type") == "default" for each in rotary)
    has_biases = any(config[f"{part}_bias"] for part in ("attention", "mlp", "norm"))
    if has_biases or not is_plain or config["hidden_activation"] not in ACTIVATIONS:
        return None
    return ModernBert(
        **{ours: config[theirs] for ours, theirs in _SAME.items()},
        segments=0,
        is_global=[kind == _GLOBAL for kind in config["layer_types"]],
        radius=config["local_attention"] // 2,
        global_theta=rotary[0]["rope_theta"],
        local_theta=rotary[1]["rope_theta"],
        activation=ACTIVATIONS[config["hidden_activation"]],
    )


def configuration(encoder: ModernBert, tokenizer: Tokenizer) -> dict[str, Any]:
    thetas = {_GLOBAL: encoder.global_theta, _LOCAL: encoder.local_theta}
    config = {
        "model_type": "modernbert",
        "architectures": ["ModernBertModel"],
        **{theirs: getattr(encoder, ours) for ours, theirs in _SAME.items()},
        "num_hidden_layers": len(encoder.is_global),
        "layer_types": [_GLOBAL if each else _LOCAL for each in encoder.is_global],
        "local_attention": 2 * encoder.radius,
        "rope_parameters": {kind: {"rope_type": "default", "rope_theta": theta} for kind, theta in thetas.items()},
        "hidden_activation": encoder.activation.replace("gelu_tanh", "gelu_pytorch_tanh"),
        **{f"{role}_token_id": token for role, token in _special_tokens(tokenizer).items()},
    }
    return with_version_4_keys(config)


def with_version_4_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Add the keys from which transformers 4 reads rotary positions, since it ignores `rope_parameters`."""
    rotary = config.get("rope_parameters") or {}
    if "rope_theta" in rotary:
        scaling = {} if rotary.get("rope_type", "default") == "default" else {"rope_scaling": rotary}
        return config | {"rope_theta": rotary["rope_theta"]} | scaling
    if config["model_type"] != "modernbert":
        return config
    is_global = [kind == _GLOBAL for kind in config["layer_types"]]
    layers = range(len(is_global))
    periods = (each + 1 for each in layers if is_global == [index % (each + 1) == 0 for index in layers])
    return config | {
        "global_rope_theta": rotary[_GLOBAL]["rope_theta"],
        "local_rope_theta": rotary[_LOCAL]["rope_theta"],
        "global_attn_every_n_layers": next(periods, None),  # it has no other pattern, and stops at None
    }


def _special_tokens(tokenizer: Tokenizer) -> dict[str, int | None]:
    """Return the ids of the special tokens, since transformers' defaults fit only one vocabulary."""
    frame = tokenizer.encode("")
    around = [token for token, is_real in zip(frame.ids, frame.attention_mask, strict=True) if is_real]
    first, last = (around[0], around[-1]) if around else (None, None)
    pads = (token for name in ("[PAD]", "<pad>") if (token := tokenizer.token_to_id(name)) is not None)
    return {"pad": next(pads, None), "bos": first, "cls": first, "eos": last, "sep": last}


def rename(theirs: Arrays) -> dict[str, Array]:
    """Return the encoder's weights under our names. A pretraining head is left out."""
    return _renamed(theirs, _OUR_PARTS, "encoder.")


def their_weights(ours: Arrays) -> dict[str, Array]:
    return _renamed(ours, _THEIR_PARTS, "")


def _renamed(weights: Arrays, parts: dict[str, str], prefix: str) -> dict[str, Array]:
    return {
        f"{prefix}{match[1]}{parts.get(match[2], match[2])}.weight": value.astype(np.float32, copy=False)
        for name, value in weights.items()
        if (match := _NAME.fullmatch(name))
    }
