"""Train a MindSpore network of your own on scikit-learn's digits, with a callback that stops it once it is good.

python examples/mindspore_digits.py --output-dir runs/digits --resume
"""

from typing import Any

import mindspore
from mindspore import nn
from sklearn.datasets import load_digits

import recipes
import trainers


class StopWhenGood(trainers.Callback):
    def on_evaluation(self, loop: Any, record: dict[str, Any]) -> None:
        if record["dev"]["accuracy"] >= 0.9:
            loop.stop()


def run(config: trainers.Config) -> None:
    pixels, digits = load_digits(return_X_y=True)
    examples = list(zip(pixels / 16, digits, strict=True))
    mindspore.set_seed(config.seed)
    network = nn.SequentialCell(nn.Dense(64, 64), nn.ReLU(), nn.Dense(64, 10))
    trainers.Trainer(network, config, callbacks=[StopWhenGood()]).fit(train=examples[:1500], dev=examples[1500:])


if __name__ == "__main__":
    recipes.command_line(trainers.Config, run)
