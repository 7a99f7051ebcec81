"""How Hugging Face describes and names the post-norm encoders."""

import re
from typing import Any

import numpy as np

from trainers.models.encoders.encoder import Activation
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


def describe(config: dict[str, Any]) -> PostNormEncoder | None:
    """None for a variant that is not built in."""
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
    """None for all that is neither the encoder's nor the pooler's, such as a pretraining head."""
    module, _, leaf = re.sub(r"^(bert|roberta|distilbert|electra)\.", "", theirs).rpartition(".")
    leaf = {"gamma": "weight", "beta": "bias"}.get(leaf, leaf)
    layer = re.fullmatch(r"(?:encoder|transformer)\.layer\.(\d+)\.(.+)", module)
    if layer and layer[2] in _OUR_PART:
        return f"encoder.layers.{layer[1]}.{_OUR_PART[layer[2]]}.{leaf}"
    return f"{MODULES[module]}.{leaf}" if module in MODULES else None


def rename(theirs: Arrays) -> dict[str, Array]:
    ours = {name: value.astype(np.float32, copy=False) for key, value in theirs.items() if (name := our_name(key))}
    # One product with the three matrices stacked is faster than three.
    for query in [name for name in ours if ".query." in name]:
        parts = [query.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
        if all(part in ours for part in parts):
            ours[query.replace(".query.", ".query_key_value.")] = np.concatenate([ours.pop(part) for part in parts])
    return ours
