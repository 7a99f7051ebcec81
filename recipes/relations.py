"""Entities and relations: one pretrained encoder, with a head for the entities and one for pairs of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recipes.commands.running import recipe_main
from trainers.config.reading import RelationOptions
from trainers.data.examples import NerExample
from trainers.data.splits import Splits
from trainers.models.architecture import Architecture
from trainers.models.heads.relations import RelationHead
from trainers.tasks.platt import Platt
from trainers.tasks.registry import READERS
from trainers.tasks.targets.relations import Relations
from trainers.tasks.task import Task
from trainers.workflows.entities import KeptTypes, unit_featurizer
from trainers.workflows.entity_heads import EntityConfig, target_and_head, validate_head, with_head_for_overlaps
from trainers.workflows.experiments import Plan, plan_experiment
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.start import load_encoder

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "relations.jsonl"


@dataclass(frozen=True, kw_only=True)
class Config(RelationOptions, EntityConfig):
    """Fine-tune one encoder to find entities and the relations between them, and export it to ONNX."""


def read(config: Config) -> Splits[NerExample]:
    return read_splits(config, READERS["relations"], SAMPLE)


def build(config: Config, splits: Splits[NerExample]) -> Plan[Config]:
    train, kept = splits.train.examples, KeptTypes()
    config, pretrained, start = load_encoder(with_head_for_overlaps(config, train), splits.train, "entities")
    config = validate_head(config.with_defaults(head="crf", segmentation=kept.default_segmentation(train)))
    config, featurizer, encoder = unit_featurizer(config, splits.train, pretrained, start)
    assert config.segmentation
    featurizer = kept.for_documents(featurizer, train, config.segmentation, context=0)

    entities, head = target_and_head(config, train, featurizer, kept, start.previous_settings().get("middle_size", 0))
    entities = replace(entities, calibration=Platt(), metric_prefix="entity_")
    relations = Relations.from_examples(train, entities.labels)
    task = Task("relations", featurizer, [entities, relations])
    heads = [head, RelationHead(len(relations.labels), dropout=config.head_dropout)]
    return plan_experiment(config, splits, task, Architecture(encoder, heads), start)


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("relations", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("relations", Config, run, arguments)


if __name__ == "__main__":
    main()
