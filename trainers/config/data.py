"""The settings of the recipes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from trainers.config.reading import FileOptions
from trainers.config.run import AbstentionConfig, CostConfig, Precision, RunConfig, TuningConfig
from trainers.config.settings import flag, operational, optional, setting, stored
from trainers.config.training import ComputeOptions, DeviceSettings, SwapRates, TrainingSettings
from trainers.utils.addresses import absolute, paths_of
from trainers.utils.durations import parse_duration
from trainers.utils.errors import InputError

DEV_FRACTION = 0.1
NO_GROUPS = "none"  # as --group-column
NO_TIMES = "none"  # as --time-column
NEEDS_HELD_OUT = "needs held-out examples. Give --dev or --folds, or drop --dev-fraction 0."
_IN_MEMORY = "<given in Python>"


@dataclass(frozen=True, kw_only=True)
class RecipeConfig(RunConfig):
    """What every recipe takes."""

    split_by_row: bool = stored(False, "split without regard to equal inputs or to what earlier models have learnt")
    hf_may_lack_head: bool = stored(False, "write hf-encoder in place of hf, if transformers lacks the head")

    def model_folders(self) -> list[str]:
        """Return the folders of the models that the run reads, and so must not write over."""
        return []

    def wanted_precision(self) -> float | None:
        """Return the precision at which the export must abstain, or None to leave that as it is."""
        return None

    def seconds_allowed(self) -> float | None:
        return None


@dataclass(frozen=True, kw_only=True)
class DataConfig(FileOptions, CostConfig, AbstentionConfig, TuningConfig, RecipeConfig):
    """What a recipe takes that trains on the user's data. In Python a split may be a list of dicts or a DataFrame."""

    train: object | None = operational(None, "the training files or folders (default: a small bundled sample)")
    dev: object | None = operational(None, "the files that pick the best weights")
    test: object | None = operational(None, "the files that are scored once, at the end")
    unlabelled: object | None = operational(None, "files of inputs without labels, to learn from too; also --unlabeled")
    time_limit: str | None = setting(
        None, "end the whole command within this time, such as 90s, 10m or 2h, with the best model that fits it"
    )
    dev_fraction: float | None = setting(
        None, "fraction of --train to hold out without --dev (default: 0.1, unless folds stand in)", at_least=0, below=1
    )
    holds_out_dev: bool = stored(True, "whether a split by row holds out --dev-fraction")
    folds: int | None = optional("cross-validate on this many folds, and list the likeliest wrong labels", at_least=2)
    group_column: str | None = setting(
        None, "keep examples with one value of this column on one side of a split; or none (default: ids, documents)"
    )
    time_column: str | None = optional(
        "hold out the latest examples by this column of dates or numbers; or none (default: a table's date, if the "
        "score falls over it)"
    )
    weight_column: str | None = optional("the column that says how much each training example counts in the loss")
    dropout: float | None = optional("the rate of every dropout in the model (default: its own)", at_least=0, below=1)
    label_smoothing: float = setting(0.0, "fraction of each label that is spread over all classes", at_least=0, below=1)
    class_weights: Literal["none", "balanced"] = setting("none", "balanced makes every class count alike in the loss")
    init_from: str | None = operational(None, "start from the weights of this run")
    drop_labels: bool = operational(False, "let the model lose the labels of --init-from that train lacks")
    teacher: str | None = operational(None, "also learn from the answers of this run's export")
    augment: int | None = setting(
        None,
        "also train on this many altered copies of each example (default: 0, or some for a teacher or few entities)",
        at_least=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.seconds_allowed()  # it refuses what is no time
        for name, source in self.sources().items():
            if isinstance(source, str) and source == _IN_MEMORY:
                raise InputError(f"That run was given its {flag(name)} data in Python. Give the data again.")
        for name, value in {"data_url": self.data_url, **self.sources()}.items():
            is_data = name != "rules" and value is not None and not (isinstance(value, str) and not value)
            if self.lacks_data and is_data:
                sources = " or ".join(flag(each) for each in ("train", "labels_file") if each in self.names())
                raise InputError(f"{flag(name)} needs {sources}. Only a run with no data at all trains on the sample.")
        has_dev = self.dev is not None or self.wants_dev_split
        if self.patience and not has_dev:
            raise InputError("--patience watches the dev score. Give --dev, or a --dev-fraction above 0.")
        if self.time_column not in (None, NO_TIMES) and not self.splits_train:
            raise InputError(
                "--time-column says what to hold out of --train, and with --dev or --dev-fraction 0 nothing is. "
                "Drop one of them, or give --folds."
            )
        if self.target_precision and not has_dev and not self.folds:
            raise InputError(f"--target-precision {NEEDS_HELD_OUT}")
        if self.target_precision and not self.formats() and not self.init_from:  # whose target a later export needs
            raise InputError("--target-precision sets a threshold in the export, and --export none writes none.")

    @property
    def wants_dev_split(self) -> bool:
        return not self.folds if self.dev_fraction is None else self.dev_fraction > 0

    @property
    def splits_train(self) -> bool:
        """Whether a dev set or folds are to be held out of --train."""
        return bool(self.folds) or (self.wants_dev_split and self.dev is None)

    @property
    def writes_suspects(self) -> bool:
        return bool(self.folds)

    @property
    def lacks_data(self) -> bool:
        return self.train is None

    def libraries(self) -> set[str]:
        return {"openpyxl", "pyarrow"}

    def sources(self) -> dict[str, object]:
        given = {"train": self.train, "dev": self.dev, "test": self.test, "unlabelled": self.unlabelled}
        return {name: source for name, source in given.items() if source is not None}

    def kept_columns(self) -> dict[str, str]:
        """Return the training file's columns of times and of weights, by their flags."""
        time_column = None if self.time_column == NO_TIMES else self.time_column
        named = {"time_column": time_column, "weight_column": self.weight_column}
        return {flag(name): column for name, column in named.items() if column is not None}

    def earlier_runs(self) -> list[str]:
        """Return the runs whose models this run starts from or learns from."""
        return [run for run in (self.init_from, self.teacher) if run]

    def model_folders(self) -> list[str]:
        return [*self.earlier_runs(), *([str(Path(self.teacher, "export"))] if self.teacher else [])]

    def wanted_precision(self) -> float | None:
        return self.target_precision

    def seconds_allowed(self) -> float | None:
        return None if self.time_limit is None else parse_duration(self.time_limit, "--time-limit")

    def absolute_paths(self) -> dict[str, Any]:
        paths = super().absolute_paths()
        for name, run in (("init_from", self.init_from), ("teacher", self.teacher)):
            paths[name] = absolute(run) if run else None
        for name, source in self.sources().items():
            paths[name] = [path if "://" in path else self.data_file(path) for path in paths_of(source)] or source
        return paths

    def swap_rates(self) -> SwapRates:
        """Return how --augment alters a text."""
        return SwapRates()

    def training_settings(self) -> TrainingSettings:
        balanced = self.class_weights == "balanced"
        return replace(super().training_settings(), label_smoothing=self.label_smoothing, balance_classes=balanced)

    def to_json(self) -> dict[str, Any]:
        in_memory = [name for name, source in self.sources().items() if not paths_of(source)]
        return super().to_json() | dict.fromkeys(in_memory, _IN_MEMORY)


@dataclass(frozen=True, kw_only=True)
class EncoderConfig(DataConfig):
    """What a recipe takes that fine-tunes a pretrained encoder."""

    model: str | None = operational(
        None, "a Hugging Face NAME or NAME@REVISION, or a folder (default: by the data and the kind of device)"
    )
    use_transformers: bool = stored(False, "run ModernBERT through transformers, and not as a built-in encoder")
    layers: int | None = setting(
        None, "keep only this many of the model's lowest layers; 0 for a static model", at_least=0
    )
    max_length: int | None = setting(None, "tokens that the encoder reads at once (default: 256)", at_least=8)
    other_lr: float = setting(1e-3, "learning rate of the new layers", at_least=0)
    layer_decay: float | None = setting(
        None, "multiply the rate by this for each layer further down (default: mostly 1)", above=0, at_most=1
    )
    freeze_layers: int = setting(0, "leave the embeddings and this many of the lowest layers as they are", at_least=0)
    fgm: float | None = setting(
        None, "adversarial training: how far to move the word embeddings (default: mostly 0)", at_least=0, alone=1.0
    )
    precision: Precision = setting(
        "auto", "the number type in training; auto takes bf16 where it is native, and fp16 on older GPUs and NPUs"
    )
    kernels: Literal["auto", "default", "onednn", "varlen"] = setting(
        "auto", "onednn multiplies fp32 matrices on the CPU, and varlen attends without padding on CUDA"
    )
    gradient_checkpointing: bool = operational(False, "use less memory and more time")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_learns(fgm=bool(self.fgm), layer_decay=self.decays_by_layer, freeze_layers=self.freeze_layers > 0)

    @property
    def decays_by_layer(self) -> bool:
        return self.layer_decay not in (None, 1)

    @property
    def head_dropout(self) -> float:
        return 0.1 if self.dropout is None else self.dropout

    def libraries(self) -> set[str]:
        exporter = ["onnxscript"] if self.backend == "torch" else []  # for the encoders that transformers runs
        return {*super().libraries(), "transformers", "huggingface-hub", *exporter}

    def model_folders(self) -> list[str]:
        return [*([self.model] if self.model else []), *super().model_folders()]

    def training_settings(self) -> TrainingSettings:
        settings = super().training_settings()
        return replace(
            settings,
            rates=replace(settings.rates, other=self.other_lr),
            layer_decay=self.layer_decay or 1.0,
            freeze_layers=self.freeze_layers,
            fgm=self.fgm or 0.0,
        )

    def device_settings(self) -> DeviceSettings:
        """docs/modelarts.md lists the same flags."""
        is_given = {
            "--gradient-checkpointing": self.gradient_checkpointing,
            f"--kernels {self.kernels}": self.kernels in ("onednn", "varlen"),
        }
        return replace(super().device_settings(), torch_only=tuple(name for name in is_given if is_given[name]))

    def compute_options(self) -> ComputeOptions:
        return ComputeOptions(self.precision, self.kernels, self.gradient_checkpointing)
