"""What a recipe's `build` returns, and what times it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from trainers.config.data import RecipeConfig
from trainers.engine.loop import Callback
from trainers.engine.pipeline import Experiment
from trainers.utils.durations import format_duration
from trainers.workflows.encoders import OWN_ENCODER, EncoderOption

C = TypeVar("C", bound=RecipeConfig)


@dataclass(frozen=True)
class Plan(Generic[C]):
    """The experiment, and the settings with every choice that was made for it."""

    config: C
    experiment: Experiment
    rows: int  # that the model trains on, with those that its supervision adds
    timer: Callable[[RecipeConfig, float], "Timer"]  # from the user's own settings, and when the run began
    check_labels: Callable[[], None] = lambda: None  # may refuse the data, once its notes are printed
    encoders: Sequence[EncoderOption] = (OWN_ENCODER,)  # for a time limit to choose from, the costliest first

    @property
    def steps(self) -> int:
        return self.config.training_settings().total_steps(self.rows)


class Estimate(NamedTuple):
    """The seconds that each part of a run takes."""

    teacher: float
    embedding: float  # the pool
    folds: float  # and any other model that is trained only to be scored
    training: float
    finishing: float  # the scores, the export and the report

    def describe(self, elapsed: float) -> str:
        parts = {
            "starting": elapsed,
            "the teacher": self.teacher,
            "embedding": self.embedding,
            "folds": self.folds,
            "training": self.training,
            "scores, export and report": self.finishing,
        }
        listed = ", ".join(f"{name} {format_duration(seconds)}" for name, seconds in parts.items() if seconds)
        return f"Estimated time: {format_duration(elapsed + sum(self))} ({listed})"


class Timer(Protocol):
    """Fits the plan of one kind of learner into the time limit, and says how long it will take."""

    def within_limit(self, plan: Plan[Any], build: Callable[[Any], Plan[Any]]) -> Plan[Any]:
        """Return the plan to follow. `build` makes another one from other settings."""

    def estimate(self, plan: Plan[Any]) -> tuple[Estimate, float]:
        """Return the time that is left, and the seconds that have gone."""

    def callbacks(self, plan: Plan[Any], estimate: Estimate) -> list[Callback]:
        """Return what keeps the training loop to the limit."""
