"""A model's whole graph, from the builders of its encoder and its heads."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir

from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Encoder
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.encoders.tabm import TabM
from trainers.models.encoders.trees import Trees
from trainers.models.familiarity import Familiarity
from trainers.models.heads.global_pointer import GlobalPointerHead
from trainers.models.heads.head import Head
from trainers.models.heads.pooled import SigmoidHead, SoftmaxHead
from trainers.models.heads.relations import RelationHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.onnx import files, int8
from trainers.onnx.encoders import hugging_face, mlp, modern_bert, post_norm, tabm, trees
from trainers.onnx.heads import (
    add_familiarity,
    add_global_pointer,
    add_relations,
    add_sigmoid,
    add_softmax,
    add_span,
    add_tagging,
)
from trainers.utils.arrays import Arrays
from trainers.utils.errors import look_up

_IR_VERSION = 10

# An encoder's module has `build`, which starts a graph and returns it with its last states, and `to_int8`
# if it can be rounded. A head's function adds the outputs.
BUILDERS: dict[type, Any] = {
    MLP: mlp,
    TabM: tabm,
    Trees: trees,
    PostNormEncoder: post_norm,
    ModernBert: modern_bert,
    HuggingFaceEncoder: hugging_face,
    SoftmaxHead: add_softmax,
    SigmoidHead: add_sigmoid,
    TaggingHead: add_tagging,
    SpanHead: add_span,
    GlobalPointerHead: add_global_pointer,
    RelationHead: add_relations,
}


def write_onnx(architecture: Architecture, weights: Arrays, path: Path, familiarity: Familiarity | None = None) -> None:
    graph, states = _builder(architecture.encoder).build(architecture.encoder, weights, architecture)
    for head in architecture.heads:
        _builder(head)(graph, head, states)
    if familiarity:
        add_familiarity(graph, familiarity)
    files.save(ir.Model(graph.graph, ir_version=_IR_VERSION, producer_name="classifier-recipes"), path)


def convert_to_int8(model: ir.Model, encoder: Encoder, keep: Collection[str], batches: Sequence[Arrays]) -> None:
    """Convert in place, in the way that suits the encoder. `keep` names weights that stay as they are.

    The `batches` give the activations their scales.
    """
    int8.smooth(model, batches)
    _builder(encoder).to_int8(model, encoder, keep)
    int8.calibrate(model, batches)


def _builder(part: Encoder | Head) -> Any:
    return look_up(BUILDERS, type(part), "The ONNX export")
