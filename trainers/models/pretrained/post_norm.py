"""Translates post-norm encoders' configurations and weight names between transformers, bert4torch and this package."""

import re
from typing import Any, Literal

import numpy as np
from tokenizers import Tokenizer, models

from trainers.models.encoders.encoder import Activation, Encoder
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.heads.pooled import PoolerActivation
from trainers.utils.arrays import Array, Arrays

MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "distilbert", "electra")
ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
}
MODULES = {
    "embeddings.word_embeddings": "encoder.embeddings.words",
    "embeddings.position_embeddings": "encoder.embeddings.positions",
    "embeddings.token_type_embeddings": "encoder.embeddings.segments",
    "embeddings.LayerNorm": "encoder.embeddings.norm",
    "embeddings_project": "encoder.embeddings.projection",
    "pooler.dense": "pooler",
}
# Each part of a layer, as BERT and as DistilBERT name it.
LAYER_PARTS = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attention_output": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "expand": ("intermediate.dense", "ffn.lin1"),
    "contract": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}
_OUR_PART = {theirs: ours for ours, spellings in LAYER_PARTS.items() for theirs in spellings}
# A sequence classifier of theirs is two linear layers on the first token, with an activation between them.
SEQUENCE_HEADS: dict[str, tuple[str, PoolerActivation, str]] = {
    "bert": ("bert.pooler.dense", "tanh", "classifier"),
    "roberta": ("classifier.dense", "tanh", "classifier.out_proj"),
    "xlm-roberta": ("classifier.dense", "tanh", "classifier.out_proj"),
    "distilbert": ("pre_classifier", "relu", "classifier"),
    "electra": ("classifier.dense", "gelu", "classifier.out_proj"),
}
Family = Literal["Bert", "Roberta", "XLMRoberta", "DistilBert", "Electra"]
_THEIR_MODULE = {ours: theirs for theirs, ours in MODULES.items()}
_BERT4TORCH_PARTS = {
    "embeddings.segment_embeddings.": "embeddings.token_type_embeddings.",
    "embeddings.layerNorm.": "embeddings.LayerNorm.",
    "encoderLayer.": "encoder.layer.",
    "multiHeadAttention.q.": "attention.self.query.",
    "multiHeadAttention.k.": "attention.self.key.",
    "multiHeadAttention.v.": "attention.self.value.",
    "multiHeadAttention.o.": "attention.output.dense.",
    "attnLayerNorm.": "attention.output.LayerNorm.",
    "layerNorm1.": "attention.output.LayerNorm.",  # in its older releases
    "feedForward.intermediateDense.": "intermediate.dense.",
    "feedForward.outputDense.": "output.dense.",
    "ffnLayerNorm.": "output.LayerNorm.",
    "layerNorm2.": "output.LayerNorm.",
    "pooler.weight": "pooler.dense.weight",
    "pooler.bias": "pooler.dense.bias",
}


def describe(config: dict[str, Any]) -> PostNormEncoder | None:
    """Return the encoder that a configuration describes, or None if that variant is not built in."""
    kind = config["model_type"]
    distilled = kind == "distilbert"
    activation = config.get("activation" if distilled else "hidden_act")
    plain = config.get("position_embedding_type", "absolute") == "absolute" and not config.get("is_decoder")
    if activation not in ACTIVATIONS or not plain:
        return None
    hidden_size = config["dim" if distilled else "hidden_size"]
    dropout = config["dropout" if distilled else "hidden_dropout_prob"]
    return PostNormEncoder(
        vocabulary=config["vocab_size"],
        positions=config["max_position_embeddings"],
        first_position=config["pad_token_id"] + 1 if "roberta" in kind else 0,
        segments=0 if distilled else config.get("type_vocab_size") or 0,
        embedding_size=config["embedding_size"] if kind == "electra" else hidden_size,
        hidden_size=hidden_size,
        feed_forward_size=config["hidden_dim" if distilled else "intermediate_size"],
        layers=config["n_layers" if distilled else "num_hidden_layers"],
        heads=config["n_heads" if distilled else "num_attention_heads"],
        activation=ACTIVATIONS[activation],
        norm_epsilon=1e-12 if distilled else config["layer_norm_eps"],
        dropout=dropout,
        attention_dropout=config["attention_dropout" if distilled else "attention_probs_dropout_prob"],
        attention_output_dropout=0.0 if distilled else dropout,
    )


def our_name(theirs: str) -> str | None:
    """Return our name for a weight, or None if it belongs to neither the encoder nor the pooler."""
    module, _, leaf = re.sub(r"^(bert|roberta|distilbert|electra)\.", "", theirs).rpartition(".")
    leaf = {"gamma": "weight", "beta": "bias"}.get(leaf, leaf)
    layer = re.fullmatch(r"(?:encoder|transformer)\.layer\.(\d+)\.(.+)", module)
    if layer and layer[2] in _OUR_PART:
        return f"encoder.layers.{layer[1]}.{_OUR_PART[layer[2]]}.{leaf}"
    return f"{MODULES[module]}.{leaf}" if module in MODULES else None


def rename(theirs: Arrays) -> dict[str, Array]:
    """Return the weights of the encoder and the pooler under our names."""
    ours = {name: value.astype(np.float32, copy=False) for key, value in theirs.items() if (name := our_name(key))}
    # One product with the three matrices stacked is faster than three.
    for query in [name for name in ours if ".query." in name]:
        parts = [query.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
        if all(part in ours for part in parts):
            ours[query.replace(".query.", ".query_key_value.")] = np.concatenate([ours.pop(part) for part in parts])
    return ours


def as_post_norm(encoder: Encoder) -> PostNormEncoder | None:
    """Return the encoder if it is a built-in post-norm one, and otherwise None."""
    return encoder if isinstance(encoder, PostNormEncoder) else None


def family_of(encoder: PostNormEncoder, tokenizer: Tokenizer) -> Family:
    """Return the family of transformers that has the encoder's shape.

    An ELECTRA with embeddings of full width counts as a BERT.
    """
    if encoder.first_position:
        return "XLMRoberta" if isinstance(tokenizer.model, models.Unigram) else "Roberta"
    if not encoder.segments:
        return "DistilBert"
    return "Bert" if encoder.embedding_size == encoder.hidden_size else "Electra"


def model_type(family: Family) -> str:
    return family.replace("XLM", "XLM-").lower()


def prefix_of(family: Family) -> str:
    """Return the prefix of the encoder's weights in a model of transformers that has a head."""
    return family.removeprefix("XLM").lower()


def configuration(encoder: PostNormEncoder, family: Family, head_dropout: float) -> dict[str, Any]:
    """Return the contents of transformers' config.json for the encoder."""
    activation = encoder.activation.replace("gelu_tanh", "gelu_pytorch_tanh")
    config = {
        "model_type": model_type(family),
        "vocab_size": encoder.vocabulary,
        "max_position_embeddings": encoder.positions,
    }
    if family == "DistilBert":
        return config | {
            "dim": encoder.hidden_size,
            "hidden_dim": encoder.feed_forward_size,
            "n_layers": encoder.layers,
            "n_heads": encoder.heads,
            "activation": activation,
            "dropout": encoder.dropout,
            "attention_dropout": encoder.attention_dropout,
            "seq_classif_dropout": head_dropout,
        }
    if family == "Electra":
        config["embedding_size"] = encoder.embedding_size
    if encoder.first_position:
        config["pad_token_id"] = encoder.first_position - 1
    return config | {
        "type_vocab_size": encoder.segments,
        "hidden_size": encoder.hidden_size,
        "intermediate_size": encoder.feed_forward_size,
        "num_hidden_layers": encoder.layers,
        "num_attention_heads": encoder.heads,
        "hidden_act": activation,
        "layer_norm_eps": encoder.norm_epsilon,
        "hidden_dropout_prob": encoder.dropout,
        "attention_probs_dropout_prob": encoder.attention_dropout,
        "classifier_dropout": head_dropout,
    }


def encoder_weights(weights: Arrays, family: Family) -> dict[str, Array]:
    """Return the encoder's weights under transformers' names."""
    distilled = family == "DistilBert"
    stack = "transformer" if distilled else "encoder"
    theirs = {}
    for name, value in weights.items():
        module, _, leaf = name.rpartition(".")
        if layer := re.fullmatch(r"encoder\.layers\.(\d+)\.(\w+)", module):
            parts = layer[2].split("_") if layer[2] == "query_key_value" else [layer[2]]
            for part, piece in zip(parts, np.split(value, len(parts)), strict=True):
                theirs[f"{stack}.layer.{layer[1]}.{LAYER_PARTS[part][distilled]}.{leaf}"] = piece
        elif module.startswith("encoder."):
            theirs[f"{_THEIR_MODULE[module]}.{leaf}"] = value
    return theirs


def as_in_transformers(name: str) -> str:
    """Return transformers' name for a weight of bert4torch. Any other name is returned unchanged."""
    for theirs, usual in _BERT4TORCH_PARTS.items():
        name = name.replace(theirs, usual)
    return name


def is_bert(encoder: PostNormEncoder) -> bool:
    return bool(encoder.segments) and not encoder.first_position and encoder.embedding_size == encoder.hidden_size
