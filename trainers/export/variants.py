"""The fp16 and int8 variants of an export, and the gate that they must pass."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from trainers.data.dev_set import FEWEST_LABELS
from trainers.inference.exports import VARIANTS
from trainers.inference.session import Session, open_session
from trainers.onnx import files, fp16, int8
from trainers.onnx.architecture import convert_to_int8
from trainers.onnx.heads import REFERENCES
from trainers.onnx.probing import observe, weight_of
from trainers.runs.examples import Examples, made_up_examples
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.featurizer import row_length, rows_of
from trainers.tasks.prediction import MOST_PADDING, batches_by_length, predict
from trainers.tasks.scoring import f1_of_sets
from trainers.tasks.targets.target import Item
from trainers.utils.arrays import Arrays
from trainers.utils.console import say
from trainers.utils.errors import RunError
from trainers.utils.sequences import evenly

# The fractions of the layers that stay in fp32 in the attempts after the first.
_FALL_BACKS = (0.05, 0.2, 0.5)
_PROBED_TOKENS = 512
_MOST_IN_TRAIN = 1000
_CALIBRATED_EXAMPLES, _MADE_UP_EXAMPLES, _CALIBRATED_TOKENS = 500, 60, 8192


class Variants:
    def __init__(self, source: Path, model: SavedModel, examples: Examples) -> None:
        self._source, self._encoder, self._task = source, model.architecture.encoder, model.task
        self._model, self._examples = model, examples
        self._encoded = model.task.encode(examples.examples)
        self._gold = [model.task.gold(example) for example in examples.examples]
        self._found_in_fp32 = self._found(Session(source)) or []
        # Where the held-out score cannot show a loss, the training examples must show none either.
        self._in_train: Variants | None = None
        if examples.scored and examples.references and sum(map(len, self._gold)) < FEWEST_LABELS:
            in_train = Examples("saved training examples", evenly(examples.references, _MOST_IN_TRAIN), scored=True)
            self._in_train = Variants(source, model, in_train)

    def write(self, variant: str, folder: Path, max_drop: float) -> dict[str, Any]:
        """Returns the variant's entry for the manifest, or raises if it loses too much."""
        path = folder / VARIANTS[variant]
        for keep in self._attempts(variant):
            files.save(self._converted(variant, keep), path)
            onnx.checker.check_model(path)
            session = open_session(folder, variant)
            entry, drop, outcome = self._measure(session)
            if self._in_train:
                _, drop_in_train, outcome_in_train = self._in_train._measure(session)
                drop, outcome = max(drop, drop_in_train), f"{outcome}, and {outcome_in_train}"
            say(f"{variant}: {outcome}" + (f", with {len(keep)} layer(s) in fp32" if keep else ""))
            if drop <= max_drop + 1e-12:
                return {**entry, "max_metric_drop": max_drop, "kept_in_fp32": keep}
        raise RunError(f"{variant} was not written: it has {outcome}, and --max-metric-drop is {max_drop}.")

    def _measure(self, session: Session) -> tuple[dict[str, Any], float, str]:
        """The figures for the manifest, what is lost against fp32, and both in words."""
        if (found := self._found(session)) is None:
            return {}, math.inf, "outputs that are not finite"
        metric, name = self._task.metric, self._examples.name
        agreement = f1_of_sets(found, self._found_in_fp32)
        entry = {"gate": "agreement", "data": name, "examples": len(found), "agreement": agreement}
        fp32_score = f1_of_sets(self._found_in_fp32, self._gold) if self._examples.scored else 0
        if not fp32_score:  # there is no score to lose
            return entry, 1 - agreement, f"agreement with fp32 {agreement:.4f} on {name}"
        score = f1_of_sets(found, self._gold)
        outcome = f"{metric} {score:.4f} against fp32's {fp32_score:.4f} on {name}"
        return {**entry, "gate": metric, "score": score, "fp32_score": fp32_score}, fp32_score - score, outcome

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
            # A head is tiny beside the encoder, and its errors go straight into the answers.
            keep = {*keep, *(f"{head.name}.weight" for head in self._model.architecture.heads)}
        if variant == "fp16":
            fp16.to_fp16(model, observe(model, self._probed_batch), keep)
        else:
            convert_to_int8(model, self._encoder, keep, self._calibration_batches)
        return model

    @cached_property
    def _calibration_batches(self) -> list[Arrays]:
        """Rows of all lengths. They are from train if the run kept any, so that the gate sees other inputs."""
        examples = evenly(self._examples.references or self._examples.examples, _CALIBRATED_EXAMPLES)
        examples = [*examples, *made_up_examples(self._model, _MADE_UP_EXAMPLES).examples]  # so that odd inputs fit too
        ordered = sorted(rows_of(self._task.encode(examples)), key=row_length, reverse=True)
        rows = evenly(ordered, max(2, _CALIBRATED_TOKENS * len(ordered) // sum(map(row_length, ordered))))
        batches = batches_by_length(list(map(row_length, rows)), MOST_PADDING)
        return [self._task.collate([rows[index] for index in batch]) for batch in batches]

    def _most_sensitive_first(self, variant: str) -> list[str]:
        """The weights, by how much rounding changes their own layer's output."""
        round_inputs, round_weights = (
            (fp16.rounded, fp16.rounded) if variant == "fp16" else (int8.rounded_activations, int8.rounded_weights)
        )
        model, errors = files.load(self._source), {}
        if variant == "int8":
            int8.smooth(model, self._calibration_batches)
        seen = observe(model, self._probed_batch)
        for node in model.graph:
            if node.op_type == "MatMul" and (weight := weight_of(node)) is not None and weight.name != REFERENCES:
                inputs, matrix = (seen[value.name] for value in node.inputs if value is not None and value.name)
                exact = inputs @ matrix
                error = round_inputs(inputs) @ round_weights(matrix) - exact
                errors[weight.name or ""] = float(np.linalg.norm(error) / (np.linalg.norm(exact) + 1e-30))
        return sorted(errors, key=errors.__getitem__, reverse=True)

    @cached_property
    def _probed_batch(self) -> Arrays:
        """Rows of all lengths, from the longest down."""
        rows = sorted(rows_of(self._encoded), key=row_length, reverse=True)
        count = max(2, _PROBED_TOKENS // row_length(rows[0]))
        return self._task.collate(evenly(rows, count))

    def _found(self, session: Session) -> list[set[Item]] | None:
        """None if an output is not finite."""
        finite: list[np.bool_] = []

        def watched(batch: Arrays) -> Arrays:
            outputs = session(batch)
            finite.extend(np.isfinite(values).all() for values in outputs.values())
            return outputs

        answers = predict(self._task, self._encoded, watched)
        if not all(finite):
            return None
        return [set(self._task.found_in(*pair)) for pair in zip(self._examples.examples, answers, strict=True)]
