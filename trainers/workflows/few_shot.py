"""Training a text classifier from few labels or none: from the classes' names, their means, and a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mean, median
from typing import Any, TypeVar, cast

import regex

from trainers.config.data import EncoderConfig
from trainers.data.examples import Dataset, TextExample
from trainers.data.report import listed
from trainers.data.splits import Splits, count_labels
from trainers.engine import log
from trainers.engine.held_out import ModelSpec
from trainers.engine.initializers import ClassMeans, Initializer
from trainers.engine.model import Model
from trainers.engine.pool import PoolPrototypes
from trainers.engine.supervision import ExtraExamples
from trainers.models.heads.pooled import PooledHead
from trainers.tasks.targets.classes import Classes
from trainers.utils.errors import InputError
from trainers.utils.sequences import evenly
from trainers.workflows.encoders import language_of
from trainers.workflows.experiments import gradient_learner, plan_experiment
from trainers.workflows.plan import Plan
from trainers.workflows.start import StartingPoint

C = TypeVar("C", bound=EncoderConfig)

_FEW_EXAMPLES = 20  # in the median class
_STEPS, _MOST_EPOCHS = 150, 10  # the head starts where it belongs, so few are enough
_LARGEST_POOL = 20_000
_WORD_IN_NAME = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|[\p{Lo}\p{Lm}\p{M}]+|\d+")  # it also parts CamelCase
# A sentence encoder places a lone word far from the sentences about it.
_TEMPLATES = {
    "English": ("A question about {}.", "Category: {}"),
    "Chinese": ("这是关于{}的。", "一个关于{}的问题。", "与{}有关的内容"),
}


def has_few_examples(train: Dataset[Any]) -> bool:
    counts = count_labels(train).values()
    return median(counts) <= _FEW_EXAMPLES and mean(counts) <= 2 * _FEW_EXAMPLES  # not a large set with a long tail


def plan_few_shot(
    config: C, splits: Splits[TextExample], spec: ModelSpec, start: StartingPoint, by_pool: bool
) -> Plan[C]:
    """Start a cosine head at the class means, or `by_pool` at the prototypes that the names and the pool give."""
    if not (splits.has_labels or config.teacher or config.max_steps):
        config = config.with_defaults(epochs=0)
    task, architecture = spec = _with_cosine_head(spec)
    names = named_examples(splits, task.labels)
    defaults = task.featurizer.training_defaults(architecture.encoder)._replace(steps=_STEPS, max_epochs=_MOST_EPOCHS)
    parts: dict[str, Any] = {"initializers": [ClassMeans(names)], "supervision": [ExtraExamples(names)]}
    if by_pool:
        prototypes = _pool_prototypes(config, splits, spec, start, names)
        parts = {"initializers": [prototypes], "supervision": [ExtraExamples(names), prototypes]}
    if splits.has_labels:
        more = f", with {len({each.label for each in names}):,} labels' names as examples" if names else ""
        source = "prototypes that are fitted on the pool" if by_pool else "the encoder's class means"
        log.info(f"Training few-shot, from {source}{more}. --few-shot no turns that off.")
        if config.epochs == 0:
            log.info("With --epochs 0, the encoder is not fine-tuned.")
    elif splits.by_name.keys() == {"train"}:
        log.info("There are no labels, so there is no score. To measure the model, label what `select` chooses.")
    return plan_experiment(config, splits, task, architecture, start, defaults=defaults, **parts)


def plan_fine_tuning(
    config: C, splits: Splits[TextExample], spec: ModelSpec, start: StartingPoint, initializers: Sequence[Initializer]
) -> Plan[C]:
    """Train as usual, with the names of --labels-file as more examples. A few-shot run's head stays a cosine head."""
    if config.epochs == 0:
        raise InputError("--epochs 0 would leave the head as random numbers. Give --few-shot yes, or more epochs.")
    names = named_examples(splits, spec.task.labels) if splits.descriptions else []
    if kept := start.kept_heads(_with_cosine_head(spec)):
        has_new_labels = set(spec.task.labels) - set(kept[0].earlier_target.labels)
        spec, initializers = _with_cosine_head(spec), [ClassMeans(names)] if has_new_labels else []
    supervision = [ExtraExamples(names)] if names else []
    return plan_experiment(config, splits, *spec, start, initializers=initializers, supervision=supervision)


def _with_cosine_head(spec: ModelSpec) -> ModelSpec:
    head = replace(cast(PooledHead, spec.architecture.head), cosine=True)
    return ModelSpec(spec.task, spec.architecture.with_head(head))


def _pool_prototypes(
    config: C, splits: Splits[TextExample], spec: ModelSpec, start: StartingPoint, names: Sequence[TextExample]
) -> PoolPrototypes:
    def open_encoder() -> Model:
        learner = gradient_learner(config, spec.architecture, start.initializers())
        return Model(*spec, learner.open_backend(spec.task)[0])

    pool = evenly(splits.unlabelled, _LARGEST_POOL)
    if len(pool) < len(splits.unlabelled):
        log.info(f"The model learns from {len(pool):,} texts from all over the pool.")
    templates = _TEMPLATES.get(language_of([each.text for each in evenly(splits.typical_inputs.examples, 1000)]), ())
    bare_names = examples_from_names(spec.task.labels, {})
    sentences = [replace(each, text=template.format(each.text)) for each in bare_names for template in templates]
    labelled = splits.train.examples if splits.has_labels else []
    return PoolPrototypes(cast(Classes, spec.task.targets[0]), [*names, *sentences], labelled, pool, open_encoder)


def named_examples(splits: Splits[TextExample], labels: Sequence[str]) -> list[TextExample]:
    """Return the names and descriptions to train on. A class that has nothing else gets its name as it is spelt."""
    is_pair = splits.train.columns.pair is not None
    names = [] if is_pair else examples_from_names(labels, splits.descriptions)
    known = {each.label for each in names}.union(count_labels(splits.training_file) if splits.has_labels else ())
    unknown = [label for label in labels if label not in known]
    codes = [label for label in unknown if not any(map(_is_word, _WORD_IN_NAME.findall(label)))]
    if unknown and (is_pair or 2 * len(codes) >= len(labels)):
        raise InputError(
            f"Nothing says what these classes of --labels-file mean: {listed(unknown if is_pair else codes)}. "
            f"Give each some examples in --train{'' if is_pair else ', or a description'}."
        )
    return [*names, *(TextExample(label.replace("_", " "), label=label) for label in unknown)]


def examples_from_names(labels: Sequence[str], descriptions: Mapping[str, str]) -> list[TextExample]:
    """Return the labels' names and descriptions as examples of them. Codes such as `c1` are no names."""
    parts = [_WORD_IN_NAME.findall(label) for label in labels]
    words = [tuple(each.lower() for each in part if _is_word(each)) for part in parts]
    meant = [each for each in words if each and words.count(each) == 1]
    named = zip(labels, parts, words, strict=True) if 2 * len(meant) > len(labels) else ()
    names = [TextExample(" ".join(part).lower(), label=label) for label, part, own in named if own in meant]
    return [*names, *(TextExample(text, label=label) for label, text in descriptions.items() if text)]


def _is_word(part: str) -> bool:
    return not part.isdigit() and (len(part) > 1 or not part.isascii())
