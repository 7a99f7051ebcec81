"""A model of one's own, on either backend. It made the pinned runs own-torch and own-mindspore."""

import recipes
import trainers

ROWS = [([n / 4 - 2.1, n % 3 - 1], n // 9) for n in range(18)]


def run(config):
    if config.backend == "mindspore":
        from mindspore import nn

        model = nn.Dense(2, 2, weight_init="zeros", bias_init="zeros")
    else:
        import torch

        torch.manual_seed(config.seed)
        model = torch.nn.Linear(2, 2)
    result = trainers.Trainer(model, config, rates={"bias": 0.2}).fit(ROWS, dev=ROWS)
    assert result.metrics.train.steps == 12 and result.metrics.dev.accuracy > 0.7


if __name__ == "__main__":
    recipes.command_line(trainers.Config, run)
