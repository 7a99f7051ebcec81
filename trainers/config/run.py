"""The settings that all runs share."""

import math
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from optim.groups import Rates
from optim.settings import OptimizerName, OptimizerSettings, ScheduleName
from trainers.config.settings import Settings, flag, operational, optional, setting
from trainers.config.training import ComputeOptions, DeviceSettings, TrainingSettings
from trainers.utils.addresses import Address, absolute, is_remote
from trainers.utils.errors import InputError

ExportFormat = Literal["onnx", "fp16", "int8", "web", "paddlejs", "hf", "hf-encoder", "server"]
C = TypeVar("C", bound="RunConfig")
Precision = Literal["auto", "fp32", "bf16", "fp16"]
NO_RULES = "none"  # as --rules
RULES_HELP = "a table of names and patterns that are always entities, with the columns label, text and pattern; or none"


@dataclass(frozen=True, kw_only=True)
class GateConfig(Settings):
    """How far an export may differ from the run."""

    max_metric_drop: float = operational(0.01, "how much of the score fp16 or int8 may lose against fp32", at_least=0)
    max_disagreement: float = operational(
        0.005, "fraction of the inputs on which web or hf may give another answer than fp32", at_least=0
    )
    allow_no_abstention: bool = operational(
        False, "write hf or paddlejs for a model that abstains, although these formats answer every input"
    )


@dataclass(frozen=True, kw_only=True)
class AbstentionConfig(Settings):
    target_precision: float | None = operational(
        None,
        "let the export abstain, so that this fraction of its other answers is right; 0 for never",
        at_least=0,
        below=1,
    )


@dataclass(frozen=True, kw_only=True)
class CostConfig(Settings):
    cost: tuple[str, ...] | None = operational(
        None, "CLASS=N for each class that costs N times as much to miss as another mistake; none removes the costs"
    )

    def __post_init__(self) -> None:
        given: object = self.cost
        if isinstance(given, Mapping):  # as Python and YAML write it
            object.__setattr__(self, "cost", cost_words(given))
        super().__post_init__()
        self.costs()  # it refuses what is no cost

    def costs(self) -> dict[str, float]:
        costs: dict[str, float] = {}
        for word in () if self.cost == ("none",) else self.cost or ():
            name, _, number = word.rpartition("=")  # a class such as <=50K has its own
            try:
                cost = float(number)
            except ValueError:
                cost = math.nan
            if not name or not 0 < cost < math.inf:
                raise InputError(f"--cost takes CLASS=N with N above 0, such as fraud=5, or none alone, not {word!r}.")
            if name in costs:
                raise InputError(f"--cost names {name!r} twice.")
            costs[name] = cost
        return costs


@dataclass(frozen=True, kw_only=True)
class SamplingConfig(Settings):
    """The settings of `select`."""

    count: int = setting(100, "how many inputs to choose", at_least=1)
    random_share: float = setting(
        0.2, "fraction of them to draw at random; scores and thresholds use only these", at_least=0, at_most=1
    )
    target_precision: float | None = setting(
        None, "say how many more labels it takes to show this precision", above=0, below=1
    )
    seed: int = setting(0, "the seed of the random draw", at_least=0)


@dataclass(frozen=True, kw_only=True)
class FolderConfig(GateConfig):
    """The settings of every command that makes a run's folder."""

    output_dir: str | None = operational(None, "the run's folder (default: a new one under runs/)")
    overwrite: bool = operational(False, "replace the run in --output-dir")
    export: tuple[Literal[ExportFormat, "none"], ...] = operational(("onnx",), "what to export")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.export or ("none" in self.export and len(set(self.export)) > 1):
            raise InputError(f"--export takes formats, or none alone, not {' '.join(self.export)!r}.")

    @property
    def resumes(self) -> bool:
        return False

    @property
    def writes_events(self) -> bool:
        """Whether the run writes files for TensorBoard."""
        return False

    @property
    def writes_suspects(self) -> bool:
        """Whether the run lists the likeliest wrong labels."""
        return False

    def costs(self) -> dict[str, float]:
        """Return the cost of missing each class that has one."""
        return {}

    def sources(self) -> dict[str, object]:
        """Return the data that was given, by the name of its setting."""
        return {}

    def run_with_rules(self) -> str | None:
        """Return the earlier run whose rules, if it has any, this one keeps."""
        return None

    def formats(self) -> list[str]:
        return [name for name in self.export if name != "none"]

    def to_json(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}


@dataclass(frozen=True, kw_only=True)
class RunConfig(FolderConfig):
    """The settings of every training run."""

    optimizer: OptimizerName = setting("adamw", "the update rule; none only runs forward passes")
    lr: float | None = setting(None, "learning rate (the encoder's, where there is one)", at_least=0)
    epochs: int | None = setting(None, "passes over the training data", at_least=1)
    max_steps: int | None = optional("train for this many steps, whatever --epochs says", at_least=1)
    batch_size: int = setting(32, "examples in a batch, over all devices together", at_least=1)
    gradient_accumulation_steps: int = setting(1, "batches that make one step", at_least=1)
    max_grad_norm: float = setting(1.0, "clip the gradients to this norm; 0 for no clipping", at_least=0)
    schedule: ScheduleName = setting("linear", "how the rate falls after the warm-up")
    warmup_proportion: float = setting(0.1, "fraction of the steps in which the rate rises", at_least=0, below=1)
    weight_decay: float = setting(0.01, "weight decay, for all but biases and normalisation weights", at_least=0)
    adam_epsilon: float = setting(1e-8, "added to Adam's denominator", above=0)
    seed: int = setting(0, "decides splits, new weights, order and dropout", at_least=0)

    backend: Literal["auto", "torch", "mindspore"] = operational("auto", "the framework")
    device: Literal["auto", "cpu", "cuda", "ascend", "mps"] = operational(
        "auto", "auto takes a CUDA GPU or an Ascend NPU where there is one; mps is an Apple GPU"
    )
    gpu_ids: str | None = operational(None, "-1 for the CPU, 0 for one GPU, 0,1 for DataParallel")

    resume: bool = operational(False, "continue the run in --output-dir, or start it if there is none")
    dry_run: bool = operational(False, "say how the data was understood and how long a run would take, and stop")
    save_steps: int = operational(500, "steps between checkpoints", at_least=1)
    keep_checkpoints: int = operational(2, "how many of the newest checkpoints stay", at_least=1)
    log_steps: int = operational(50, "steps between lines of loss", at_least=1)
    log_to: tuple[Literal["tensorboard"], ...] = operational((), "where else the losses and scores go")
    data_url: str | None = operational(None, "the folder, or obs:// address, that holds the data")
    train_url: str | None = operational(None, "ModelArts' name for --output-dir, or an obs:// address for the run")

    def __post_init__(self) -> None:
        if isinstance(self.gpu_ids, list | tuple):  # as YAML writes it
            object.__setattr__(self, "gpu_ids", ",".join(map(str, self.gpu_ids)))
        super().__post_init__()
        if self.resume and self.overwrite:
            raise InputError("--resume keeps a run and --overwrite replaces it. Give one of them.")
        if self.resume and not (self.output_dir or self.train_url):
            raise InputError("--resume needs --output-dir, the folder of the run to continue.")
        places = [place for place in (self.output_dir, self.train_url) if place]
        # A local folder and an address go together: the run is made in the one and kept in the other.
        if len(set(map(is_remote, places))) < len(set(map(absolute, places))):
            raise InputError(f"--output-dir {self.output_dir} and --train_url {self.train_url} differ. Give one.")
        for name in ("data_url", "train_url", "output_dir"):
            if is_remote(place := getattr(self, name) or ""):
                Address.parse(place, flag(name))
            elif "://" in place:
                raise InputError(f"{flag(name)} must be a local folder, or an obs:// or s3:// address, not {place}.")

    @property
    def resumes(self) -> bool:
        return self.resume

    @property
    def writes_events(self) -> bool:
        return "tensorboard" in self.log_to

    @property
    def lacks_data(self) -> bool:
        """Whether a bundled sample has to stand in for the user's data."""
        return False

    def file_in_data_url(self) -> str | None:
        """Return the name of the file that the recipe reads from --data_url, if no setting names it."""
        return None

    def last_file(self) -> str:
        """Return the name of the file whose presence shows that the run has finished."""
        return "metrics.json"

    def libraries(self) -> set[str]:
        """Return what this run needs of the large libraries that only some runs import. A job installs no others."""
        return set()

    def data_file(self, name: str) -> str:
        """Return the path or address of a file. A relative one lies in --data_url."""
        path = Path(name).expanduser()
        if self.data_url and is_remote(self.data_url) and not path.is_absolute():
            return str(Address.parse(self.data_url) / path.as_posix())
        return absolute(Path(self.data_url or ".") / path)

    def absolute_paths(self) -> dict[str, Any]:
        """Return the settings that name inputs, with absolute paths."""
        return {"data_url": absolute(self.data_url) if self.data_url else None}

    def training_settings(self) -> TrainingSettings:
        rate = self.lr or 0.0
        return TrainingSettings(
            optimizer=OptimizerSettings(self.optimizer, epsilon=self.adam_epsilon, max_grad_norm=self.max_grad_norm),
            rates=Rates(encoder=rate, crf=rate, other=rate),
            weight_decay=self.weight_decay,
            schedule=self.schedule,
            warmup_proportion=self.warmup_proportion,
            epochs=1 if self.epochs is None else self.epochs,
            max_steps=self.max_steps,
            batch_size=self.batch_size,
            gradient_accumulation_steps=self.gradient_accumulation_steps,
            seed=self.seed,
            save_steps=self.save_steps,
        )

    def device_settings(self) -> DeviceSettings:
        return DeviceSettings(self.backend, self.device, self.gpu_ids)

    def compute_options(self) -> ComputeOptions:
        return ComputeOptions()


@dataclass(frozen=True, kw_only=True)
class TuningConfig(RunConfig):
    """The settings of a run that may have a dev set."""

    ema: float = setting(
        0.0, "score and export a moving average of the weights, with this decay", at_least=0, below=1, alone=0.99
    )
    patience: int | None = optional("stop after this many epochs without a better dev score", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_learns(ema=bool(self.ema))

    def training_settings(self) -> TrainingSettings:
        settings = super().training_settings()
        return replace(settings, optimizer=replace(settings.optimizer, average_decay=self.ema), patience=self.patience)

    def _check_learns(self, **is_used: bool) -> None:
        for name in is_used:
            if is_used[name] and self.optimizer == "none":
                raise InputError(f"{flag(name)} does nothing under --optimizer none, which learns nothing. Drop one.")


def cost_words(costs: Mapping[Any, Any]) -> tuple[str, ...]:
    """Return the costs as --cost takes them."""
    return tuple(f"{name}={cost}".removesuffix(".0") for name, cost in costs.items())


def with_output_dir(config: C, recipe: str) -> C:
    """Return the settings with absolute paths, a local `output_dir`, and an address or None as `train_url`."""
    places = [absolute(place) for place in (config.output_dir, config.train_url, fresh_folder(recipe)) if place]
    output_dir = next(place for place in places if not is_remote(place))
    return replace(
        config, output_dir=output_dir, train_url=next(filter(is_remote, places), None), **config.absolute_paths()
    )


def in_subfolder(config: C, name: str) -> C:
    train_url = config.train_url and str(Address.parse(config.train_url) / name)
    return replace(config, output_dir=str(Path(config.output_dir or "", name)), train_url=train_url)


def fresh_folder(name: str) -> str:
    return f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def parse_gpu_ids(gpu_ids: str) -> tuple[int, ...]:
    """Return the numbers of the GPUs. For -1 there are none."""
    spelt = gpu_ids.replace(" ", "")
    if not re.fullmatch(r"-1|[0-9]+(,[0-9]+)*", spelt):
        raise InputError(f"--gpu-ids must be -1 for the CPU, or GPUs such as 0 or 0,1, not {gpu_ids!r}.")
    ids = () if spelt == "-1" else tuple(map(int, spelt.split(",")))
    if len(set(ids)) < len(ids):
        raise InputError(f"--gpu-ids {gpu_ids} names a GPU twice.")
    return ids
