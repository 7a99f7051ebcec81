"""`python -m recipes convert KIND ...` converts a model that was made elsewhere."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recipes.commands.flags import Parser, first_word
from trainers.config.settings import Settings, setting
from trainers.utils.console import show
from trainers.utils.errors import InputError

_KINDS = {
    "fp16": "an ONNX transformer to half precision",
    "paddlejs": "a Paddle or ONNX model for the Paddle.js runtime in a browser",
    "checkpoint": "weights that were trained elsewhere, to a run",
}
_SWITCHES = {
    "useGPUOpt": "fuse each activation into the operator before it",
    "logModelInfo": "print every operator and variable",
}
_SWITCH_VALUES = {"0": False, "1": True, "True": True, "False": False}


def convert_command(arguments: Sequence[str]) -> None:
    kind, flags = first_word("recipes convert", arguments, kinds=_KINDS)
    commands = {"fp16": fp16_command, "paddlejs": paddlejs_command, "checkpoint": checkpoint_command}
    commands[kind](flags)


@dataclass(frozen=True, kw_only=True)
class Fp16Settings(Settings):
    hidden_size: int | None = setting(None, "the hidden size (default: read from the graph)", at_least=1)
    num_heads: int | None = setting(None, "the number of attention heads (default: read from the graph)", at_least=1)
    inputs: str | None = setting(None, "an .npz file of real inputs by name, in place of generated ones")


def fp16_command(arguments: Sequence[str]) -> None:
    """Convert a transformer that was exported elsewhere to fp16, and check it against the original."""
    parser = Parser("convert fp16 IN.onnx [OUT.onnx]", fp16_command.__doc__)
    parser.add_argument("source", metavar="IN.onnx", type=Path, help="the model, which is never changed")
    parser.add_argument("target", metavar="OUT.onnx", nargs="?", default=None, help="(default: IN_fp16.onnx)")
    parser.add_settings(Fp16Settings)
    flags = parser.parse(arguments)
    source, target = flags.pop("source"), flags.pop("target")
    target = Path(target) if target else source.with_name(f"{source.stem}_fp16.onnx")
    config = Fp16Settings.of(flags)

    from trainers.convert.fp16 import convert_to_fp16

    inputs = Path(config.inputs) if config.inputs else None
    done = convert_to_fp16(source, target, config.hidden_size, config.num_heads, inputs)
    show(f"hidden size: {done.hidden_size}\nheads: {done.heads}")
    show(f"fusions: {', '.join(f'{name} {count}' for name, count in done.fusions.items()) or 'none'}")
    show(f"size: {done.bytes_before:,} bytes before, {done.bytes_after:,} after")
    show(f"largest difference: {done.largest_difference:.3g}")
    for role, values in (("input", done.inputs), ("output", done.outputs)):
        for name, value in values.items():
            show(f"{role} {name}: {value['type']} {value['shape']}")
    show(f"written: {target}")


@dataclass(frozen=True, kw_only=True)
class PaddleJsSettings(Settings):
    """The flags have the same names as in the converter that comes with Paddle.js."""

    inputDir: str | None = setting(None, "the folder of a Paddle model with a file for each weight")
    modelPath: str | None = setting(None, "a Paddle program (__model__, .pdmodel or .json), or an .onnx file")
    paramPath: str | None = setting(None, "the file of that Paddle program's combined weights")
    outputDir: str | None = setting(None, "the folder to write to")
    sliceDataSize: int = setting(4096, "the size of a chunk in KB", at_least=1)
    input_shape: tuple[int, ...] = setting((), "the input's shape, if axes besides the batch are dynamic", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.inputDir) == bool(self.modelPath) or (self.inputDir and self.paramPath):
            raise InputError("Give either --inputDir, or --modelPath and, for a Paddle model, --paramPath.")
        if not self.outputDir:
            raise InputError("Give --outputDir, the folder to write to.")
        if self.inputDir and not Path(self.inputDir).is_dir():
            raise InputError(f"--inputDir {self.inputDir} is not a folder.")
        for name, path in (("--modelPath", self.modelPath), ("--paramPath", self.paramPath)):
            if path and not Path(path).is_file():
                raise InputError(f"{name} {path} is not a file.")


def paddlejs_command(arguments: Sequence[str]) -> None:
    """Convert a Paddle inference model, or an ONNX model, into model.json and chunk_N.dat for Paddle.js on WebGL."""
    parser = Parser("convert paddlejs", paddlejs_command.__doc__)
    parser.add_settings(PaddleJsSettings)
    for name, purpose in _SWITCHES.items():
        parser.add_flag(name, nargs="?", const="1", default="0", choices=list(_SWITCH_VALUES), help=purpose)
    flags = parser.parse(arguments)
    fuse, verbose = (_SWITCH_VALUES[flags.pop(name)] for name in _SWITCHES)
    flags["input_shape"] = " ".join(flags.get("input_shape", ())).replace(",", " ").split()
    _convert_for_paddlejs(PaddleJsSettings.of(flags), fuse, verbose)


def _convert_for_paddlejs(config: PaddleJsSettings, fuse: bool, verbose: bool) -> None:
    from trainers.export.paddlejs.convert import convert_to_paddlejs
    from trainers.export.paddlejs.readers.paddle_file import find_program

    weights = config.inputDir or config.paramPath
    done = convert_to_paddlejs(
        Path(config.modelPath) if config.modelPath else find_program(Path(str(config.inputDir))),
        Path(weights) if weights else None,
        Path(str(config.outputDir)),
        input_shape=config.input_shape,
        fuse=fuse,
        chunk_kilobytes=config.sliceDataSize,
    )
    model, chunks = done.written.model, done.written.chunks
    if verbose:
        _show_operators(model)
    show(f"input: {list(done.graph.input_shape)}")
    if "postOps" in model:
        show("output: a row of [label, score, left, top, right, bottom] for each detection")
    else:
        for name, tensor in done.graph.outputs.items():
            show(f"output {name}: {list(tensor.shape)}")
    show(f"operators: {len(model['ops'])}\nweights: {sum(map(len, chunks)):,} bytes in {len(chunks)} chunk(s)")
    if done.largest_difference is not None:
        show(f"largest difference: {done.largest_difference:.3g}")
    show(f"written: {config.outputDir}")


def _show_operators(model: dict[str, Any]) -> None:
    for op in (*model["ops"], *model.get("postOps", ())):
        details = (f"{key} {json.dumps(op[key])}" for key in ("inputs", "outputs", "attrs") if op.get(key))
        show(f"operator {op['type']}: {' '.join(details)}")
    for variable in model["vars"]:
        kind = " persistable" if variable["persistable"] else ""
        show(f"variable {variable['name']}: {variable['shape']}{kind}")


def checkpoint_command(arguments: Sequence[str]) -> None:
    """Turn weights that were trained elsewhere into a run, which predicts, exports and can be fine-tuned further."""
    from trainers.convert.checkpoint.settings import CheckpointConfig

    parser = Parser("convert checkpoint SOURCE", checkpoint_command.__doc__)
    parser.add_argument(
        "source", metavar="SOURCE", help="torch's .pt, MindSpore's .ckpt, or a transformers classifier's folder or name"
    )
    parser.add_settings(CheckpointConfig)
    flags = parser.parse(arguments)
    source, config = flags.pop("source"), CheckpointConfig.of(flags)

    from trainers.convert.checkpoint.run import convert_checkpoint

    show(f"run: {convert_checkpoint(source, config)}")
