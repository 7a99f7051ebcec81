"""The model, the rate and the epochs for a user who names none, and when few examples call for few-shot training."""

import math
from collections.abc import Sequence
from statistics import mean, median
from typing import Any, Literal, TypeVar

import regex

from trainers.config.data import DataConfig
from trainers.config.run import RunConfig
from trainers.data.examples import Dataset, TextExample
from trainers.data.splits import count_labels
from trainers.engine import log
from trainers.tasks.featurizers.featurizer import TrainingDefaults
from trainers.tasks.featurizers.tokens import HIGHEST_RATE
from trainers.utils.sequences import evenly

C = TypeVar("C", bound=RunConfig)
D = TypeVar("D", bound=DataConfig)
Language = Literal["English", "Chinese", "neither English nor Chinese"]

_MODELS: dict[Language, str] = {
    "English": "google-bert/bert-base-cased",
    "Chinese": "google-bert/bert-base-chinese",
    "neither English nor Chinese": "google-bert/bert-base-multilingual-cased",
}
_MULTILINGUAL_SENTENCES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SENTENCE_ENCODERS: dict[Language, str] = {
    "English": "sentence-transformers/all-MiniLM-L6-v2",
    "Chinese": _MULTILINGUAL_SENTENCES,
    "neither English nor Chinese": _MULTILINGUAL_SENTENCES,
}
_MOST_TEXTS = 5000
_NOT_PROSE = regex.compile(r"https?://\S+|@[A-Za-z0-9_]+")
_WORDS = regex.compile(r"(\p{Han})|(\p{Latin}+)|[\p{L}--\p{Han}--\p{Latin}--\p{Common}]+", regex.V1)
# A tenth of English words or more, even in tweets, and rare in other languages.
_ENGLISH = regex.compile("the|and|your?|my|it|that|this|with|have|has|are|what|how|why|not|from|they|be|can|were|but")

_FEWEST_EPOCHS, _STATIC_STEPS = 3, 2000
_STUDENT_STEPS = 3  # a student takes so many times the usual steps
_FEW_EXAMPLES = 20  # in the median class
_FEW_SHOT_STEPS, _FEW_SHOT_EPOCHS = 150, 10
_WORD_IN_NAME = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|[\p{Lo}\p{Lm}\p{M}]+|\d+")  # it also parts CamelCase


def language_of(texts: list[str]) -> Language:
    words = [word for text in texts for word in _WORDS.finditer(_NOT_PROSE.sub(" ", text))]
    han, latin = sum(bool(word[1]) for word in words), [word[2].lower() for word in words if word[2]]
    if len(words) - han - len(latin) <= 0.03 * len(words):  # kana, above all, mark Han characters as Japanese
        if han > 2 * len(latin):
            return "Chinese"
        if han <= 0.03 * len(words) and sum(bool(_ENGLISH.fullmatch(word)) for word in latin) > 0.06 * len(latin):
            return "English"
    return "neither English nor Chinese"


def choose_model(train: Dataset[Any], few_shot: bool = False) -> str:
    sample = evenly(train.examples, _MOST_TEXTS)
    language = language_of([str(example) for example in sample])
    model = (_SENTENCE_ENCODERS if few_shot else _MODELS)[language]
    log.info(f"Chose --model {model}, since the text looks {language}.")
    return model


def choose_schedule(config: C, defaults: TrainingDefaults, rows: int) -> C:
    """Fill in the rate and the epochs. Little data gets more epochs. `rows` counts each window of a long text."""
    steps_per_epoch = math.ceil(max(rows, 1) / (config.batch_size * config.gradient_accumulation_steps))
    epochs = min(max(math.ceil(defaults.steps / steps_per_epoch), _FEWEST_EPOCHS), defaults.max_epochs)
    chosen = config.with_defaults(lr=defaults.lr, epochs=None if config.max_steps else epochs)
    if names := [name for name in ("lr", "epochs") if getattr(config, name) != getattr(chosen, name)]:
        flags = " ".join(f"--{name} {getattr(chosen, name):g}" for name in names)
        log.info(f"Chose {flags}, for {defaults.reason.format(rows)}.")
    return chosen


def for_fewer_layers(defaults: TrainingDefaults, kept: float) -> TrainingDefaults:
    """Adjust for an encoder with this fraction of its layers. The fewer they are, the more each must change."""
    if kept == 0:
        return defaults._replace(
            lr=HIGHEST_RATE, steps=_STATIC_STEPS, reason="a static model and {:,} texts or windows"
        )
    if kept < 1:
        return defaults._replace(lr=float(f"{min(defaults.lr / kept, HIGHEST_RATE):.1g}"))
    return defaults


def for_student(defaults: TrainingDefaults) -> TrainingDefaults:
    """A student gains from training for longer, as long as its inputs are new."""
    return defaults._replace(steps=_STUDENT_STEPS * defaults.steps)


def choose_copies(config: D, defaults: TrainingDefaults, rows: int) -> D:
    """Fill in `--augment` for a student, with enough copies to take its steps in few epochs."""
    if config.augment is not None:
        return config
    wanted = defaults.steps * config.batch_size * config.gradient_accumulation_steps / _FEWEST_EPOCHS
    copies = min(math.ceil(wanted / max(rows, 1)) - 1, defaults.max_copies)
    log.info(f"Chose --augment {copies}, for {rows:,} rows, texts or windows.")
    return config.with_defaults(augment=copies)


def has_few_examples(train: Dataset[Any]) -> bool:
    counts = count_labels(train).values()
    return median(counts) <= _FEW_EXAMPLES and mean(counts) <= 2 * _FEW_EXAMPLES  # not a large set with a long tail


def for_few_shot(usual: TrainingDefaults) -> TrainingDefaults:
    """The head starts where it belongs, so fewer steps are enough."""
    return usual._replace(steps=_FEW_SHOT_STEPS, max_epochs=_FEW_SHOT_EPOCHS)


def examples_from_names(labels: Sequence[str]) -> list[TextExample]:
    """Return each label's name as an example of it. There are none if the names are codes, such as `c1`."""
    parts = [_WORD_IN_NAME.findall(label) for label in labels]
    words = [tuple(each.lower() for each in part if _is_word(each)) for part in parts]
    meant = [each for each in words if each and words.count(each) == 1]
    if 2 * len(meant) <= len(labels):
        return []
    named = zip(labels, parts, words, strict=True)
    return [TextExample(" ".join(part).lower(), label=label) for label, part, own in named if own in meant]


def _is_word(part: str) -> bool:
    return not part.isdigit() and (len(part) > 1 or not part.isascii())
