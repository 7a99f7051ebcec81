"""Entities and relations: one pretrained encoder, with a head for the entities and one for pairs of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from recipes.commands.running import recipe_main
from trainers.config.reading import RelationOptions
from trainers.config.settings import setting
from trainers.config.training import SwapRates
from trainers.data.examples import NerExample
from trainers.data.splits import Splits
from trainers.models.architecture import Architecture
from trainers.models.heads.relations import RelationHead
from trainers.tasks.platt import Platt
from trainers.tasks.registry import READERS
from trainers.tasks.targets.relations import Relations
from trainers.tasks.task import Task
from trainers.workflows.entity_heads import EntityConfig
from trainers.workflows.entity_plan import entity_parts, is_few_shot, plan_entities
from trainers.workflows.plan import Plan
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "relations.jsonl"


@dataclass(frozen=True, kw_only=True)
class Config(RelationOptions, EntityConfig):
    """Fine-tune one encoder to find entities and the relations between them, and export it to ONNX."""

    other_lr: float = setting(3e-3, "learning rate of the new layers", at_least=0)

    def swap_rates(self) -> SwapRates:
        return SwapRates(mention=0.25, word=0, dropped=0, attached=0.1)


def read(config: Config) -> Splits[NerExample]:
    return read_splits(config, READERS["relations"], SAMPLE, partial(is_few_shot, config))


def build(config: Config, splits: Splits[NerExample]) -> Plan[Config]:
    config, parts = entity_parts(config, splits)
    entities = replace(parts.target, calibration=Platt(), metric_prefix="entity_")
    relations = Relations.from_examples(splits.train.examples, entities.labels)
    task = Task("relations", replace(parts.featurizer, marks_stops=True), [entities, relations])
    heads = [parts.head, RelationHead(len(relations.labels), dropout=config.head_dropout)]
    return plan_entities(config, splits, task, Architecture(parts.encoder, heads), parts.start)


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("relations", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("relations", Config, run, arguments)


if __name__ == "__main__":
    main()
