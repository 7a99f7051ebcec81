"""A fine-tuned encoder with its head: from a script's state dict, or from transformers."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers.normalizers import BertNormalizer

from trainers.convert.checkpoint.settings import CheckpointConfig
from trainers.convert.checkpoint.weights import RemainingWeights
from trainers.data.examples import Columns
from trainers.models.architecture import Architecture
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.heads.crf import CRF_WEIGHTS
from trainers.models.heads.pooled import PoolerActivation, Pooling, SoftmaxHead
from trainers.models.heads.tagging import TaggingHead, types_of
from trainers.models.pretrained import post_norm
from trainers.models.pretrained.loader import Pretrained, load_pretrained, read_config, read_files
from trainers.models.pretrained.post_norm import as_post_norm
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.featurizers.unit_tokenizer import choose_rule
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task
from trainers.utils.arrays import Arrays
from trainers.utils.console import say
from trainers.utils.errors import InputError

_WORDS = "embeddings.word_embeddings.weight"
_UNUSED = r"embeddings\.(position|token_type)_ids|(mlm|nsp).*"  # buffers, and bert4torch's pretraining heads
_SEGMENTS = "encoder.embeddings.segments.weight"
_DROPOUT = 0.1


def from_state_dict(source: Path, config: CheckpointConfig) -> SavedModel:
    """An encoder under any one name, such as `bert` or `bert_module`, a linear layer, and perhaps a `crf`."""
    from trainers.models.pretrained.state_dicts import read_arrays

    rest = RemainingWeights(str(source), read_arrays(source), config.ignore or ())
    if not config.model:
        raise InputError(f"{source} holds weights alone. Give --model, the pretrained model that was fine-tuned.")
    pretrained = _pretrained(config.model, config)
    weights = {**_take_encoder(rest, pretrained), **_take_head(rest, pretrained.encoder.hidden_size)}
    if "crf.transitions" in rest.weights:
        weights |= {name: rest.take(name) for name in CRF_WEIGHTS}
    rest.check_empty()
    if "crf.transitions" in weights or config.units:
        return _tagger(rest, pretrained, weights, config)
    if not config.pool:
        raise InputError(
            f"{source} has no CRF, and does not say what its head reads. For a classifier give --pool cls, pooler, "
            "mean or max, and for a tagger --units words or characters."
        )
    if "middle.weight" in weights:
        raise InputError(f"{source} has two linear layers on its encoder, and a classifier can have only one.")
    return _classifier(rest, pretrained, weights, config, config.pool)


def from_transformers(source: str, config: CheckpointConfig) -> SavedModel:
    config.refuse("a model of transformers, which records it", "model", "pool")
    try:
        pretrained, settings = _pretrained(source, config), read_config(source)
    except InputError as error:
        raise InputError(str(error).removeprefix("--model ")) from error  # here it was not given by that flag
    kind = (settings.architectures or ["no kind of model"])[0]
    if not kind.endswith(("ForSequenceClassification", "ForTokenClassification")):
        raise InputError(
            f"{source} is {kind}, not a sequence or token classifier. To fine-tune it, give it as --model."
        )
    if settings.num_labels < 2 or settings.problem_type in ("regression", "multi_label_classification"):
        raise InputError(f"{source} is a regression or has several labels an example. Only one class can be predicted.")
    _built_in(pretrained)
    rest = RemainingWeights(source, read_files(source), config.ignore or ())
    labels = [settings.id2label[number] for number in range(settings.num_labels)]
    if kind.endswith("ForTokenClassification"):
        weights = {**_take_encoder(rest, pretrained), **rest.take_linear("classifier.", "head")}
        return _tagger(rest, pretrained, weights, config, () if labels[0] == "LABEL_0" else labels)
    first, activation, last = post_norm.SEQUENCE_HEADS[settings.model_type]
    head = {**rest.take_linear(f"{first}.", "pooler"), **rest.take_linear(f"{last}.", "head")}
    weights = {**_take_encoder(rest, pretrained), **head}
    return _classifier(rest, pretrained, weights, config, "pooler", activation, labels)


def _pretrained(name: str, config: CheckpointConfig) -> Pretrained:
    """A script may have tokenized otherwise than its model's files say."""
    pretrained = load_pretrained(name)
    if isinstance(normalizer := pretrained.tokenizer.normalizer, BertNormalizer):
        normalizer.lowercase = config.lower_case == "yes" if config.lower_case else normalizer.lowercase
        say(f"Text is read with --lower-case {'yes' if normalizer.lowercase else 'no'}.")
    else:
        config.refuse("a tokenizer that is not BERT's", "lower_case")
    return pretrained


def _take_head(rest: RemainingWeights, width: int) -> Arrays:
    """One linear layer on the encoder's states, or a chain of two."""
    widths = rest.chain_widths()
    if len(widths) not in (2, 3) or widths[0] != width:
        raise rest.error("must have one linear layer on its encoder, or a chain of two")
    return rest.take_chain(["head"] if len(widths) == 2 else ["middle", "head"])


def _built_in(pretrained: Pretrained) -> PostNormEncoder:
    if (encoder := as_post_norm(pretrained.encoder)) is None:
        raise InputError(
            f"Only BERT, RoBERTa, XLM-R, DistilBERT and ELECTRA can be converted, not {pretrained.encoder.name}."
        )
    return encoder


def _take_encoder(rest: RemainingWeights, pretrained: Pretrained) -> Arrays:
    prefixes = [name.removesuffix(_WORDS) for name in rest.weights if name.endswith(_WORDS)]
    if len(prefixes) != 1:
        raise rest.error(f"must hold one encoder, and holds {len(prefixes)}")
    inside = {name: name.removeprefix(prefixes[0]) for name in rest.weights if name.startswith(prefixes[0])}
    usual = {name: post_norm.as_in_transformers(short) for name, short in inside.items()}
    if not post_norm.is_bert(_built_in(pretrained)) and usual != inside:
        raise InputError(f"{rest.source} has bert4torch's names, so --model must be a BERT.")
    weights = post_norm.rename({each: rest.take(name) for name, each in usual.items() if post_norm.our_name(each)})
    rest.drop(f"{re.escape(prefixes[0])}({_UNUSED})")
    if usual != inside:  # with segment_vocab_size=0 bert4torch adds nothing for the segments
        weights.setdefault(_SEGMENTS, np.zeros(_built_in(pretrained).pretrained_shapes()[_SEGMENTS], np.float32))
    return weights


def _classifier(
    rest: RemainingWeights,
    pretrained: Pretrained,
    weights: Arrays,
    config: CheckpointConfig,
    pool: Pooling,
    activation: PoolerActivation = "tanh",
    recorded: Sequence[str] = (),
) -> SavedModel:
    config.refuse("a text classifier", "units", "columns", "activation")
    rest.check_empty()
    labels, pair = config.output_names(len(weights["head.weight"]), recorded), "pair" if config.pairs else None
    columns = Columns(list(filter(None, ("text", pair, "label"))), "label", "text", pair)
    featurizer = TextFeaturizer(columns, pretrained.tokenizer, pretrained.window(config.max_length), "windows")
    task = Task("text", featurizer, [Classes(labels)])
    model = Architecture(pretrained.encoder, [SoftmaxHead(len(labels), pool, activation, dropout=_DROPOUT)])
    return SavedModel(task, model, weights if pool == "pooler" else _without_pooler(weights))


def _tagger(
    rest: RemainingWeights,
    pretrained: Pretrained,
    weights: Arrays,
    config: CheckpointConfig,
    recorded: Sequence[str] = (),
) -> SavedModel:
    config.refuse("a tagger", "pool", "pairs", "columns")
    rest.check_empty()
    if middle := len(weights.get("middle.weight", ())):
        config.confirm_relu(rest.source)
    tags = config.output_names(len(weights["head.weight"]), recorded)
    types, units = types_of(tags), config.units or choose_rule(pretrained.tokenizer.get_vocab())
    say(f"The entity types are {', '.join(types)}. Tags go on --units {units}.")
    featurizer = UnitFeaturizer(Columns(), pretrained.tokenizer, pretrained.window(config.max_length), units)
    task = Task("ner", featurizer, [Tags(types, converted_tags=tags)])
    head = TaggingHead(len(types), "crf.transitions" in weights, tags, middle, dropout=_DROPOUT)
    return SavedModel(task, Architecture(pretrained.encoder, [head]), _without_pooler(weights))


def _without_pooler(weights: Arrays) -> Arrays:
    return {name: value for name, value in weights.items() if not name.startswith("pooler.")}
