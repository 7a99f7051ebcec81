"""A Paddle inference model of either format as a program."""

from collections.abc import Mapping
from json import JSONDecodeError
from pathlib import Path

from google.protobuf.message import DecodeError

from trainers.export.paddlejs.readers.paddle_legacy import read_legacy
from trainers.export.paddlejs.readers.paddle_pir import read_pir
from trainers.export.paddlejs.readers.paddle_weights import read_combined, read_separate
from trainers.export.paddlejs.readers.program import Declared, Program
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError


def find_program(folder: Path) -> Path:
    found = sorted([*folder.glob("__model__"), *folder.glob("*.pdmodel")]) or sorted(folder.glob("*.json"))
    if len(found) != 1:
        raise InputError(
            f"--inputDir {folder} must hold one __model__, .pdmodel or .json program, and it holds {len(found)}. "
            "For weights that are combined in one file, give --modelPath and --paramPath."
        )
    return found[0]


def read_paddle(path: Path, weights: Path | None) -> Program:
    """`weights` is their one file, or the folder of their separate files."""

    def read_weights(shapes: Mapping[str, Declared]) -> Arrays:
        if weights:
            return (read_separate if weights.is_dir() else read_combined)(weights, shapes)
        if shapes:
            raise InputError(
                f"{path} has its weights elsewhere. Give --paramPath too, or --inputDir for separate files."
            )
        return {}

    content = path.read_bytes()
    read = read_pir if path.suffix.lower() == ".json" or content.startswith(b"{") else read_legacy
    try:
        program = read(content, read_weights)
    except InputError:
        raise
    except (DecodeError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        place = f" ({error})" if isinstance(error, JSONDecodeError) else ""
        raise InputError(
            f"{path} is damaged, cut short or not a Paddle inference model{place}. Save it again."
        ) from error
    if not (program.inputs and program.outputs):
        raise InputError(f"{path} names no input or no output. Save it by paddle.jit.save or save_inference_model.")
    return program
