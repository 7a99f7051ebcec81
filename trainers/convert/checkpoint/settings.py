"""The settings of `convert checkpoint`, which give what a file of weights does not record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from trainers.config.run import FolderConfig
from trainers.config.settings import flag, setting
from trainers.models.heads.pooled import Pooling
from trainers.tasks.featurizers.unit_tokenizer import UnitRule
from trainers.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class CheckpointConfig(FolderConfig):
    model: str | None = setting(None, "for a .pt file: the pretrained model that was fine-tuned")
    labels: tuple[str, ...] | None = setting(None, "the classes or tags, in the order of the model's outputs")
    labels_file: str | None = setting(None, "a file of the classes or tags, one on each line or in JSON")
    pool: Pooling | None = setting(None, "for a .pt classifier: how it pooled the tokens' vectors")
    pairs: bool = setting(False, "the classifier reads pairs of texts")
    units: UnitRule | None = setting(None, "whether words or characters were tagged (default: by the vocabulary)")
    lower_case: Literal["yes", "no"] | None = setting(None, "whether text was lower-cased (default: as --model says)")
    max_length: int | None = setting(None, "tokens that the encoder reads at once (default: all it can)", at_least=8)
    columns: tuple[str, ...] | None = setting(None, "for a .ckpt file: the features' names, in order")
    activation: Literal["relu"] | None = setting(None, "the activation between linear layers, if there are several")
    ignore: tuple[str, ...] | None = setting(None, "name prefixes of weights that prediction does not use")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels and self.labels_file:
            raise InputError("--labels and --labels-file say the same. Give one of them.")

    def output_names(self, count: int, recorded: Sequence[str] = ()) -> list[str]:
        """Return a label for each of the model's `count` outputs."""
        from trainers.data.label_list import read_label_list

        if count < 2:
            raise InputError("The model has a single output. Only one with an output for each class can be converted.")
        names = list(self.labels or (read_label_list(self.labels_file) if self.labels_file else recorded))
        if len(names) != count:
            raise InputError(
                f"The model has {count} outputs, and {len(names) or 'no'} names for them. "
                "Give them in order with --labels or --labels-file."
            )
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise InputError(f"The label {repeated[0]!r} is given twice.")
        return names

    def confirm_relu(self, source: object) -> None:
        if not self.activation:
            raise InputError(
                f"{source} has several linear layers, and does not say what lies between them. "
                "If that is ReLU, give --activation relu. No other can be converted."
            )

    def refuse(self, kind: str, *names: str) -> None:
        """Raise an InputError if one of these settings was given, since it does not apply to this `kind` of model."""
        for name in names:
            if getattr(self, name):
                raise InputError(f"{flag(name)} does not apply to {kind}. Leave it out.")
