"""NER as people serve it today: transformers with pytorch-crf, and torch's export with onnxruntime's own tools."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torchcrf import CRF

from trainers.export.session import Session
from trainers.models import bio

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
        self.emissions, self.crf = Emissions(model).eval(), CRF(TAGS, batch_first=True)
        self.emissions.network.classifier.bias.data[0] = 2

    @torch.inference_mode()
    def tag(self, texts: Sequence[str], batch_size: int, emissions: Callable[..., torch.Tensor]) -> list[list[Any]]:
        answers = []
        for start in range(0, len(texts), batch_size):
            chunk = list(texts[start : start + batch_size])
            batch = self.tokenizer(chunk, padding=True, return_offsets_mapping=True, return_tensors="np")
            ids, mask = (torch.from_numpy(batch[name]) for name in ("input_ids", "attention_mask"))
            paths = self.crf.decode(emissions(ids, mask), mask.bool())
            for path, offsets in zip(paths, batch["offset_mapping"], strict=True):
                found = bio.entities(torch.tensor(path).numpy())
                answers.append([(offsets[first, 0], offsets[end - 1, 1], kind) for first, end, kind in found])
        return answers

    def tag_sorted(self, texts: Sequence[str], session: Session) -> list[list[Any]]:
        def emissions(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(session({"input_ids": ids.numpy(), "attention_mask": mask.numpy()})["emissions"])

        lengths = self.tokenizer(list(texts), return_length=True)["length"]
        order = sorted(range(len(texts)), key=lengths.__getitem__)
        answers = dict(zip(order, self.tag([texts[index] for index in order], 16, emissions), strict=True))
        return [answers[index] for index in range(len(texts))]

    def export(self, path: Path) -> None:
        names = ["input_ids", "attention_mask"]
        example = self.tokenizer(["a b c d", "a"], padding=True, return_tensors="pt")
        logging.disable(logging.WARNING)
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self.emissions,
                tuple(example[name] for name in names),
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
        optimize_model(str(path), "bert", config.num_attention_heads, config.hidden_size).save_model_to_file(
            str(optimized)
        )
        quantize_dynamic(
            optimized, small, per_channel=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
        )
        return Session(small)
