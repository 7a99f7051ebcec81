"""Answer over HTTP from a run's export, with a demo page."""

from collections.abc import Sequence
from pathlib import Path

from recipes.commands.flags import Parser, take
from trainers.export.server.requirements import require_server
from trainers.inference.serving.options import ServerOptions


def main(arguments: Sequence[str]) -> None:
    parser = Parser("serve RUN", __doc__)
    parser.add_run("a run's folder, or its export/ alone")
    parser.add_settings(ServerOptions)
    parser.add_files("samples", help="inputs for the demo page to offer")
    flags = parser.parse(arguments)
    options = take(ServerOptions, flags)
    require_server("serve")

    from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import
    from trainers.inference.samples import read_samples
    from trainers.inference.serving.server import serve

    model = ExportedModel.open(Path(flags["run"]).expanduser(), options.variant)
    serve(model, options, read_samples(flags["samples"], model.task, {}) if "samples" in flags else [])
