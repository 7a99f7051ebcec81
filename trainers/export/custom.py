"""Exports a custom model to ONNX with its framework's exporter. Like any export, it must pass a check."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from trainers.backends.custom import Axes, CustomBackend, GraphExporter, inputs_of
from trainers.engine.custom.evaluator import Evaluator
from trainers.export.check import ATOL, Expected, check_batches, check_graph, compare_outputs, replacing_export
from trainers.inference.exports import VARIANTS
from trainers.inference.session import Session
from trainers.models.heads.crf import CRFParameters
from trainers.onnx import files
from trainers.onnx.crf import decode
from trainers.onnx.graph import FLOAT, INT64, Graph
from trainers.runs.manifest import write_checksums
from trainers.tasks.registry import CUSTOM_MODEL
from trainers.utils import seeds
from trainers.utils.arrays import Arrays
from trainers.utils.errors import RunError

_ATOL = 1e-4  # logits reach tens, and round accordingly
_MOST_EXAMPLES = 500


def export_custom(path: Path, backend: CustomBackend, evaluator: Evaluator, examples: Sequence[Any]) -> None:
    chosen = seeds.generator(0, "check").permutation(len(examples))[:_MOST_EXAMPLES]
    sample = [examples[index] for index in chosen.tolist()]
    sample.sort(key=lambda example: sum(each.size for each in evaluator.collator.batch([example]).values()))
    batches = [inputs_of(evaluator.collator.batch(each)) for each in check_batches(sample)]

    def write(name: str, exporter: GraphExporter) -> None:
        def check(session: Session) -> dict[str, Any]:
            return compare_outputs(session, partial(_expect, backend, evaluator), batches, _ATOL) | {"exporter": name}

        with replacing_export(path, "fp32") as folder:
            file = folder / VARIANTS["fp32"]
            files.save(_with_decoder(exporter(batches[-1], _varying_axes(batches)), backend, evaluator), file)
            onnx.checker.check_model(file)
            write_checksums(folder, {"task": CUSTOM_MODEL, **check_graph(file, check, path)})

    failures = []
    for name, exporter in backend.exporters().items():
        try:
            return write(name, exporter)
        except RunError as error:
            cause = error.__cause__ or error
            first_line = str(cause.__cause__ or cause).strip().partition("\n")[0]
            failures.append(f"{name}: {first_line}")
    raise RunError(
        f"No ONNX export was written. {' '.join(each.rstrip('.') + '.' for each in failures)} "
        f'The weights are kept in {path.with_name("best")}. To go without an export, set export to "none".'
    )


def _varying_axes(batches: Sequence[Arrays]) -> Axes:
    """Return the axes whose sizes differ between the batches. Those that vary together share a name."""
    axes: dict[str, dict[int, str]] = {name: {0: "batch"} for name in batches[0]}
    names: dict[tuple[int, ...], str] = {}
    for name in axes:
        for axis, sizes in enumerate(zip(*(batch[name].shape for batch in batches), strict=True)):
            if axis and len(set(sizes)) > 1:
                axes[name][axis] = names.setdefault(sizes, f"length{len(names) or ''}")
    return axes


def _with_decoder(model: ir.Model, backend: CustomBackend, evaluator: Evaluator) -> ir.Model:
    """Add the outputs `tags` and `marginals`, if the model has a CRF."""
    if evaluator.crf_mask is None:
        return model
    graph, crf = Graph({}, model.graph, prefix="decoder."), CRFParameters.of(backend.weights("crf."))
    given = next(each for each in model.graph.inputs if each.name == evaluator.crf_mask)
    mask = graph.op("Cast", graph.op("Cast", given, to=ir.DataType.BOOL), to=INT64)
    tags, marginals = decode(graph, crf, model.graph.outputs[0], mask)
    shape = [str(size) if isinstance(size, ir.SymbolicDim) else size for size in given.shape or ()]
    graph.output("tags", tags, INT64, shape)
    graph.output("marginals", marginals, FLOAT, [*shape, len(crf.start)])
    return model


def _expect(backend: CustomBackend, evaluator: Evaluator, batch: Arrays) -> Expected:
    outputs = evaluator.outputs(backend, batch)
    if evaluator.crf_mask is None:
        return Expected(outputs)
    crf, mask = CRFParameters.of(backend.weights("crf.")), batch[evaluator.crf_mask]
    return Expected(outputs, lambda actual: crf.is_best(actual["tags"], outputs["logits"], mask, ATOL))
