"""The encoder for a user who names none. docs/results.md has the measurements behind the tables."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import regex

from trainers.config.settings import flag
from trainers.data.examples import Dataset
from trainers.utils.sequences import evenly

Language = Literal["English", "Chinese", "neither English nor Chinese"]
Job = Literal["texts", "pairs", "few-shot", "entities"]

_FEWEST_LAYERS_FOR_TEXTS = 4  # with fewer, a static model scores more in the same time
_MOST_TEXTS = 5000
_NOT_PROSE = regex.compile(r"https?://\S+|@[A-Za-z0-9_]+")
_WORDS = regex.compile(r"(\p{Han})|(\p{Latin}+)|[\p{L}--\p{Han}--\p{Latin}--\p{Common}]+", regex.V1)
# About a fifth of English words, even in tweets, and under a twentieth of Dutch or Danish ones.
_ENGLISH = regex.compile(
    "the|an|and|but|not|of|to|for|at|by|with|from|about|is|are|was|were|be|have|has|can|"
    "your?|my|its?|she|his|they|their|that|this|there|who|what|which|when|where|how|why"
)


class Candidate(NamedTuple):
    """A pretrained encoder, or its lowest layers."""

    model: str
    width: int
    layers: int
    is_cut: bool = False
    rates: Mapping[str, float] = {}  # settings that do better than the usual ones

    @property
    def cost(self) -> int:
        """The time of a step is about in proportion to this."""
        return self.layers * self.width**2

    @property
    def settings(self) -> dict[str, Any]:
        return {"model": self.model, "layers": self.layers if self.is_cut else None}


class EncoderOption(NamedTuple):
    """Settings that give a run another encoder. Those of the run's own encoder are empty."""

    settings: Mapping[str, Any]
    cost: float  # against the run's own

    def __str__(self) -> str:
        return as_flags(self.settings)


OWN_ENCODER = EncoderOption({}, 1)

_MINILM = Candidate("sentence-transformers/all-MiniLM-L6-v2", 384, 6)
_MINILM_12 = Candidate("sentence-transformers/all-MiniLM-L12-v2", 384, 12)
_MULTILINGUAL_MINILM = Candidate("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 384, 12)
_HALF_OF_E5 = Candidate("intfloat/e5-small-v2", 384, 6, is_cut=True, rates={"lr": 3e-4, "layer_decay": 0.8})
_ROBERTA = Candidate("FacebookAI/roberta-base", 768, 12)
_XLM_R = Candidate("FacebookAI/xlm-roberta-base", 768, 12)
_CHINESE_BERT = Candidate("google-bert/bert-base-chinese", 768, 12)

# A CPU takes the first, and a GPU or an NPU the last. Each is built in, so it runs on MindSpore too.
_CANDIDATES: dict[tuple[Language, Job], Sequence[Candidate]] = {
    ("English", "texts"): (_MINILM, _MINILM_12),
    ("English", "few-shot"): (_MINILM, _MINILM_12),
    ("English", "entities"): (_HALF_OF_E5, _ROBERTA),
    ("Chinese", "texts"): (_CHINESE_BERT._replace(layers=6, is_cut=True), _CHINESE_BERT),
    ("Chinese", "few-shot"): (_MULTILINGUAL_MINILM,),
    ("Chinese", "entities"): (_CHINESE_BERT._replace(layers=4, is_cut=True), _CHINESE_BERT),
    ("neither English nor Chinese", "texts"): (_MULTILINGUAL_MINILM, _XLM_R),
    ("neither English nor Chinese", "few-shot"): (_MULTILINGUAL_MINILM,),
    ("neither English nor Chinese", "entities"): (_MULTILINGUAL_MINILM, _XLM_R),
}


class Choice(NamedTuple):
    chosen: Candidate
    larger: Sequence[Candidate]  # the costliest first
    reason: str

    def options(self) -> list[EncoderOption]:
        return [EncoderOption(each.settings, each.cost / self.chosen.cost) for each in self.larger]

    def describe(self, settings: Mapping[str, Any]) -> str:
        chose = f"Chose {as_flags(settings)}, for {self.reason}."
        if not self.larger:
            return chose
        best = self.options()[0]
        return f"{chose} {best} may score more, in up to {best.cost:.0f} times the time."


def choose_encoder(train: Dataset[Any], job: Job, has_accelerator: bool, least_layers: int = 0) -> Choice:
    """Return the default encoder. It follows from the data and the kind of device, and never from a timing."""
    language = language_of([str(example) for example in evenly(train.examples, _MOST_TEXTS)])
    *smaller, best = _CANDIDATES[language, "texts" if job == "pairs" else job]
    smaller = [] if has_accelerator else [each for each in smaller if each.layers >= least_layers]
    chosen, *larger = [*smaller, best]
    device = "a GPU or an NPU" if has_accelerator else "a CPU"
    return Choice(chosen, larger[::-1], f"text that looks {language}, on {device}")


def defaults_that_come_with(model: object) -> list[tuple[str, Any]]:
    """Return the settings that a run may take along with this default model. They say nothing of another one."""
    cuts = (each for row in _CANDIDATES.values() for each in row if each.model == model and each.is_cut)
    return [setting for each in cuts for setting in (("layers", each.layers), *each.rates.items())]


def with_fewer_layers(layers: int, job: Job) -> list[EncoderOption]:
    """Return the cuts of an encoder of so many `layers` that are worth training, the costliest first."""
    halved = {layers // 2, layers // 4}
    counts = {
        "texts": {0, *(count for count in halved if count >= _FEWEST_LAYERS_FOR_TEXTS)},
        "few-shot": set(),  # it needs the encoder's own vectors, and few steps
    }.get(job, {1, *halved} - {0})  # without layers, no token would see another
    return [
        EncoderOption({"layers": count}, count / layers) for count in sorted(counts, reverse=True) if count < layers
    ]


def as_flags(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{flag(name)} {value}" for name, value in settings.items() if value is not None)


def language_of(texts: list[str]) -> Language:
    words = [word for text in texts for word in _WORDS.finditer(_NOT_PROSE.sub(" ", text))]
    han, latin = sum(bool(word[1]) for word in words), [word[2].lower() for word in words if word[2]]
    if len(words) - han - len(latin) <= 0.03 * len(words):  # kana, above all, mark Han characters as Japanese
        if han > 2 * len(latin):
            return "Chinese"
        if han <= 0.03 * len(words) and sum(bool(_ENGLISH.fullmatch(word)) for word in latin) > 0.1 * len(latin):
            return "English"
    return "neither English nor Chinese"
