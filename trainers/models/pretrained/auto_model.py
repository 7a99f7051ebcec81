"""Builds and loads the encoders that are not built in, through transformers' AutoModel."""

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.pretrained.source import Source
from trainers.models.weights import initial_weights
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError
from trainers.utils.libraries import hushed_libraries


class HuggingFaceNetwork(nn.Module):
    def __init__(self, spec: HuggingFaceEncoder, recompute: bool = False) -> None:
        super().__init__()
        self.reads_segments = spec.segments > 1
        # Eager attention is the kind that every model has and that exports to plain operators.
        config = AutoConfig.for_model(**spec.config)
        self.model = AutoModel.from_config(config, dtype=torch.float32, attn_implementation="eager")
        if recompute and not self.model.supports_gradient_checkpointing:
            raise InputError(f"transformers has no --gradient-checkpointing for {config.model_type}. Leave it out.")
        if recompute:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        segments = {"token_type_ids": token_type_ids} if self.reads_segments and token_type_ids is not None else {}
        return self.model(input_ids=input_ids, attention_mask=attention_mask.to(input_ids.device), **segments)[0]


@torch.no_grad()
def is_causal(spec: HuggingFaceEncoder) -> bool:
    """Return whether the first token's state ignores the tokens after it. Random weights suffice to show that."""
    with hushed_libraries():
        network, tokens = HuggingFaceNetwork(spec).eval(), torch.arange(5, 13)[None]
        others = torch.cat([tokens[:, :1], tokens[:, 1:] + 8], dim=1)
        first, second = (network(each, torch.ones_like(each))[0, 0] for each in (tokens, others))
    return torch.allclose(first, second, rtol=1e-6, atol=1e-6 * float(first.abs().max()))


def read_weights(source: Source) -> tuple[Arrays, list[str]]:
    """Return the weights under transformers' names, and the names of encoder weights that it did not use."""
    with hushed_libraries():
        model, report = AutoModel.from_pretrained(
            source.name, revision=source.commit, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(
            f"--model {source.name} lacks {len(missing)} of its weights, such as {missing[0]}. Choose another."
        )
    weights = {key: value.numpy() for key, value in model.state_dict().items()}
    # transformers draws a missing pooler anew each time, and a resume must find the same weights.
    weights |= initial_weights({key: weights[key].shape for key in report["missing_keys"]}, seed=0)
    parts = {key.partition(".")[0] for key in weights} - {"pooler"}
    left_out = (key.removeprefix(f"{model.base_model_prefix}.") for key in report["unexpected_keys"])
    return weights, [key for key in left_out if key.partition(".")[0] in parts and _is_learnt(key, weights)]


def _is_learnt(key: str, weights: Arrays) -> bool:
    """Return whether a key names a trained weight, and not a constant such as GPT-2's mask, which is named `bias`."""
    module, _, leaf = key.rpartition(".")
    return leaf == "weight" or (leaf == "bias" and f"{module}.weight" in weights)
