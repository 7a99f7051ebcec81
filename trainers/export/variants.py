"""The fp16 and int8 variants of an export, and the gate that they must pass."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from trainers.data.dev_set import FEWEST_LABELS
from trainers.inference.exports import VARIANTS
from trainers.inference.session import Session, open_session
from trainers.onnx import files, fp16, int8
from trainers.onnx.architecture import convert_to_int8
from trainers.onnx.heads import REFERENCES
from trainers.onnx.tensors import observe, weight_of
from trainers.runs.examples import Examples, made_up_examples
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.featurizer import row_length, rows_of
from trainers.tasks.prediction import MOST_PADDING, batches_by_length
from trainers.tasks.scoring import Outcome, Scorer, f1_of_sets, predict_outcomes
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Arrays
from trainers.utils.console import say
from trainers.utils.errors import RunError
from trainers.utils.sequences import evenly

# The fractions of the layers that stay in fp32 in the attempts after the first.
_FP32_FRACTIONS = (0.05, 0.2, 0.5)
_PROBED_TOKENS = 512
_MOST_IN_TRAIN = 1000
_CALIBRATED_EXAMPLES, _MADE_UP_EXAMPLES, _CALIBRATED_TOKENS = 500, 60, 8192


class _Measurement(NamedTuple):
    entry: dict[str, Any]  # for the manifest
    drop: float  # the most that it loses against fp32, by any of the measures
    description: str


class _Gate:
    """Measures a variant against fp32, on one set of examples."""

    def __init__(self, task: Task, examples: Examples, fp32: Path) -> None:
        self._task, self._examples = task, examples
        self.encoded = task.encode(examples.examples)
        self._in_fp32 = self._outcomes(Session(fp32)) or []

    def measure(self, session: Session) -> _Measurement:
        if (outcomes := self._outcomes(session)) is None:
            return _Measurement({}, math.inf, "outputs that are not finite")
        metric, data = self._task.metric, self._examples.name
        agreement = f1_of_sets([set(each.found) for each in outcomes], [set(each.found) for each in self._in_fp32])
        entry = {"gate": "agreement", "data": data, "examples": len(outcomes), "agreement": agreement}
        scores, fp32_scores = self._scores(outcomes), self._scores(self._in_fp32)
        above_zero = [name for name in scores if fp32_scores[name]]  # a score of 0 cannot show a loss
        drops = [fp32_scores[name] - scores[name] for name in above_zero]
        words = [f"{name} {scores[name]:.4f} against fp32's {fp32_scores[name]:.4f}" for name in above_zero]
        if metric in above_zero:
            entry |= {"gate": metric, "score": scores[metric], "fp32_score": fp32_scores[metric]}
        else:
            drops.append(1 - agreement)
            words.insert(0, f"agreement with fp32 {agreement:.4f}")
        if others := [name for name in scores if name != metric]:
            entry["targets"] = {name: {"score": scores[name], "fp32_score": fp32_scores[name]} for name in others}
        return _Measurement(entry, max(drops), f"{', '.join(words)} on {data}")

    def _scores(self, outcomes: Sequence[Outcome]) -> dict[str, float]:
        """Return the task's metric and each target's own, or nothing if the examples cannot be scored."""
        if not self._examples.scored:
            return {}
        scorer = Scorer(self._task, (each.gold for each in outcomes))
        scores = scorer.scores(scorer.tally(outcomes).counts())
        return {name: scores[name] for name in (self._task.metric, *(each.metric for each in self._task.targets))}

    def _outcomes(self, session: Session) -> list[Outcome] | None:
        """Return what the graph finds in each example, or None if an output is not finite."""
        finite: list[np.bool_] = []

        def watched(batch: Arrays) -> Arrays:
            outputs = session(batch)
            finite.extend(np.isfinite(values).all() for values in outputs.values())
            return outputs

        outcomes = predict_outcomes(self._task, Sample(self._examples.examples, self.encoded), watched)
        return outcomes if all(finite) else None


class Variants:
    """Converts the fp32 graph at `source`. Nothing is computed until the first variant is written."""

    def __init__(self, source: Path, model: SavedModel, examples: Examples) -> None:
        self._source, self._encoder, self._task = source, model.architecture.encoder, model.task
        self._model, self._examples = model, examples

    def write(self, variant: str, folder: Path, max_drop: float) -> dict[str, Any]:
        """Write the variant and return its entry for the manifest. Raise if it loses more than `max_drop`."""
        path = folder / VARIANTS[variant]
        for keep in self._attempts(variant):
            files.save(self._converted(variant, keep), path)
            onnx.checker.check_model(path)
            session = open_session(folder, variant)
            measured = [gate.measure(session) for gate in self._gates]
            outcome = ", and ".join(each.description for each in measured)
            say(f"{variant}: {outcome}" + (f", with {len(keep)} layer(s) in fp32" if keep else ""))
            if max(each.drop for each in measured) <= max_drop + 1e-12:
                return {**measured[0].entry, "max_metric_drop": max_drop, "kept_in_fp32": keep, "file": path.name}
        raise RunError(f"{variant} was not written: it has {outcome}, and --max-metric-drop is {max_drop}.")

    @cached_property
    def _gates(self) -> list[_Gate]:
        """The gate on the examples. If they have too few labels to show a loss, training examples are a second one."""
        task, examples = self._task, self._examples
        gates = [_Gate(task, examples, self._source)]
        labels = min(sum(len(target.gold(each)) for each in examples.examples) for target in task.targets)
        if examples.scored and examples.references and labels < FEWEST_LABELS:
            references = evenly(examples.references, _MOST_IN_TRAIN)
            in_train = Examples("saved training examples", references, scored=references[0].target is not None)
            gates.append(_Gate(task, in_train, self._source))
        return gates

    def _attempts(self, variant: str) -> Iterator[list[str]]:
        """Yield the weights to leave in fp32: none at first, and then more and more of the most sensitive."""
        yield []
        ranked = self._most_sensitive_first(variant)
        for count in sorted({min(math.ceil(fraction * len(ranked)), len(ranked) - 1) for fraction in _FP32_FRACTIONS}):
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
        """Batches with rows of all lengths. They are from train if possible, so that the gate sees other inputs."""
        examples = evenly(self._examples.references or self._examples.examples, _CALIBRATED_EXAMPLES)
        examples = [*examples, *made_up_examples(self._model, _MADE_UP_EXAMPLES).examples]  # so that odd inputs fit too
        ordered = sorted(rows_of(self._task.encode(examples)), key=row_length, reverse=True)
        rows = evenly(ordered, max(2, _CALIBRATED_TOKENS * len(ordered) // sum(map(row_length, ordered))))
        batches = batches_by_length(list(map(row_length, rows)), MOST_PADDING)
        return [self._task.collate([rows[index] for index in batch]) for batch in batches]

    def _most_sensitive_first(self, variant: str) -> list[str]:
        """Return the names of the weights, sorted by how much rounding changes their own layer's output."""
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
        """One batch with rows of all lengths, the longest first."""
        rows = sorted(rows_of(self._gates[0].encoded), key=row_length, reverse=True)
        count = max(2, _PROBED_TOKENS // row_length(rows[0]))
        return self._task.collate(evenly(rows, count))
