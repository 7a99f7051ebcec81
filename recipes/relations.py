"""Entities and relations: one pretrained encoder, with a head for the entities and one for pairs of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from optim.groups import count_layers
from recipes.commands.running import recipe_main
from trainers.config.reading import RelationOptions
from trainers.config.settings import setting
from trainers.config.training import SwapRates
from trainers.data.examples import NerExample
from trainers.data.splits import Splits
from trainers.engine import log
from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Transformer
from trainers.models.heads.relations import RelationHead
from trainers.tasks.featurizers.featurizer import TrainingDefaults
from trainers.tasks.featurizers.tokens import HIGHEST_RATE
from trainers.tasks.platt import Platt
from trainers.tasks.registry import READERS
from trainers.tasks.targets.relations import Relations
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.workflows.defaults import choose_copies
from trainers.workflows.entity_heads import EntityConfig
from trainers.workflows.entity_plan import SMALL_DATA, entity_parts, for_small_batches, is_few_shot, plan_entities
from trainers.workflows.plan import Plan
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "relations.jsonl"
_SMALL = 4000  # texts
_FEWEST_STEPS = 1050  # relations are learnt only after the entities, however wide the encoder is


@dataclass(frozen=True, kw_only=True)
class Config(RelationOptions, EntityConfig):
    """Fine-tune one encoder to find entities and the relations between them, and export it to ONNX."""

    other_lr: float = setting(3e-3, "learning rate of the new layers", at_least=0)

    def swap_rates(self) -> SwapRates:
        return SwapRates(mention=0.25, word=0, dropped=0, attached=0.1)


def read(config: Config) -> Splits[NerExample]:
    return read_splits(config, READERS["relations"], SAMPLE, partial(is_few_shot, config))


def build(config: Config, splits: Splits[NerExample]) -> Plan[Config]:
    train, given = splits.train.examples, config
    is_small = len(train) <= _SMALL
    config, parts = entity_parts(config.with_defaults(**SMALL_DATA) if is_small else config, splits)
    defaults = parts.featurizer.training_defaults(parts.encoder)
    if is_small and config.few_shot == "no":
        config, defaults = for_small_data(config, defaults, len(train))
        if given.layer_decay is None:
            config, defaults = with_layer_decay(config, defaults, parts.encoder)
        if given.fgm is None and config.optimizer != "none":
            log.info("Chose --fgm 1, which finds more relations. With --fgm 0, a step takes half the time.")
            config = replace(config, fgm=1.0)

    # Only the copies show a tokenized file's full stops as a raw text has them.
    featurizer = replace(parts.featurizer, marks_stops=parts.featurizer.marks_stops or bool(config.augment))
    entities = replace(parts.target, calibration=Platt(), metric_prefix="entity_")
    relations = Relations.from_examples(train, entities.labels)
    check_can_learn(config, relations)
    task = Task("relations", featurizer, [entities, relations])
    heads = [parts.head, RelationHead(len(relations.labels), dropout=config.head_dropout)]
    return plan_entities(config, splits, task, Architecture(parts.encoder, heads), parts.start, defaults=defaults)


def for_small_data(config: Config, usual: TrainingDefaults, texts: int) -> tuple[Config, TrainingDefaults]:
    """Take more steps, on copies of the texts unless the user has said how long to train."""
    defaults = for_small_batches(usual, max(usual.steps, _FEWEST_STEPS))
    return config if config.epochs or config.max_steps else choose_copies(config, defaults, texts), defaults


def with_layer_decay(
    config: Config, defaults: TrainingDefaults, encoder: Transformer
) -> tuple[Config, TrainingDefaults]:
    """Take twice the rate, falling by layer. That was measured to do better for a plain run of a whole encoder."""
    is_plain = config.lr is None and config.layers is None and not config.freeze_layers and config.optimizer == "adamw"
    if not is_plain or count_layers(encoder.pretrained_shapes()) < 2:
        return config, defaults
    return replace(config, layer_decay=0.8), defaults._replace(lr=min(2 * defaults.lr, HIGHEST_RATE))


def check_can_learn(config: Config, relations: Relations) -> None:
    if not relations.labels:
        raise InputError("All the relations of --train are in the examples that are held out. Give a --dev.")
    if config.head == "global-pointer":  # at first it finds thousands of entities in a text, and so millions of pairs
        raise InputError("The global-pointer head does not work for relations. Give --head span.")


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("relations", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("relations", Config, run, arguments)


if __name__ == "__main__":
    main()
