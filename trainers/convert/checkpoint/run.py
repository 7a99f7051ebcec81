"""A run's folder around weights that were trained elsewhere."""

from pathlib import Path

import numpy as np

from trainers.config.run import fresh_folder
from trainers.convert.checkpoint.dense import from_mindspore
from trainers.convert.checkpoint.encoders import from_state_dict, from_transformers
from trainers.convert.checkpoint.settings import CheckpointConfig
from trainers.export.formats import check_formats, check_run_names
from trainers.models.weights import misfits
from trainers.runs.folder import RunFolder
from trainers.runs.saved_model import SavedModel
from trainers.utils.addresses import absolute
from trainers.utils.errors import InputError
from trainers.workflows.export import check_without_examples, export_run


def convert_checkpoint(source: str, config: CheckpointConfig) -> Path:
    """Make a run of the weights, and return its folder. Nothing is written unless every weight has its place."""
    if "://" in (config.output_dir or ""):
        raise InputError(f"--output-dir must be a local folder, not {config.output_dir}.")
    folder = RunFolder(absolute(config.output_dir or fresh_folder("converted"))).at_home()
    folder.check_free(config)
    folder.check_outside(source)
    model = _read(source, config)
    if faults := misfits(model.weights, model.architecture.shapes()):
        raise InputError(f"{source} does not fit {config.model or 'its own description'}. Weights {faults}.")
    if broken := [name for name, value in model.weights.items() if not np.isfinite(value).all()]:
        raise InputError(f"{source} has weights that are not finite, in {', '.join(broken)}.")
    check_run_names(folder, config, model.task.featurizer.file_names)
    check_formats(config.formats(), model)
    check_without_examples(model, config.formats())
    folder = folder.for_run(config)
    with folder.keeping_earlier_run():
        with folder.writing(config), folder.claim("convert checkpoint", config, {}):
            model.save(folder.best)
        if config.formats():
            export_run(folder.path, config.formats(), config, None, {})
    with folder.writing(config), folder.lock():
        return folder.put_in_place().path


def _read(source: str, config: CheckpointConfig) -> SavedModel:
    path = Path(source).expanduser()
    if (path / "model.pt").is_file() and (config.model or not (path / "config.json").exists()):
        path /= "model.pt"  # as save_model writes it
    if path.is_file():
        with path.open("rb") as file:  # torch's files are often named .ckpt too
            by_torch = path.suffix != ".ckpt" or file.read(2) in (b"PK", b"\x80\x02")
        return from_state_dict(path, config) if by_torch else from_mindspore(path, config)
    if path.suffix in (".ckpt", ".pt", ".pth", ".bin") and not path.exists():
        raise InputError(f"There is no file {source}. Check the path.")
    return from_transformers(str(path) if path.is_dir() else source, config)
