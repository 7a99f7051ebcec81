"""A MindSpore network of Dense layers."""

from pathlib import Path

from trainers.convert.checkpoint.settings import CheckpointConfig
from trainers.convert.checkpoint.weights import RemainingWeights
from trainers.data import names
from trainers.data.examples import Columns
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.heads.pooled import SoftmaxHead
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.utils.libraries import require

# What ModelCheckpoint saves of the optimizer and of training, beside the network.
_TRAINING_STATE = (
    r"(accum|stat|moments?[12]?|vhat|adam_[mv]|exp_avg(_sq)?)\..+"
    r"|global_step|learning_rate.*|momentum|beta[12]_power|(epoch|step)_num|loss_scale|scale_sense"
)


def from_mindspore(source: Path, config: CheckpointConfig) -> SavedModel:
    config.refuse("a MindSpore .ckpt file", "model", "pool", "pairs", "units", "max_length", "lower_case")
    require("A .ckpt file", "mindspore")
    from trainers.backends.mindspore.backend import read_ckpt

    rest = RemainingWeights(str(source), read_ckpt(source), config.ignore or ())
    rest.drop(_TRAINING_STATE)
    if not (widths := rest.chain_widths()):
        raise rest.error("is not a chain of Dense layers, each of which reads the one before")
    inputs, *hidden, classes = widths
    weights = rest.take_chain([*(f"hidden.{index}" for index in range(len(hidden))), "head"])
    rest.check_empty()
    if hidden:
        config.confirm_relu(source)
    featurizer = TableFeaturizer(_columns(config, inputs), medians={}, categories={})
    task = Task("tabular", featurizer, [Classes(config.output_names(classes))])
    return SavedModel(task, Architecture(MLP([0.0] * inputs, [1.0] * inputs, hidden), [SoftmaxHead(classes)]), weights)


def _columns(config: CheckpointConfig, count: int) -> Columns:
    """Without names, they are those of a file that has no header and its label last."""
    *features, label = (*config.columns, "label") if config.columns else map(names.by_position, range(count + 1))
    if len({*features, label}) != len(features) + 1 or len(features) != count:
        raise InputError(f"--columns must give {count} different names for the model's inputs, none of them {label}.")
    return Columns([*features, label], label, numeric=features)
