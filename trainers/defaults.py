"""The model, rate and epochs for a user who names none."""

import math
from typing import Any, Literal, TypeVar

import regex

from trainers.config import EncoderConfig
from trainers.console import say
from trainers.data.examples import Dataset
from trainers.sampling import evenly

C = TypeVar("C", bound=EncoderConfig)
Language = Literal["English", "Chinese", "neither English nor Chinese"]

_MODELS: dict[Language, str] = {
    "English": "google-bert/bert-base-cased",
    "Chinese": "google-bert/bert-base-chinese",
    "neither English nor Chinese": "google-bert/bert-base-multilingual-cased",
}
_MOST_TEXTS = 5000
_NOT_PROSE = regex.compile(r"https?://\S+|@[A-Za-z0-9_]+")
_WORDS = regex.compile(r"(\p{Han})|(\p{Latin}+)|[\p{L}--\p{Han}--\p{Latin}--\p{Common}]+", regex.V1)
# A tenth of English words or more, even in tweets, and rare in other languages.
_ENGLISH = regex.compile("the|and|your?|my|it|that|this|with|have|has|are|what|how|why|not|from|they|be|can|were|but")

# BERT's base size, about the fewest steps in which it settles, and two of the rates that its authors advise.
_BASE_WIDTH, _BASE_STEPS = 768, 350
_BASE_RATES = {"text": 5e-5, "ner": 3e-5}
_HIGHEST_RATE = 1e-3
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 20


def language_of(texts: list[str]) -> Language:
    words = [word for text in texts for word in _WORDS.finditer(_NOT_PROSE.sub(" ", text))]
    han, latin = sum(bool(word[1]) for word in words), [word[2].lower() for word in words if word[2]]
    if len(words) - han - len(latin) <= 0.03 * len(words):  # kana, above all, mark Han characters as Japanese
        if han > 2 * len(latin):
            return "Chinese"
        if han <= 0.03 * len(words) and sum(bool(_ENGLISH.fullmatch(word)) for word in latin) > 0.06 * len(latin):
            return "English"
    return "neither English nor Chinese"


def choose_model(train: Dataset[Any]) -> str:
    sample = evenly(train.examples, _MOST_TEXTS)
    language = language_of([f"{example.text} {getattr(example, 'pair', None) or ''}" for example in sample])
    say(f"Chose --model {_MODELS[language]}, since the text is {language}.")
    return _MODELS[language]


def choose_schedule(config: C, task: str, width: int, examples: int) -> C:
    """A narrower encoder needs a higher rate and more steps. Little data is gone through more often."""
    narrowness, chosen = _BASE_WIDTH / width, []
    if config.lr is None:
        config = config.with_defaults(lr=float(f"{min(_BASE_RATES[task] * narrowness**2, _HIGHEST_RATE):.1g}"))
        chosen.append(f"--lr {config.lr:g}")
    if config.epochs is None and config.max_steps is None:
        steps_per_epoch = math.ceil(examples / (config.batch_size * config.gradient_accumulation_steps))
        enough = math.ceil(_BASE_STEPS * narrowness / steps_per_epoch)
        config = config.with_defaults(epochs=min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS))
        chosen.append(f"--epochs {config.epochs}")
    if chosen:
        say(f"Chose {' '.join(chosen)}, for an encoder of width {width} and {examples:,} examples.")
    return config
