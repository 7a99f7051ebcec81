"""Reads the files of `torch.save` without running any code in them."""

from collections.abc import Mapping
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch import Tensor

from trainers.models.weights import without_wrapper
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError
from trainers.utils.libraries import hushed_libraries

_NESTED_UNDER = ("state_dict", "model_state_dict", "model")  # beside the optimizer's state, in a training checkpoint


def read_state_dict(path: Path) -> dict[str, Tensor]:
    try:
        with hushed_libraries():
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception as error:  # a damaged pickle raises all kinds
        if isinstance(error, UnpicklingError) and "GLOBAL" in str(error):
            raise InputError(
                f"{path} holds more than tensors, and loading it would run its code. "
                "Where it was made, save the weights alone: torch.save(model.state_dict(), FILE)."
            ) from None
        raise InputError(f"{path} is damaged, or is not a file that torch.save wrote.") from None
    if isinstance(saved, Mapping):
        saved = next((saved[key] for key in _NESTED_UNDER if isinstance(saved.get(key), Mapping)), saved)
    if not isinstance(saved, Mapping) or not saved or not all(isinstance(each, Tensor) for each in saved.values()):
        raise InputError(f"{path} is not a state dict. Save it by torch.save(model.state_dict(), FILE).")
    return {str(name): value for name, value in saved.items()}


def read_arrays(path: Path) -> Arrays:
    return {without_wrapper(name): value.detach().float().numpy() for name, value in read_state_dict(path).items()}
