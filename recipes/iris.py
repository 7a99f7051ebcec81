"""Fisher's irises: one dense layer on the raw features, to compare optimizers."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Any, Literal

from optim.settings import OptimizerName, ScheduleName
from recipes.commands.running import recipe_main
from trainers.config.data import RecipeConfig
from trainers.config.reading import TableOptions
from trainers.config.run import in_subfolder
from trainers.config.settings import setting
from trainers.data import tabular
from trainers.data.dev_set import with_test
from trainers.data.examples import Columns, Dataset, Origin, TableExample
from trainers.data.splits import Splits, count_labels
from trainers.engine.model import Model
from trainers.engine.pipeline import Experiment
from trainers.export.formats import check_run_names
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.heads.pooled import SoftmaxHead
from trainers.report.charts import plot_losses
from trainers.runs.folder import refuse_in_the_way
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.prediction import predict
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Task
from trainers.utils import seeds
from trainers.utils.console import show
from trainers.utils.errors import InputError
from trainers.workflows.experiments import encode_splits, gradient_learner
from trainers.workflows.plan import Plan
from trainers.workflows.recipe import run_resolved
from trainers.workflows.run import Result
from trainers.workflows.settings import resolve, run_folder
from trainers.workflows.time_limit import GradientTimer

__all__ = ["Config", "run"]

DATA_FILE = "iris.data"
FEATURES = ("sepal_length", "sepal_width", "petal_length", "petal_width")
COLUMNS = Columns(names=(*FEATURES, "species"), label="species", numeric=FEATURES)
RATE_AND_EPOCHS = {"none": (0.0, 20), "sgd": (0.01, 200), "momentum": (0.01, 20), "adam": (0.1, 15), "adamw": (0.1, 15)}
COMPARED = ("none", "sgd", "momentum", "adam")
_SAMPLES_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Config(RecipeConfig):
    """Train one dense layer on the Iris data. Each optimizer has its own rate and number of epochs."""

    optimizer: Literal[OptimizerName, "all"] = setting(  # type: ignore[assignment]
        "adam", "the update rule; none only runs forward passes, and all compares four"
    )
    batch_size: int = 30
    save_steps: int = 5
    keep_checkpoints: int = 1
    log_steps: int = 20
    schedule: ScheduleName = "constant"
    warmup_proportion: float = 0.0
    weight_decay: float = 0.0
    max_grad_norm: float = 0.0

    def file_in_data_url(self) -> str | None:
        return DATA_FILE

    def last_file(self) -> str:
        return "loss.png" if self.optimizer == "all" else super().last_file()  # a comparison has no scores of its own

    def libraries(self) -> set[str]:
        return {"openpyxl", "pyarrow"} if self.data_url else {"scikit-learn"}  # which ships the data


def read(config: Config) -> Splits[TableExample]:
    return with_test(Splits({"train": _read(config)}), 0.2, config.seed, config.split_by_row)


def build(config: Config, splits: Splits[TableExample]) -> Plan[Config]:
    rate, epochs = RATE_AND_EPOCHS[config.optimizer]
    config = config.with_defaults(lr=rate, epochs=epochs)
    task = Task("tabular", TableFeaturizer.fit(splits.train), [Classes.from_examples(splits.train.examples)])
    architecture = Architecture(MLP(mean=[0.0] * 4, scale=[1.0] * 4), [SoftmaxHead(len(task.labels))])
    experiment = Experiment(splits, encode_splits(splits, task), task, gradient_learner(config, architecture))
    return Plan(config, experiment, len(splits.train.examples), GradientTimer)


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    config = resolve(Config.of(config), "iris")
    if config.optimizer == "all":
        return _compare(config)
    return run_resolved("iris", config, read, build, partial(_show_samples, config.seed))


def _show_samples(seed: int, experiment: Experiment, model: Model) -> None:
    test = experiment.samples["test"]
    examples, encoded = test.take(seeds.generator(seed, "samples").permutation(len(test.examples))[:_SAMPLES_SHOWN])
    show(f"{'truth':<20}{'predicted':<20}score")
    for example, answer in zip(examples, predict(model.task, encoded, model.outputs), strict=True):
        show(f"{example.label:<20}{answer['label']:<20}{answer['score']:.3f}")


def _read(config: Config) -> Dataset[TableExample]:
    if config.data_url:
        dataset = tabular.read(config.data_file(DATA_FILE), TableOptions(), COLUMNS)
        if len(counts := count_labels(dataset)) < 2 or min(counts.values()) < 2:
            raise InputError(f"{dataset.name} needs two species or more, with two rows or more each: {dict(counts)}.")
        return dataclasses.replace(dataset, columns=COLUMNS)
    # The file itself, since importing scikit-learn takes longer than training. Its first line ends with the species.
    file = metadata.distribution("scikit-learn").locate_file("sklearn/datasets/data/iris.csv")
    (_, _, *species), *rows = (line.split(",") for line in file.read_text().split())
    examples = [
        TableExample(dict(zip(FEATURES, cells, strict=True)), species[int(target)], Origin(line))
        for line, (*cells, target) in enumerate(rows, 1)
    ]
    return Dataset("Iris", "scikit-learn's copy", examples, COLUMNS)


def _compare(config: Config) -> Result:
    parent = run_folder(config)
    if parent.holds_run():
        raise InputError(f"{parent} already holds a single run. Give another folder.")
    folders = {name: run_folder(in_subfolder(config, name)) for name in COMPARED}
    for folder in folders.values():
        folder.check_free(config)
        check_run_names(folder, config)
    if not all(folder.holds_run() for folder in folders.values()):  # or the plot is an earlier comparison's
        refuse_in_the_way([f"{parent}/{parent.plot.name}"] if parent.holds(parent.plot) else [])
    results = {name: run(in_subfolder(config, name).to_json() | {"optimizer": name}) for name in COMPARED}
    if not results["adam"].metrics:  # a dry run, or not the worker that writes
        return Result.of(config, {})

    plot_losses(parent.plot, {name: folder.at_home().read_history() for name, folder in folders.items()})
    parent.publish_file(parent.plot)
    show(f"\n{'optimizer':<10}{'rate':>6}{'epochs':>8}{'last loss':>11}{'test accuracy':>15}")
    for name, result in results.items():
        done, accuracy = result.metrics.train, result.metrics.test.accuracy
        show(f"{name:<10}{result.config.lr:>6g}{done.epochs:>8}{done.loss:>11.4f}{accuracy:>15.4f}")
    show(f"curves: {parent.plot}")
    return Result.of(config, {name: result.metrics for name, result in results.items()})


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("iris", Config, run, arguments)


if __name__ == "__main__":
    main()
