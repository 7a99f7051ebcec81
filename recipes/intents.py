"""Intents and slots: one pretrained encoder, with a head for the class of a text and one for its tags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recipes.commands.running import recipe_main
from trainers.config.reading import IntentOptions
from trainers.data.examples import NerExample
from trainers.data.splits import Splits
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.tagging import TaggingHead
from trainers.tasks.registry import READERS
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.entities import types_in
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task
from trainers.workflows.entities import TaggingConfig, unit_featurizer
from trainers.workflows.experiments import plan_experiment
from trainers.workflows.plan import Plan
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.start import load_encoder

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "intents.jsonl"


@dataclass(frozen=True, kw_only=True)
class Config(IntentOptions, TaggingConfig):
    """Fine-tune one encoder to find a request's intent and its slots, and export it to ONNX."""


def read(config: Config) -> Splits[NerExample]:
    return read_splits(config, READERS["intents"], SAMPLE)


def build(config: Config, splits: Splits[NerExample]) -> Plan[Config]:
    config, pretrained, start = load_encoder(config, splits.train, "entities")
    config, featurizer, encoder = unit_featurizer(config, splits.train, pretrained, start)
    intents, slots = Classes.from_examples(splits.train.examples), Tags(types_in(splits.train.examples))
    task = Task("intents", replace(featurizer, reads_empty_text=True), [intents, slots])
    earlier = start.previous_settings()  # an earlier head must read the vectors that it has learnt from
    pooling = {name: earlier[name] for name in ("pool", "pooler_activation", "modules") if name in earlier}
    heads = [
        SoftmaxHead(len(intents.labels), **{"pool": "mean", **pooling}, dropout=config.head_dropout),
        TaggingHead(len(slots.labels), crf=True, dropout=config.head_dropout, name="head_slots"),
    ]
    return plan_experiment(config, splits, task, Architecture(encoder, heads), start)


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("intents", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("intents", Config, run, arguments)


if __name__ == "__main__":
    main()
