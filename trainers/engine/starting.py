"""Where a run's first weights come from: the seed, a pretrained encoder, or an earlier run."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from optim.groups import count_layers, up_to_layer
from trainers.config.data import DataConfig, EncoderConfig
from trainers.data.examples import Columns, Dataset
from trainers.data.tools.label_studio_project import inherited
from trainers.engine import log
from trainers.engine.defaults import choose_model
from trainers.engine.inheriting import inherited_head
from trainers.engine.techniques import check_layers
from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Transformer
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.heads.head import HEAD_PREFIXES
from trainers.models.pretrained.loading import Pretrained, load_pretrained
from trainers.models.weights import fit_weights
from trainers.runs.folder import RunFolder, best_of
from trainers.runs.manifest import holds_manifest
from trainers.runs.saved_model import SavedModel
from trainers.tasks.registry import manifest_entries
from trainers.tasks.task import Task
from trainers.tasks.units import without_units
from trainers.utils.addresses import absolute
from trainers.utils.arrays import Arrays, Shapes
from trainers.utils.errors import InputError

C = TypeVar("C", bound=EncoderConfig)

_SAMPLE_MODEL = "google/bert_uncased_L-2_H-128_A-2"
_DEFAULT_LENGTH = 256
_INHERITED = ("max_length", "pool", "long_text", "head", "units", "spelling")
_POOLER = ("pooler.weight", "pooler.bias")  # BERT's, which a model may lack


@dataclass(frozen=True)
class Start:
    pretrained: Pretrained | None = None
    earlier: SavedModel | None = None
    from_data: Arrays = field(default_factory=dict)  # new weights that are not drawn from the seed
    few_shot: bool = False  # the word embeddings stay as they are, and a new head starts from the class means
    kept_layers: float = 1.0  # the fraction that --layers leaves
    resumes: bool = False  # a run that has begun goes on with the model that it began with

    def with_project(self, columns: Columns) -> Columns:
        """Pre-annotations go on fitting the earlier run's Label Studio project."""
        return inherited(columns, self.earlier.task.columns) if self.earlier else columns

    def learnt_with(self) -> dict[str, Any]:
        """The settings under which the earlier run's weights mean what they did."""
        if self.earlier is None:
            return {}
        return manifest_entries(self.earlier.task)["preprocessing"] | self.earlier.architecture.head.settings()

    def keeps_head(self, labels: Sequence[str], kind: str) -> bool:
        """For some of the labels, at least."""
        earlier = self.earlier
        return (
            earlier is not None
            and earlier.architecture.head.kind == kind
            and not set(labels).isdisjoint(earlier.task.labels)
        )

    def new_labels(self, labels: Sequence[str], kind: str) -> list[bool]:
        """Whether the head starts anew for each."""
        known = set(self.earlier.task.labels) if self.earlier and self.keeps_head(labels, kind) else set()
        return [label not in known for label in labels]

    def weights(self, task: Task, architecture: Architecture, seed: int) -> tuple[Arrays, str]:
        """All of the model's weights, and a fingerprint of what the seed does not decide."""
        new = architecture.initial_weights(seed) | dict(self.from_data)
        given = dict(self.pretrained.read_weights()) if self.pretrained else {}
        if self.earlier:
            _check_same_encoder(self.earlier, task, {**new, **given})
            given = {name: value for name, value in self.earlier.weights.items() if not name.startswith(HEAD_PREFIXES)}
            if self.keeps_head(task.labels, architecture.head.kind):
                _check_same_width(self.earlier, new)
                # The fingerprint of format 1 has the head only if it has the same labels.
                with_head = given if set(task.labels) == set(self.earlier.task.labels) else new
                with_head |= inherited_head(self.earlier, task.labels, new)
        if self.pretrained and (lacking := {name for name in new if name.startswith("pooler.")} - {*given, *_POOLER}):
            given |= _module_weights(self.pretrained, {name: new[name].shape for name in lacking})
        if "pooler.weight" in new and "pooler.weight" not in given:
            log.warning("There is no pretrained pooler for --pool pooler to use, so it starts from new weights.")
        given = {name: value for name, value in given.items() if name in new or name.startswith("encoder.")}
        vocabulary = task.tokenizer.get_vocab() if task.tokenizer else {}
        digest = hashlib.sha256(json.dumps(vocabulary, sort_keys=True).encode())
        for name in sorted(given):
            digest.update(np.ascontiguousarray(given[name]).data)
        return new | given, digest.hexdigest()


def earlier_model(config: DataConfig) -> SavedModel | None:
    if config.init_from is None:
        return None
    best = best_of(config.init_from)
    if not holds_manifest(best):
        raise InputError(f"--init-from {config.init_from} is not a run with weights: it has no best/manifest.json.")
    if config.init_from == config.output_dir:
        raise InputError("--init-from starts a new run, so it needs another --output-dir. To continue, give --resume.")
    if warning := RunFolder(best.parent).unfinished_warning():
        log.warning(warning)
    return SavedModel.load(best)


def start_from_encoder(
    config: C, task: str, train: Dataset[Any], few_shot: bool = False, resumes: bool = False
) -> tuple[C, Pretrained, Start]:
    """Find the encoder, and resolve the defaults that depend on it. `resumes` is for a run that has begun."""
    earlier = earlier_model(config)
    learnt_with = Start(earlier=earlier).learnt_with()
    inherited = [name for name in _INHERITED if name in learnt_with and name in config.names()]
    config = config.with_defaults(**{name: learnt_with[name] for name in inherited})
    if earlier and earlier.task.name == task and (earlier.task.columns.pair is None) != (train.columns.pair is None):
        log.warning("Of this run and that of --init-from, only one reads pairs of texts. Check --pair-column.")
    if earlier and config.model is None:
        if earlier.task.tokenizer is None:
            raise InputError(f"--init-from {config.init_from} is a run on a table, and has no encoder.")
        encoder = replace(cast(Transformer, earlier.architecture.encoder), spelling=False)  # the recipe decides that
        pretrained = Pretrained(encoder, earlier.task.tokenizer, partial(dict, earlier.weights))
    else:
        name = config.model or (_SAMPLE_MODEL if config.train is None else choose_model(train, few_shot))
        name = absolute(name) if Path(name).expanduser().is_dir() else name
        config, pretrained = replace(config, model=name), _load(name, earlier, config.legacy_encoder, resumes)
    kept_layers = 0.0 if pretrained.encoder.is_static else 1.0
    if config.layers is not None:
        kept_layers = config.layers / max(1, count_layers(pretrained.encoder.pretrained_shapes()))
        pretrained = pretrained.with_layers(config.layers)
        earlier = earlier and replace(earlier, weights=up_to_layer(earlier.weights, config.layers))
    window = pretrained.window(config.max_length)
    if config.freeze_layers and (shapes := pretrained.encoder.pretrained_shapes()):
        check_layers(config, count_layers(shapes))
    if config.teacher and config.augment != 0:  # on so many texts, a student underfits
        config = config.with_defaults(dropout=0.0)
    if config.dropout is not None:
        pretrained = replace(pretrained, encoder=pretrained.encoder.with_dropout(config.dropout))
    if pretrained.encoder.needs_fp32:
        if config.precision not in ("auto", "fp32"):
            raise InputError(f"A {pretrained.encoder.name} overflows in --precision {config.precision}. Give fp32.")
        config = replace(config, precision="fp32")
    start = Start(pretrained, earlier, few_shot=few_shot, kept_layers=kept_layers, resumes=resumes)
    return config.with_defaults(max_length=min(_DEFAULT_LENGTH, window)), pretrained, start


def _check_same_encoder(earlier: SavedModel, task: Task, needed: Arrays) -> None:
    def body(weights: Arrays) -> Arrays:
        return {name: value for name, value in weights.items() if name.startswith(("encoder.", "hidden."))}

    try:
        fit_weights(body(earlier.weights), {name: value.shape for name, value in body(needed).items()})
    except InputError as error:
        raise InputError(f"--init-from names a run of another model. {error}") from None
    if task.tokenizer and earlier.task.tokenizer and task.tokenizer.get_vocab() != earlier.task.tokenizer.get_vocab():
        raise InputError("--model has another vocabulary than the run of --init-from. Leave out --model.")


def _check_same_width(earlier: SavedModel, new: Arrays) -> None:
    then, now = (weights["head.weight"].shape[1] for weights in (earlier.weights, new))
    if then != now:
        raise InputError(f"The head of --init-from reads vectors of {then} numbers, not of {now}. Leave out --pool.")


def _module_weights(pretrained: Pretrained, shapes: Shapes) -> Arrays:
    weights = pretrained.read_module_weights()
    try:
        return fit_weights(weights, shapes)
    except InputError as error:
        raise InputError(f"The modules of --model do not match their own configuration. {error}") from None


def _load(name: str, earlier: SavedModel | None, legacy: bool, resumes: bool) -> Pretrained:
    legacy = legacy or bool(
        earlier and earlier.architecture.encoder.kind == HuggingFaceEncoder.kind
    )  # so its weights fit
    pretrained = load_pretrained(name, legacy, allow_unused=resumes or earlier is not None)
    own = earlier.task.tokenizer if earlier else None
    if own and own.get_vocab() == pretrained.tokenizer.get_vocab():  # a converted run may case its text otherwise
        return replace(pretrained, tokenizer=own)
    return replace(pretrained, tokenizer=without_units(pretrained.tokenizer))
