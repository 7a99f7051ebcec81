"""Named entities: a pretrained encoder, a linear layer, and a CRF or a head that scores spans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from recipes.commands.running import recipe_main
from trainers.config.reading import NerOptions
from trainers.config.settings import setting
from trainers.data.entities.neighbours import without_neighbours
from trainers.data.examples import NerExample
from trainers.data.splits import Splits
from trainers.engine.distillation import Teacher
from trainers.models.architecture import Architecture
from trainers.tasks.registry import READERS
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.workflows.entity_heads import EntityConfig, flag_for_unit_loss
from trainers.workflows.entity_plan import entity_parts, is_few_shot, plan_entities
from trainers.workflows.plan import Plan
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.rules import read_marked_pool, rule_supervision, with_epochs_for_rules
from trainers.workflows.run import Result

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "ner.conll"


@dataclass(frozen=True, kw_only=True)
class Config(NerOptions, EntityConfig):
    """Fine-tune an encoder to find named entities, and export it to ONNX with its decoder."""

    context: int = setting(0, "tokens of the neighbouring sentences that are read on each side", at_least=0)

    @property
    def rules_teach(self) -> bool:
        return "rules" in self.sources() and self.unlabelled is not None and not self.teacher


def read(config: Config) -> Splits[NerExample]:
    reader = READERS["ner"]
    if not config.context:  # or the run would keep them with its examples
        reader = reader._replace(read=lambda *given, **named: without_neighbours(READERS["ner"].read(*given, **named)))
    if config.rules_teach and config.train is None:
        return read_marked_pool(config, reader, config.text_column)
    return read_splits(config, reader, SAMPLE, partial(is_few_shot, config))


def build(config: Config, splits: Splits[NerExample]) -> Plan[Config]:
    config, parts = entity_parts(config, splits, config.partial, config.context)
    task, architecture = Task("ner", parts.featurizer, [parts.target]), Architecture(parts.encoder, [parts.head])
    check_units_have_labels(config, task)
    supervision = [
        *parts.kept.supervision(config, splits.train.examples, architecture),
        *rule_supervision(config, splits, task),
    ]
    return plan_entities(with_epochs_for_rules(config, splits), splits, task, architecture, parts.start, supervision)


def check_units_have_labels(config: Config, task: Task) -> None:
    """Refuse label smoothing and class weights where some units may be part of an entity that nobody marks."""
    if (name := flag_for_unit_loss(config)) is None:
        return
    if config.partial:
        raise InputError(f"{name} needs a label for each unit, and under --partial some have none. Drop one.")
    if config.rules_teach:
        raise InputError(f"{name} needs a label for each unit, and in --unlabelled the rules give few. Drop one.")
    if config.teacher and config.unlabelled is not None and Teacher.open(config.teacher).unknown_labels(task):
        raise InputError(
            f"{name} needs a label for each unit, and in --unlabelled nobody marks the types that the teacher lacks. "
            "Drop one."
        )


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("ner", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("ner", Config, run, arguments)


if __name__ == "__main__":
    main()
