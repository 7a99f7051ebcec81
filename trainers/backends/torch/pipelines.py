"""Runs an exported folder through transformers' `pipeline`, to compare it with our own encoder."""

from pathlib import Path

import numpy as np
import torch
import transformers

from trainers.backends.torch.devices import tune_host
from trainers.backends.torch.network import Network
from trainers.config.training import ComputeOptions
from trainers.runs.saved_model import SavedModel
from trainers.utils.arrays import Array, Arrays
from trainers.utils.libraries import hushed_libraries
from trainers.utils.torch_fp32 import full_fp32


class Pipeline:
    def __init__(self, task: str, folder: Path) -> None:
        tune_host()
        with hushed_libraries():
            self._run = transformers.pipeline(task, str(folder), device="cpu", trust_remote_code=False)

    @torch.inference_mode()
    @full_fp32()
    def outputs(self, batch: Arrays) -> Array:
        """Return the logits, or the last hidden states if the model has no head."""
        names = [name for name in self._run.tokenizer.model_input_names if name in batch]
        return self._run.model(**{name: torch.tensor(batch[name]) for name in names})[0].numpy()

    @full_fp32()
    def scores(self, text: str, pair: str | None) -> dict[str, float]:
        return {each["label"]: each["score"] for each in self._run({"text": text, "text_pair": pair}, top_k=None)}

    @full_fp32()
    def entities(self, text: str) -> set[tuple[int, int, str]]:
        found = self._run(text, aggregation_strategy="first")
        return {(each["start"], each["end"], each["entity_group"]) for each in found}


@torch.inference_mode()
@full_fp32()
def hidden_states(model: SavedModel, batch: Arrays) -> Array:
    """Return the last hidden states of the model's encoder, without spelling hints."""
    encoder = Network(model.architecture, ComputeOptions()).encoder.eval()
    encoder.load_state_dict({key: torch.tensor(model.weights[key]) for key in encoder.state_dict()})
    plain = {**batch, "spelling": np.zeros_like(batch["input_ids"])}
    return encoder({name: torch.tensor(values) for name, values in plain.items()}).numpy()
