"""Which rules a run has, and how they mark unlabelled texts for a model to learn from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from trainers.config.data import EncoderConfig
from trainers.config.reading import skipped_for_new_files
from trainers.config.run import NO_RULES, RULES_HELP, FolderConfig
from trainers.config.settings import operational
from trainers.data.examples import Columns, Dataset, NerExample
from trainers.data.loading import load_splits, with_unlabelled
from trainers.data.report import listed
from trainers.data.splits import Splits
from trainers.engine import log
from trainers.engine.supervision import RuleLabels, Supervision
from trainers.runs.folder import RunFolder, best_of
from trainers.runs.manifest import MANIFEST, DamagedError, file_checksum, read_json
from trainers.tasks.registry import Reader
from trainers.tasks.rules.reading import read_rules
from trainers.tasks.rules.rules import RULES_FILE, Rules
from trainers.tasks.task import Task
from trainers.utils.addresses import paths_of
from trainers.utils.console import say
from trainers.utils.errors import InputError

C = TypeVar("C", bound="RulesConfig")

# The chance that rules miss an entity, for learning from positive and unlabelled data (Elkan and Noto, 2008). At 0 a
# model learns only their list, and at 1 nothing keeps it from marking everything. It was chosen on a dev set.
_MISSED = 0.9
_STEPS_WITHOUT_TRAIN, _MOST_EPOCHS = 100, 30


@dataclass(frozen=True, kw_only=True)
class RulesConfig(EncoderConfig):
    """What a recipe takes whose export can hold rules."""

    rules: object | None = operational(None, RULES_HELP)

    @property
    def rules_teach(self) -> bool:
        """Whether the model learns from what the rules find in --unlabelled."""
        return False

    @property
    def lacks_data(self) -> bool:
        return self.train is None and not self.rules_teach

    def sources(self) -> dict[str, object]:
        return super().sources() | ({} if self.rules is None or _is_none(self.rules) else {"rules": self.rules})

    def run_with_rules(self) -> str | None:
        return self.init_from if self.rules is None else None


def _is_none(source: object) -> bool:
    return isinstance(source, str) and source == NO_RULES


def given_rules(source: object, encoding: str | None) -> Rules | None:
    """Read the value of --rules, and say what it holds."""
    if source is None or _is_none(source):
        return None
    rules, summary = read_rules(source, encoding)
    say(summary)
    return rules


def rules_of_new_run(config: FolderConfig) -> Rules | None:
    """Return the rules of --rules, or else those of `--init-from`, whose place the new model is to take."""
    if earlier := config.run_with_rules():
        if rules := earlier_rules(earlier):
            say(f"The rules of --init-from stay, for {listed(rules.labels)}. --rules none removes them.")
        return rules
    return given_rules(config.sources().get("rules"), config.to_json().get("encoding"))


def earlier_rules(run: str) -> Rules | None:
    """Return the rules of the run that `--init-from` names. A job on ModelArts gets them beside the weights."""
    best = best_of(Path(run).expanduser())
    return Rules.load(best) if (best / RULES_FILE).exists() else deployed_rules(RunFolder(best.parent))


def deployed_rules(folder: RunFolder) -> Rules | None:
    """Return the export's rules, which may have been set after training, or else the run's."""
    try:
        checksum = read_json(folder.export / MANIFEST).get("files", {}).get(RULES_FILE)
    except DamagedError:
        return Rules.load(folder.path) if folder.rules.exists() else None
    if checksum is None:
        return None
    if not (path := folder.export / RULES_FILE).is_file() or file_checksum(path) != checksum:
        raise DamagedError(f"{path} is missing or damaged. Give `export` the --rules again, or --rules none.")
    return Rules.load(folder.export)


def read_marked_pool(config: RulesConfig, reader: Reader, text_column: str | None) -> Splits[NerExample]:
    """Read the files of a run without --train. The unlabelled texts take its place, with what the rules find."""
    rules, _ = read_rules(config.rules, config.encoding)
    name = ", ".join(paths_of(config.unlabelled)) or "the unlabelled data"
    stand_in = Dataset(name, "marked by the rules", [], Columns(text=text_column, labels=sorted(rules.labels)))
    options = reader.options(encoding=config.encoding, skipped_rules=skipped_for_new_files(config.skipped_rules))
    splits = with_unlabelled(load_splits(config, reader.read, stand_in), config.unlabelled, reader.stream, options)
    marked = _marked(rules, splits.unlabelled, rules.labels, _MISSED)
    return replace(splits, by_name={**splits.by_name, "train": replace(stand_in, examples=marked)}, unlabelled=())


def with_epochs_for_rules(config: C, splits: Splits[NerExample]) -> C:
    """Train briefly where rules gave all the labels. In time a model learns their list, and finds nothing else."""
    if splits.has_labels or config.max_steps:
        return config
    steps = config.training_settings().steps_per_epoch(len(splits.train.examples))
    return config.with_defaults(epochs=min(math.ceil(_STEPS_WITHOUT_TRAIN / steps), _MOST_EPOCHS))


def rule_supervision(config: RulesConfig, splits: Splits[NerExample], task: Task) -> list[Supervision]:
    """Return what the rules teach beside --train. The model gets no type that train lacks."""
    if not (config.rules_teach and splits.unlabelled):
        return []
    rules = read_rules(config.rules, config.encoding)[0].for_model(task.labels)
    return [RuleLabels([each for each in _marked(rules, splits.unlabelled, task.labels, missed=1) if each.spans])]


def _marked(rules: Rules, texts: Sequence[NerExample], types: Sequence[str], missed: float) -> list[NerExample]:
    """Return the texts with their matches of these `types`. Of a type that has no rule, they say nothing."""
    known = sorted(set(types) & set(rules.labels))
    matches = [tuple(span for span in rules.find(each.text) if span.label in known) for each in texts]
    if not any(matches):
        raise InputError(
            f"The rules find no {listed(types, 5)} in --unlabelled, so there is nothing to learn from it. "
            "Names must be spelt as in the texts, capitals too."
        )
    log.info(f"The rules find {sum(map(len, matches)):,} entities in the {len(texts):,} unlabelled texts.")
    if unlearnt := sorted(set(rules.labels) - {span.label for spans in matches for span in spans}):
        log.info(f"The model does not learn {listed(unlearnt, 5)} from them. The export's rules still find that.")
    return [replace(each, spans=own, types=known, missed=missed) for each, own in zip(texts, matches, strict=True)]
