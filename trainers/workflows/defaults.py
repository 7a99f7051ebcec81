"""The rate and the epochs for a user who names none."""

import math
from typing import TypeVar

from trainers.config.data import DataConfig
from trainers.config.run import RunConfig
from trainers.engine import log
from trainers.tasks.featurizers.featurizer import TrainingDefaults
from trainers.tasks.featurizers.tokens import HIGHEST_RATE

C = TypeVar("C", bound=RunConfig)
D = TypeVar("D", bound=DataConfig)

_FEWEST_EPOCHS, _STATIC_STEPS = 3, 2000
_STUDENT_STEPS = 3  # a student takes so many times the usual steps


def choose_schedule(config: C, defaults: TrainingDefaults, rows: int) -> C:
    """Fill in the rate and the epochs. Little data gets more epochs. `rows` counts each window of a long text."""
    if config.epochs == 0 and not config.max_steps:
        return config.with_defaults(lr=defaults.lr)
    steps_per_epoch = config.training_settings().steps_per_epoch(rows)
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
    """Fill in `--augment`, with enough copies to take the steps in few epochs."""
    if config.augment is not None:
        return config
    wanted = defaults.steps * config.batch_size * config.gradient_accumulation_steps / _FEWEST_EPOCHS
    copies = min(math.ceil(wanted / max(rows, 1)) - 1, defaults.max_copies)
    log.info(f"Chose --augment {copies}, for {rows:,} rows, texts or windows.")
    return config.with_defaults(augment=copies)
