"""An export, ready to answer examples."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from trainers.data.examples import Dataset
from trainers.data.overlap import Learnt
from trainers.inference.explanation.explainer import Explainer, explainer_for
from trainers.inference.explanation.log_odds import Explanation, LogOdds, RunRows
from trainers.inference.exports import VARIANTS, open_export
from trainers.inference.session import Session, open_session
from trainers.runs.manifest import MANIFEST, DamagedError
from trainers.tasks.abstention import Abstention
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.prediction import MOST_PADDING, outputs_by_example, outputs_in_chunks, run_rows, start_predicting
from trainers.tasks.registry import load_task
from trainers.tasks.rule_scores import for_scoring, rule_scores
from trainers.tasks.scoring import Outcome, agreement, outcomes_of, scores_with_overlap
from trainers.tasks.targets.target import Answer
from trainers.tasks.task import Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.console import say
from trainers.utils.errors import InputError
from trainers.utils.machine import threads_allowed
from trainers.utils.sequences import batched, one_ahead

_CHUNK = 1024  # inputs that are sorted by length together
_BATCHES_AT_ONCE = 2  # a small model's operators are too short to keep several cores busy
NOT_FINITE = "The model's outputs are not finite. Check the scale of the input."


@dataclass(frozen=True)
class ExportedModel:
    folder: Path
    manifest: dict[str, Any]
    task: Task
    session: Session
    abstention: Abstention | None
    most_padding: float  # in a batch
    _said: set[str] = field(default_factory=set)  # a note is said once, however many inputs it fits

    @classmethod
    def open(cls, folder: Path, variant: str = "fp32") -> "ExportedModel":
        """Open the export in `folder`, which is a run or its `export/` alone."""
        export, manifest = open_export(folder, variant)
        try:
            task = load_task(manifest, export)
            abstention = Abstention(**manifest["abstention"]) if "abstention" in manifest else None
        except (KeyError, TypeError) as error:
            raise DamagedError(f"{export / MANIFEST} is damaged: {error!r}.") from error
        session = open_session(export, variant)
        # An int8 encoder skips its padding.
        most_padding = MOST_PADDING if session.device == "cpu" and variant != "int8" else math.inf
        return cls(export, manifest, task, session, abstention, most_padding)

    def encode(self, examples: Sequence[Any], checks_labels: bool = True) -> Sequence[Encoded]:
        """Print notes on the inputs and, with `checks_labels`, on any gold labels that the model cannot find."""
        encoded, featurizer = self.task.encode(examples), self.task.featurizer
        if featurizer.has_notices:  # its notes quote cells, which a server must not log
            return encoded
        notes = self.task.notes(examples, encoded) if checks_labels else featurizer.notes(examples, encoded)
        for note in notes:
            if note.message not in self._said:
                self._said.add(note.message)
                say(f"note: {note.message}.")
        return encoded

    def answered(self, examples: Iterable[Any]) -> Iterator[tuple[Any, Answer]]:
        """Yield each example with its answer, as they are read. The next chunk is encoded while the model works."""
        pool = None if threads_allowed() == 1 else ThreadPoolExecutor(_BATCHES_AT_ONCE)
        started = (
            (chunk, start_predicting(self.task, self.encode(chunk), self.outputs, pool, self.most_padding))
            for chunk in batched(examples, _CHUNK)
        )
        try:
            for chunk, answers in one_ahead(started):
                yield from zip(chunk, map(self.with_abstention, answers), strict=True)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)

    def with_abstention(self, answer: Answer) -> Answer:
        """Apply the export's rule for abstaining, if it has one."""
        return self.abstention.applied(self.task, answer) if self.abstention else answer

    @cached_property
    def explainer(self) -> Explainer:
        """Raises an `InputError` if the model's answers cannot be explained."""
        return explainer_for(self.task, self.manifest)

    def explanation(self, example: Any, answer: Answer, run: RunRows | None = None) -> Explanation:
        """Return the words or columns that moved the example's answer. A server runs the rows itself, with `run`."""
        return self.explainer(example, LogOdds(answer, run or self._run_rows))

    def explained(self, examples: Iterable[Any]) -> Iterator[tuple[Any, Answer]]:
        """Yield each example with its answer, which has an "explanation"."""
        _ = self.explainer  # a model without one is refused before any input is read
        answered = self.answered(examples)
        return ((each, {**answer, "explanation": self.explanation(each, answer)}) for each, answer in answered)

    def with_vectors(self, examples: Iterable[Any]) -> Iterator[tuple[Any, Answer, float, Array]]:
        """Yield each example with its answer, its uncertainty and its vector, from the fp32 model."""

        def reduce_outputs(row: Arrays, outputs: Arrays) -> Arrays:
            vectors = outputs["vectors"]  # for entities, one for each token
            vector = vectors[: len(row["input_ids"])].mean(axis=0) if vectors.ndim > 1 else vectors
            return {**self.task.reduce_outputs(row, outputs), "vectors": vector}

        task, session = self.task, self._with_vectors
        for chunk in batched(examples, _CHUNK):
            encoded = self.encode(chunk, checks_labels=False)  # these may be a run's own training examples
            outputs = outputs_by_example(task, encoded, session, reduce_outputs)
            for example, each, rows in zip(chunk, encoded, outputs, strict=True):
                answer = task.answer(each, rows)
                vector = np.mean([row["vectors"] for row in rows] or np.zeros((1, self.vector_size)), axis=0)
                yield example, self.with_abstention(answer), task.uncertainty(answer, rows), vector.astype(np.float32)

    @cached_property
    def vector_size(self) -> int:
        batch = self.task.featurizer.random_batch(1, None, np.random.default_rng(0))
        return int(self._with_vectors(batch)["vectors"].shape[-1])

    def outcomes(self, examples: Sequence[Any]) -> list[Outcome]:
        return outcomes_of(self.task, examples, (answer for _, answer in self.answered(examples)))

    def scores(
        self,
        dataset: Dataset[Any],
        encoded: Sequence[Encoded],
        learnt: Learnt,
        out_of_scope: Iterable[Any] | None = None,
    ) -> dict[str, Any]:
        """Return the scores as metrics.json has them for a split, and what is kept if the export abstains."""
        task, outcomes, of_model, kept, familiarity = self.task, [], [], [], []
        examples, without_rules = for_scoring(task, dataset.examples), task.with_rules(None)
        for example, (each, outputs) in zip(examples, outputs_in_chunks(task, encoded, self.outputs), strict=True):
            answer = self.with_abstention(plain := task.answer(each, outputs))
            if task.rules:
                of_model += outcomes_of(without_rules, [example], [without_rules.answer(each, outputs)])
            outcomes += outcomes_of(task, [example], [answer])
            kept += self.abstention.kept(task, example, plain) if self.abstention else []
            familiarity.append(answer.get("familiarity"))
        hashes = learnt.hashes_of(dataset)
        scores = scores_with_overlap(task, outcomes, hashes.among(learnt.hashes), hashes.linked_by_group())
        scores |= agreement(task, scores, examples) | rule_scores(task, examples, of_model)
        if not len(learnt.hashes):  # an export alone cannot tell
            del scores["overlap"]
        if self.abstention:
            scores["abstention"] = self.abstention.scores(task, outcomes, np.array(kept, bool))
        if out_of_scope is not None:
            scores["out_of_scope"] = self._out_of_scope(out_of_scope, familiarity)
        return scores

    def _out_of_scope(self, examples: Iterable[Any], in_scope: Sequence[Any]) -> dict[str, float]:
        pairs = [(answer["familiarity"], answer["abstain"]) for _, answer in self.answered(examples)]
        if not pairs:
            raise InputError("--out-of-scope holds no input.")
        (familiarity, declined), ranked = np.transpose(pairs), np.sort(in_scope)
        # For each of them, the fraction of the inputs in scope that are more familiar. A tie counts half.
        below = (ranked.searchsorted(familiarity, "left") + ranked.searchsorted(familiarity, "right")) / 2
        return {"auroc": float(1 - below.mean() / len(ranked)), "declined": float(declined.mean())}

    @cached_property
    def _with_vectors(self) -> Session:
        open_export(self.folder, "fp32")
        return Session(self.folder / VARIANTS["fp32"], use_gpu=True, with_vectors=True)

    def _run_rows(self, rows: Sequence[Arrays]) -> list[Arrays]:
        outputs = dict(run_rows(self.task, rows, self.outputs, most_padding=self.most_padding))
        return [outputs[index] for index in range(len(rows))]

    def outputs(self, batch: Arrays) -> Arrays:
        outputs = self.session(batch)
        if not all_finite(outputs):
            raise InputError(NOT_FINITE)
        return outputs


def all_finite(outputs: Arrays) -> bool:
    return all(np.isfinite(values).all() for values in outputs.values())
