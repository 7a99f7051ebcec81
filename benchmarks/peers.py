"""NER as people serve it today: transformers with pytorch-crf, and torch's export with onnxruntime's own tools."""

import contextlib
import io
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from torchcrf import CRF

from trainers.inference.session import Session
from trainers.models.heads import bio
from trainers.utils.libraries import hushed_libraries

TAGS = 7


class Emissions(torch.nn.Module):
    def __init__(self, model: str) -> None:
        super().__init__()
        self.network = transformers.AutoModelForTokenClassification.from_pretrained(model, num_labels=TAGS)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.network(input_ids=input_ids, attention_mask=attention_mask).logits


class Peer:
    """Its head is untrained, and leans towards O so that it finds no more entities than a trained one."""

    def __init__(self, model: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self.tokenizer.backend_tokenizer.no_padding()
        self.tokenizer.backend_tokenizer.no_truncation()
        self.emissions, self.crf = Emissions(model).eval(), CRF(TAGS, batch_first=True)
        self.emissions.network.classifier.bias.data[0] = 2

    def tag(self, texts: Sequence[str]) -> list[list[Any]]:
        return self._tag(texts, self.emissions, batch_size=32, by_length=False)

    def tag_sorted(self, texts: Sequence[str], session: Session) -> list[list[Any]]:
        def emissions(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(session({"input_ids": ids.numpy(), "attention_mask": mask.numpy()})["emissions"])

        return self._tag(texts, emissions, batch_size=16, by_length=True)

    @torch.inference_mode()
    def _tag(
        self, texts: Sequence[str], emissions: Callable[..., Any], batch_size: int, by_length: bool
    ) -> list[list[Any]]:
        tokens = self.tokenizer.backend_tokenizer.encode_batch(list(texts))
        order = sorted(range(len(texts)), key=lambda index: len(tokens[index]) if by_length else index)
        answers: list[list[Any]] = [[] for _ in texts]
        for start in range(0, len(texts), batch_size):
            chunk = order[start : start + batch_size]
            rows = [torch.tensor(tokens[index].ids) for index in chunk]
            ids, mask = (pad_sequence(each, batch_first=True) for each in (rows, list(map(torch.ones_like, rows))))
            for index, path in zip(chunk, self.crf.decode(emissions(ids, mask), mask.bool()), strict=True):
                offsets = tokens[index].offsets
                answers[index] = [
                    (offsets[a][0], offsets[b - 1][1], kind) for a, b, kind in bio.entities(np.array(path))
                ]
        return answers

    @torch.inference_mode()
    def forward_alone(self, tokens: int) -> None:
        ones = torch.ones(1, tokens, dtype=torch.int64)
        self.emissions(ones, ones)

    def export(self, path: Path) -> None:
        names = ["input_ids", "attention_mask"]
        example = (torch.tensor([[5, 6, 7, 8], [5, 6, 0, 0]]), torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]]))
        with hushed_libraries(), contextlib.redirect_stdout(io.StringIO()):
            torch.onnx.export(
                self.emissions,
                example,
                path,
                input_names=names,
                output_names=["emissions"],
                dynamic_shapes={name: {0: "batch", 1: "length"} for name in names},
            )

    def optimize_and_quantize(self, path: Path) -> Session:
        import onnx
        from onnxruntime.quantization import quantize_dynamic
        from onnxruntime.transformers.optimizer import optimize_model

        config, optimized, small = self.emissions.network.config, path.with_name("o.onnx"), path.with_name("q.onnx")
        logging.disable(logging.WARNING)
        optimize_model(str(path), "bert", config.num_attention_heads, config.hidden_size).save_model_to_file(
            str(optimized)
        )
        quantize_dynamic(
            optimized, small, per_channel=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
        )
        return Session(small)
