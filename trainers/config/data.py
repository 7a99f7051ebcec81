"""The settings of the recipes that train on the user's data."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from optim.groups import Rates
from trainers.config.run import AbstentionConfig, Precision, TuningConfig
from trainers.config.settings import flag, operational, setting
from trainers.config.techniques import EncoderTechniques, Techniques
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError

DEV_FRACTION = 0.1
NO_GROUPS = "none"  # as --group-column
_IN_MEMORY = "<given in Python>"


@dataclass(frozen=True, kw_only=True)
class DataConfig(AbstentionConfig, Techniques, TuningConfig):
    """What a recipe takes that trains on the user's data. In Python a split may be a list of dicts or a DataFrame."""

    train: object | None = operational(None, "the training files or folders (default: a small bundled sample)")
    dev: object | None = operational(None, "the files that pick the best weights")
    test: object | None = operational(None, "the files that are scored once, at the end")
    dev_fraction: float | None = setting(
        None, "fraction of --train to hold out without --dev (default: 0.1, unless folds stand in)", at_least=0, below=1
    )
    folds: int | None = setting(
        None, "cross-validate on this many folds, and list the likeliest wrong labels", at_least=2
    )
    group_column: str | None = setting(
        None, "examples that share its value stay on one side of each split; or none (default: repeated ids, documents)"
    )
    dropout: float | None = setting(None, "every dropout in the model (default: its own)", at_least=0, below=1)
    init_from: str | None = operational(None, "start from the weights of this run")
    drop_labels: bool = operational(False, "let the model lose the labels of --init-from that train lacks")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("data_url", "dev", "test", "unlabelled"):
            value = getattr(self, name, None)
            if self.train is None and value is not None and not (isinstance(value, str) and not value):
                raise InputError(f"{flag(name)} needs --train. Only a run with no data at all trains on the sample.")
        for name, source in self.sources().items():
            if isinstance(source, str) and source == _IN_MEMORY:
                raise InputError(f"That run was given its {flag(name)} data in Python. Give the data again.")
        has_dev = self.dev is not None or (not self.folds if self.dev_fraction is None else self.dev_fraction > 0)
        if self.patience and not has_dev:
            raise InputError("--patience watches the dev score. Give --dev, or a --dev-fraction above 0.")
        self_trains = getattr(self, "unlabelled", None) is not None and not getattr(self, "teacher", None)
        if (self.target_precision or self_trains) and not has_dev and not self.folds:
            name = "--target-precision" if self.target_precision else "--unlabelled"
            raise InputError(f"{name} needs held-out examples. Give --dev or --folds, or drop --dev-fraction 0.")
        if self.target_precision and not self.formats() and not self.init_from:  # whose target a later export needs
            raise InputError("--target-precision sets a threshold in the export, and --export none writes none.")

    def sources(self) -> dict[str, object]:
        given = {"train": self.train, "dev": self.dev, "test": self.test}
        given["unlabelled"] = getattr(self, "unlabelled", None)
        return {name: source for name, source in given.items() if source is not None}

    def earlier_runs(self) -> list[str]:
        """Those whose models this run starts from, or learns from."""
        return [self.init_from] if self.init_from else []

    def to_json(self) -> dict[str, Any]:
        in_memory = [name for name, source in self.sources().items() if not paths_of(source)]
        return super().to_json() | dict.fromkeys(in_memory, _IN_MEMORY)


@dataclass(frozen=True, kw_only=True)
class EncoderConfig(EncoderTechniques, DataConfig):
    """What a recipe takes that fine-tunes a pretrained encoder."""

    model: str | None = operational(
        None, "a Hugging Face NAME or NAME@REVISION, or a folder (default: by the data's script)"
    )
    legacy_encoder: bool = setting(
        False, "run ModernBERT through transformers; set by itself for the first release's runs"
    )
    layers: int | None = setting(None, "keep this many of its lowest layers; 0 makes a static model", at_least=0)
    teacher: str | None = operational(None, "also learn from the answers of this run's export")
    augment: int | None = setting(
        None, "altered copies of each text that the teacher answers (default: by the data's size)", at_least=0
    )
    unlabelled: object | None = operational(
        None, "files of texts without labels, for the teacher or else for self-training; also --unlabeled"
    )
    max_length: int | None = setting(None, "tokens that the encoder reads at once (default: 256)", at_least=8)
    other_lr: float = setting(1e-3, "learning rate of the new layers", at_least=0)
    precision: Precision = setting(
        "auto", "of training; auto takes bf16 where it is native, and fp16 on older GPUs and NPUs"
    )
    kernels: Literal["auto", "default", "onednn", "varlen"] = setting(
        "auto", "onednn multiplies fp32 matrices on the CPU, and varlen attends without padding on CUDA"
    )
    gradient_checkpointing: bool = operational(False, "use less memory and more time")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.augment is not None and not self.teacher:
            raise InputError("--augment makes texts for a teacher to answer. Give --teacher, or drop it.")
        if self.teacher and self.folds:
            raise InputError("--folds cannot score a student, whose teacher has seen every fold. Drop it.")
        for name in ("label_smoothing", "class_weights"):
            if self.teacher and self.uses(name):
                raise InputError(f"{flag(name)} and --teacher both decide what a label means in the loss. Drop one.")

    def earlier_runs(self) -> list[str]:
        return [*super().earlier_runs(), *([self.teacher] if self.teacher else [])]

    @property
    def head_dropout(self) -> float:
        return 0.1 if self.dropout is None else self.dropout

    def rates(self) -> Rates:
        return dataclasses.replace(super().rates(), other=self.other_lr)
