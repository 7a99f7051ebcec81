"""Converts our heads to those of transformers' models, where both compute the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer, models

from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Encoder
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.heads import bio
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.head import Head
from trainers.models.heads.pooled import Pooling, SigmoidHead, SoftmaxHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained.post_norm import SEQUENCE_HEADS, Family, as_post_norm, family_of, model_type
from trainers.runs.saved_model import SavedModel
from trainers.utils.arrays import Array, Arrays

Linear = tuple[Array, Array]


@dataclass(frozen=True)
class HuggingFaceHead:
    family: Family
    pipeline: str
    class_name: str
    labels: Sequence[str]
    weights: Arrays


def hugging_face_pooling(encoder: Encoder, tokenizer: Tokenizer) -> Pooling:
    """Return a pooling that transformers' classifier for this encoder can compute."""
    if (known := as_post_norm(encoder)) is None:
        return "mean"
    return "pooler" if SEQUENCE_HEADS[model_type(family_of(known, tokenizer))][1] == "tanh" else "cls"


def obstacle(architecture: Architecture, tokenizer: Tokenizer) -> str | None:
    """Return why transformers' pipeline cannot answer as this model does, and which flags would fit, or None."""
    head = architecture.head
    if len(architecture.heads) > 1:
        return "transformers has no pipeline that answers with two heads. Export to onnx, web or server"
    if (encoder := as_post_norm(architecture.encoder)) is None:
        return f"a head is written only for a --model of BERT's family, not for {architecture.encoder.name}"
    if encoder.is_static:
        return "transformers' classifiers read the first token, which without layers sees no text. Train with layers"
    if type(head) not in _OBSTACLES:
        return f"transformers has no pipeline that answers as the {head.kind} head does"
    return _OBSTACLES[type(head)](encoder, head, tokenizer)


def convert_head(model: SavedModel, tokenizer: Tokenizer) -> HuggingFaceHead:
    """Convert the head of a model that has no `obstacle`."""
    encoder, head = model.architecture.encoder, model.architecture.head
    return _CONVERTERS[type(head)](encoder, head, tokenizer, model.weights, model.task.labels)


def _classifier_obstacle(encoder: PostNormEncoder, head: SoftmaxHead, tokenizer: Tokenizer) -> str | None:
    if head.cosine:
        return _cosine_obstacle(encoder, tokenizer)
    activation = SEQUENCE_HEADS[model_type(_classifier_family(encoder, head, tokenizer))][1]
    if (head.pool, head.pooler_activation) == ("pooler", activation):
        return None
    if head.pool != "cls" or activation == "tanh":
        pool = hugging_face_pooling(encoder, tokenizer)
        return f"transformers has no --pool {head.pool} for this encoder. Train with --pool {pool}"
    if 2 * head.classes > encoder.hidden_size:
        return f"transformers' head for this encoder has room for {encoder.hidden_size // 2} classes"
    return None


def _cosine_obstacle(encoder: PostNormEncoder, tokenizer: Tokenizer) -> str:
    return (
        "transformers has no cosine head. "
        f"Train with --few-shot no --pool {hugging_face_pooling(encoder, tokenizer)}, and not from a few-shot run"
    )


def _sigmoid_obstacle(encoder: PostNormEncoder, head: SigmoidHead, tokenizer: Tokenizer) -> str:
    return "transformers' pipeline has no threshold for each of several labels. Export to onnx, web or server"


def _classifier(
    encoder: PostNormEncoder, head: SoftmaxHead, tokenizer: Tokenizer, weights: Arrays, labels: Sequence[str]
) -> HuggingFaceHead:
    family, weights = _classifier_family(encoder, head, tokenizer), head.with_temperature_folded(weights)
    first_name, _, last_name = SEQUENCE_HEADS[model_type(family)]
    ours = _layer(weights, "head")
    first, last = (_layer(weights, "pooler"), ours) if head.pool == "pooler" else _in_two(ours)
    named = _named(first_name, first) | _named(last_name, last)
    return HuggingFaceHead(family, "text-classification", f"{family}ForSequenceClassification", labels, named)


def _classifier_family(encoder: PostNormEncoder, head: SoftmaxHead, tokenizer: Tokenizer) -> Family:
    family = family_of(encoder, tokenizer)
    like_electra = head.pool == "cls" or head.pooler_activation == "gelu"
    return "Electra" if family == "Bert" and like_electra else family  # one encoder, with two heads


def _tagger_obstacle(encoder: PostNormEncoder, head: TaggingHead, tokenizer: Tokenizer) -> str | None:
    lacks = {"CRF": head.crf, "tagger of two layers": head.middle_size, "spelling hints": encoder.spelling}
    return _entities_obstacle([part for part, is_used in lacks.items() if is_used], encoder, tokenizer)


def _span_obstacle(encoder: PostNormEncoder, head: Head, tokenizer: Tokenizer) -> str | None:
    return _entities_obstacle(["head for entities that may nest"], encoder, tokenizer)


def _entities_obstacle(lacking: Sequence[str], encoder: PostNormEncoder, tokenizer: Tokenizer) -> str | None:
    flags = "--head softmax --spelling no" if encoder.spelling else "--head softmax"
    if not isinstance(tokenizer.model, models.WordPiece):
        return (
            "the pipeline finds the edges of words only with a WordPiece tokenizer. "
            f"Train with {flags} and a --model that has one, such as BERT"
        )
    return f"transformers has no {' and no '.join(lacking)}. Train with {flags}" if lacking else None


def _tagger(
    encoder: PostNormEncoder, head: TaggingHead, tokenizer: Tokenizer, weights: Arrays, labels: Sequence[str]
) -> HuggingFaceHead:
    family, tags = family_of(encoder, tokenizer), head.tags or bio.names(labels)
    named = _named("classifier", _layer(weights, "head"))
    return HuggingFaceHead(family, "token-classification", f"{family}ForTokenClassification", tags, named)


_CONVERTERS: dict[type, Callable[..., HuggingFaceHead]] = {SoftmaxHead: _classifier, TaggingHead: _tagger}
_OBSTACLES: dict[type, Callable[..., str | None]] = {
    SoftmaxHead: _classifier_obstacle,
    SigmoidHead: _sigmoid_obstacle,
    TaggingHead: _tagger_obstacle,
    SpanHead: _span_obstacle,
    GlobalPointerHead: _span_obstacle,
}


def _layer(weights: Arrays, name: str) -> Linear:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _in_two(layer: Linear) -> tuple[Linear, Linear]:
    """Return two layers that equal this one with a ReLU or a GELU between them. For both, f(x) - f(-x) = x."""
    weight, bias = layer
    classes, size = weight.shape
    both_signs = np.eye(classes, size, dtype=np.float32) - np.eye(classes, size, classes, dtype=np.float32)
    return (both_signs.T @ weight, both_signs.T @ bias), (both_signs, np.zeros_like(bias))


def _named(name: str, layer: Linear) -> dict[str, Array]:
    return {f"{name}.weight": layer[0], f"{name}.bias": layer[1]}
