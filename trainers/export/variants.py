"""The fp16 and int8 variants of an export, and the gate that they must pass."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from trainers.inference.exports import VARIANTS
from trainers.inference.session import Session, open_session
from trainers.onnx import files, fp16, int8
from trainers.onnx.architecture import convert_to_int8
from trainers.onnx.familiarity import REFERENCES
from trainers.onnx.probing import observe, weight_of
from trainers.runs.examples import Examples
from trainers.runs.saved_model import SavedModel
from trainers.tasks.cautions import too_small
from trainers.tasks.running import infer
from trainers.tasks.scoring import f1_of_sets, found_in
from trainers.tasks.task import Item, row_length, rows_of
from trainers.utils.arrays import Arrays
from trainers.utils.console import say, warn
from trainers.utils.errors import RunError
from trainers.utils.sampling import evenly

# The fractions of the layers that stay in fp32 in the attempts after the first.
_FALL_BACKS = (0.05, 0.2, 0.5)
_PROBED_TOKENS = 512


class Variants:
    def __init__(self, source: Path, model: SavedModel, examples: Examples, max_drop: float) -> None:
        self._source, self._encoder, self._task = source, model.architecture.encoder, model.task
        self._examples, self._max_drop = examples, max_drop
        self._encoded = model.task.encode(examples.examples)
        self._gold = [model.task.gold(example) for example in examples.examples]
        self._found_in_fp32 = self._found(Session(source)) or []
        answers = sum(map(len, self._gold if examples.scored else self._found_in_fp32))
        if caution := too_small(answers, f"The data ({examples.name})", "gate a variant"):
            warn(f"{caution} `export RUN --data FILE` gates on more.")

    def write(self, variant: str, folder: Path) -> dict[str, Any]:
        """Returns the variant's entry for the manifest, or raises if it loses too much."""
        metric, examples, path = self._task.metric, self._examples, folder / VARIANTS[variant]
        for keep in self._attempts(variant):
            files.save(self._converted(variant, keep), path)
            onnx.checker.check_model(path)
            found = self._found(open_session(folder, variant))
            if found is None:
                outcome = "outputs that are not finite"
                continue
            entry: dict[str, Any] = {"agreement": f1_of_sets(found, self._found_in_fp32)}
            if examples.scored:
                entry |= {
                    "score": f1_of_sets(found, self._gold),
                    "fp32_score": f1_of_sets(self._found_in_fp32, self._gold),
                }
                drop = entry["fp32_score"] - entry["score"]
                outcome = f"{metric} {entry['score']:.4f} against fp32's {entry['fp32_score']:.4f} on {examples.name}"
                if not entry["fp32_score"]:
                    warn(f"fp32 has no score to lose. {variant} agrees with it to {entry['agreement']:.4f}.")
            else:
                drop = 1 - entry["agreement"]
                outcome = f"agreement with fp32 {entry['agreement']:.4f} on {examples.name}"
            say(f"{variant}: {outcome}" + (f", with {len(keep)} layer(s) in fp32" if keep else ""))
            if drop <= self._max_drop + 1e-12:
                gate = {"gate": metric if examples.scored else "agreement", "max_metric_drop": self._max_drop}
                return {**gate, "data": examples.name, "examples": len(found), **entry, "kept_in_fp32": keep}
        raise RunError(f"{variant} was not written: it has {outcome}, and --max-metric-drop is {self._max_drop}.")

    def _attempts(self, variant: str) -> Iterator[list[str]]:
        yield []
        ranked = self._most_sensitive_first(variant)
        for count in sorted({min(math.ceil(fraction * len(ranked)), len(ranked) - 1) for fraction in _FALL_BACKS}):
            if count > 0:
                yield ranked[:count]

    def _converted(self, variant: str, keep: Collection[str]) -> ir.Model:
        model = files.load(self._source)
        keep = {*keep, REFERENCES}  # a distance is a small difference of large products
        if not self._encoder.is_small:
            keep = {*keep, "head.weight"}  # it is tiny beside the encoder, and its errors go straight into the answers
        if variant == "fp16":
            fp16.to_fp16(model, self._seen, keep)
        else:
            convert_to_int8(model, self._encoder, keep)
        return model

    def _most_sensitive_first(self, variant: str) -> list[str]:
        """The weights, by how much rounding changes their own layer's output."""
        round_inputs, round_weights = (
            (fp16.rounded, fp16.rounded) if variant == "fp16" else (int8.rounded_activations, int8.rounded_weights)
        )
        errors = {}
        for node in files.load(self._source).graph:
            if node.op_type == "MatMul" and (weight := weight_of(node)) is not None and weight.name != REFERENCES:
                inputs, matrix = (self._seen[value.name] for value in node.inputs if value is not None and value.name)
                exact = inputs @ matrix
                error = round_inputs(inputs) @ round_weights(matrix) - exact
                errors[weight.name or ""] = float(np.linalg.norm(error) / (np.linalg.norm(exact) + 1e-30))
        return sorted(errors, key=errors.__getitem__, reverse=True)

    @cached_property
    def _seen(self) -> Arrays:
        """On rows of all lengths, from the longest down."""
        rows = sorted(rows_of(self._encoded), key=row_length, reverse=True)
        count = max(2, _PROBED_TOKENS // row_length(rows[0]))
        return observe(files.load(self._source), self._task.collate(evenly(rows, count)))

    def _found(self, session: Session) -> list[set[Item]] | None:
        """None if an output is not finite."""
        finite: list[np.bool_] = []

        def watched(batch: Arrays) -> Arrays:
            outputs = session(batch)
            finite.extend(np.isfinite(values).all() for values in outputs.values())
            return outputs

        answers = infer(self._task, self._encoded, watched)
        if not all(finite):
            return None
        return [set(found_in(self._task, *pair)) for pair in zip(self._examples.examples, answers, strict=True)]
