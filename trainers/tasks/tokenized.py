"""What the tasks on a transformer share."""

from typing import ClassVar

import numpy as np
from tokenizers import Tokenizer

from trainers.models.encoders.encoder import Encoder
from trainers.tasks.task import TrainingDefaults
from trainers.tasks.tokenizing import plain
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

# BERT's base size, and about the fewest steps in which it converges.
_BASE_WIDTH, _BASE_STEPS = 768, 350
HIGHEST_RATE, _MOST_EPOCHS = 1e-3, 20
_TIMED_LENGTH = 128


class Tokenized:
    base_rate: ClassVar[float]  # for an encoder of BERT's base size

    tokenizer: Tokenizer
    max_length: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokenizer", plain(self.tokenizer))

    def training_defaults(self, encoder: Encoder) -> TrainingDefaults:
        """A narrower encoder needs a higher rate and more steps."""
        narrowness = _BASE_WIDTH / encoder.output_size
        rate = float(f"{min(self.base_rate * narrowness**2, HIGHEST_RATE):.1g}")
        reason = f"an encoder of width {encoder.output_size} and {{:,}} texts or windows"
        return TrainingDefaults(rate, _BASE_STEPS * narrowness, _MOST_EPOCHS, reason)

    def random_batch(self, rows: int, length: int | None, random: np.random.Generator) -> Arrays:
        if length and length > self.max_length:
            raise InputError(f"--length must be at most {self.max_length}, the run's --max-length, not {length}.")
        ones = np.ones((rows, length or min(_TIMED_LENGTH, self.max_length)), np.int64)
        ids = np.asarray(random.integers(0, self.tokenizer.get_vocab_size(), ones.shape))
        masks = {"attention_mask": ones, "unit_mask": ones}
        return {"input_ids": ids, **masks, "token_type_ids": 0 * ones, "spelling": 0 * ones}

    def _made_up_text(self, random: np.random.Generator) -> str:
        return self.tokenizer.decode(random.choice(self.tokenizer.get_vocab_size(), random.integers(2, 40)).tolist())
