"""Named entities: a pretrained encoder, a linear layer and a CRF."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from optim.groups import Rates
from recipes.commands.running import run_recipe
from trainers.config import EncoderConfig
from trainers.data import ner
from trainers.data.options import NerOptions
from trainers.data.splits import count_labels, load_splits
from trainers.experiment import Experiment, Result
from trainers.models.architectures import Tagger
from trainers.pipeline import train
from trainers.settings import setting
from trainers.starting import start_from_encoder
from trainers.tasks.ner import NerTask
from trainers.tasks.units import UnitRule, choose_rule

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "ner.conll"


@dataclass(frozen=True, kw_only=True)
class Config(NerOptions, EncoderConfig):
    """Fine-tune an encoder to find named entities, and export it to ONNX with its decoder."""

    head: Literal["crf", "softmax"] | None = setting(None, "what turns each unit's scores into tags (default: crf)")
    crf_lr: float = setting(1e-2, "learning rate of the CRF's transitions", at_least=0)
    units: UnitRule | None = setting(None, "what gets a tag (default: characters for Chinese, otherwise words)")

    def rates(self) -> Rates:
        return dataclasses.replace(super().rates(), crf=self.crf_lr)


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    config = Config.of(config).located("ner")
    splits = load_splits(config, ner.read, SAMPLE)
    config, pretrained, start = start_from_encoder(config)
    config = config.with_defaults(head="crf", units=choose_rule(example.text for example in splits.train.examples))
    assert config.max_length and config.units

    labels = sorted(count_labels(splits.train))
    task = NerTask(labels, splits.train.columns, pretrained.tokenizer, config.max_length, config.units)
    model = Tagger(pretrained.encoder, len(labels), config.head == "crf", config.head_dropout)
    return train(Experiment("ner", config, splits, task, model, start))


def main(arguments: Sequence[str] | None = None) -> None:
    run_recipe("ner", Config, run, arguments)


if __name__ == "__main__":
    main()
