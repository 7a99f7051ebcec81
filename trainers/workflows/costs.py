"""Which costs a run has. Training never sees them: `rescoring` applies them to the finished model."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from trainers.config.data import DataConfig
from trainers.config.run import CostConfig, cost_words
from trainers.export.exporter import check_can_hold
from trainers.export.formats import exporters_of
from trainers.runs.folder import RunFolder, best_of
from trainers.runs.manifest import MANIFEST, DamagedError, read_json
from trainers.tasks.costs import costs_of, with_costs
from trainers.tasks.task import Task
from trainers.utils.console import say
from trainers.workflows.settings import run_folder, saved_settings

D = TypeVar("D", bound=DataConfig)


def resolve_costs(config: D, task: Task) -> D:
    """Keep the costs of the run to resume or of `--init-from`, and refuse those that cannot be applied."""
    costs = config.costs()
    if config.cost is None and saved_settings(config):
        costs = deployed_costs(run_folder(config))
    elif config.cost is None and config.init_from:
        earlier = deployed_costs(RunFolder(best_of(Path(config.init_from).expanduser()).parent))
        if costs := {label: cost for label, cost in earlier.items() if label in task.labels}:
            say(f"The costs of --init-from stay: {' '.join(cost_words(costs))}. --cost none removes them.")
    if not costs:
        return config
    task = with_costs(task, costs)
    check_can_hold(exporters_of(config.formats()), costs, None)
    return replace(config, cost=cost_words(costs_of(task)))


def deployed_costs(folder: RunFolder) -> dict[str, float]:
    """Return the export's costs, which may have been set after training, or else the run's."""
    with suppress(DamagedError):
        return dict(read_json(folder.export / MANIFEST).get("preprocessing", {}).get("costs", {}))
    return CostConfig(cost=folder.saved_config().get("cost")).costs()
