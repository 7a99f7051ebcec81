"""Score a run's export on a labelled file."""

import sys
from collections.abc import Sequence
from typing import Any

import trainers
from recipes.commands.flags import export_parser
from trainers.report.cautions import no_better_than_guessing
from trainers.storage.files import json_lines
from trainers.tasks.scoring import headline
from trainers.utils.console import on_one_line, show, warn


def main(arguments: Sequence[str]) -> None:
    parser = export_parser("evaluate", __doc__)
    parser.add_files("data", required=True, help="the labelled files or folders")
    parser.add_files("out_of_scope", help="inputs that belong to no class, to see how many the export declines")
    parser.add_flag("json", action="store_true", help="print the scores as metrics.json has them")
    parser.add_flag("variant", metavar="fp32|fp16|int8", help="the model to use (default: fp32)")
    flags = parser.parse(arguments)
    variant = flags.pop("variant", "fp32")
    run, data, as_json = (flags.pop(name, None) for name in ("run", "data", "json"))
    scores = trainers.Predictor.load(run, variant).evaluate(data, **flags)
    if caution := no_better_than_guessing(scores):
        warn(caution)
    if as_json:
        sys.stdout.buffer.write(json_lines([scores]))
    else:
        show(f"{headline(scores)}\n\n{_table(scores.get('per_class') or scores['per_type'])}")
        for name, title in (("abstention", "abstaining"), ("out_of_scope", "out of scope")):
            if name in scores:
                show(f"{title}: {headline(scores[name])}")


def _table(by_label: dict[str, dict[str, Any]]) -> str:
    # The label stands last, so that wide characters do not shift the numbers.
    lines = [f"{'precision':>9}{'recall':>9}{'f1':>9}{'gold':>9}  label"]
    for label, scores in by_label.items():
        precision, recall, f1, gold = scores.values()
        lines.append(f"{precision:>9.4f}{recall:>9.4f}{f1:>9.4f}{gold:>9,}  {on_one_line(label)}")
    return "\n".join(lines)
