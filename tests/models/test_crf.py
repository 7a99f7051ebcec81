"""The CRF's loss, paths and marginals, in torch, NumPy and ONNX, against enumerating every path."""

import itertools
import math

import numpy as np
import onnx_ir as ir
import pytest
import torch
from scipy.special import logsumexp

from trainers.backends.torch.crf import CRF
from trainers.inference.session import Session
from trainers.models.heads import bio
from trainers.models.heads.crf import CRFParameters
from trainers.onnx import crf as decoder
from trainers.onnx.graph import FLOAT, INT64, Graph

MASKS = [[1, 1, 1, 1, 1], [1, 0, 1, 1, 0], [0, 1, 1, 0, 0], [0, 0, 0, 0, 1]]


def free(tags):
    return CRFParameters(*(np.zeros(shape, np.float32) for shape in (tags, (tags, tags), tags)))


def random_crf(tags, scale=1.0):
    random = np.random.default_rng(tags)
    return CRFParameters(
        *(scale * random.normal(size=shape).astype(np.float32) for shape in (tags, (tags, tags), tags))
    )


def added(first, second):
    return CRFParameters(first.start + second.start, first.transitions + second.transitions, first.end + second.end)


def is_legal(path):
    names = ["O"] + [["O", "B-a", "I-a", "B-b", "I-b"][tag] for tag in path]
    return all(not now.startswith("I") or before[2:] == now[2:] for before, now in itertools.pairwise(names))


def all_paths(start, transitions, end, emissions, constrained):
    """Each path's score. It serves NumPy arrays and tensors alike."""
    paths = itertools.product(range(len(start)), repeat=len(emissions))
    return {
        path: start[path[0]]
        + sum(emissions[at][tag] for at, tag in enumerate(path))
        + sum(transitions[before][now] for before, now in itertools.pairwise(path))
        + end[path[-1]]
        for path in paths
        if not constrained or is_legal(path)
    }


def torch_crf(constraints, learnt):
    crf = CRF(constraints)
    parts = {"start_transitions": learnt.start, "transitions": learnt.transitions, "end_transitions": learnt.end}
    crf.load_state_dict({name: torch.tensor(value) for name, value in parts.items()})
    return crf


@pytest.fixture(params=["numpy", "onnx"])
def decode(request, tmp_path):
    def in_onnx(parameters, emissions, mask):
        graph, shape = Graph({}), ("batch", "length", len(parameters.start))
        inputs = graph.input("emissions", FLOAT, shape), graph.input("mask", INT64, shape[:2])
        tags, marginals = decoder.decode(graph, parameters, *inputs)
        graph.output("tags", tags, INT64, shape[:2])
        graph.output("marginals", marginals, FLOAT, shape)
        ir.save(ir.Model(graph.graph, ir_version=10), tmp_path / "crf.onnx")
        outputs = Session(tmp_path / "crf.onnx")({"emissions": emissions.astype(np.float32), "mask": mask})
        return outputs["tags"], outputs["marginals"]

    return in_onnx if request.param == "onnx" else CRFParameters.decode


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1.0, 40.0])
@pytest.mark.parametrize(("tags", "constrained"), [(3, False), (5, True)])
def test_loss_and_gradients_equal_enumeration_whatever_holes_the_mask_has(tags, constrained, scale):
    crf = torch_crf(bio.constraints(2) if constrained else free(tags), random_crf(tags))
    mask = torch.tensor(MASKS).bool()
    emissions = (scale * torch.randn(4, 5, tags, generator=torch.Generator().manual_seed(0))).requires_grad_()
    gold_paths = [(0, 1, 2, 2, 1), (1, 2, 0), (1, 1), (1,)]
    gold = torch.full((4, 5), -100).masked_scatter(mask, torch.tensor(sum(gold_paths, ())))

    expected = []
    learnt = [each.double() for each in (crf.start_transitions, crf.transitions, crf.end_transitions)]
    for row, path in enumerate(gold_paths):
        scores = all_paths(*learnt, emissions[row, mask[row]].double(), constrained)
        expected.append(torch.stack(list(scores.values())).logsumexp(0) - scores[path])
    actual, expected = crf(emissions, gold, mask), torch.stack(expected).float()
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)
    leaves, sample_weights = [emissions, *crf.parameters()], torch.tensor([0.1, 0.2, 0.3, 0.4])
    gradients = (torch.autograd.grad(each @ sample_weights, leaves) for each in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1.0, 40.0])
def test_a_partial_loss_and_its_gradients_sum_over_the_allowed_paths_by_their_weights(scale):
    crf, mask, random = torch_crf(bio.constraints(2), random_crf(5)), torch.tensor(MASKS).bool(), torch.manual_seed(0)
    emissions = (scale * torch.randn(4, 5, 5, generator=random)).requires_grad_()
    allowed = (torch.rand(4, 5, 5, generator=random) < 0.5) | (torch.arange(5) == 1)
    allowed = allowed * torch.where(torch.rand(4, 5, 5, generator=random) < 0.5, 0.3, 1.0)
    learnt, expected = [each.double() for each in (crf.start_transitions, crf.transitions, crf.end_transitions)], []
    for row, kept in enumerate(mask):
        scores = all_paths(*learnt, emissions[row, kept].double(), constrained=True)
        weights = {path: allowed[row, kept][range(len(path)), path].double().prod() for path in scores}
        agreeing = [score + weights[path].log() for path, score in scores.items() if weights[path]]
        expected.append(torch.stack(list(scores.values())).logsumexp(0) - torch.stack(agreeing).logsumexp(0))
    actual, expected = crf(emissions, torch.zeros(4, 5).long(), mask, allowed), torch.stack(expected).float()
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)
    gradients = (torch.autograd.grad(each.sum(), [emissions, *crf.parameters()]) for each in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


def test_special_tokens_do_not_reach_the_loss():
    tags = torch.tensor([[-100, 1, 0, -100], [-100] * 4])
    assert CRF(free(3))(torch.zeros(2, 4, 3), tags, tags >= 0).tolist() == pytest.approx([2 * math.log(3), 0])


@pytest.mark.parametrize(("tags", "constrained"), [(3, False), (5, True)])
def test_paths_and_marginals_equal_enumeration(decode, tags, constrained):
    learnt, mask = random_crf(tags), np.array([*MASKS, [0] * 5])
    emissions = 2 * np.random.default_rng(1).normal(size=(5, 5, tags))
    paths, marginals = decode(added(learnt, bio.constraints(2)) if constrained else learnt, emissions, mask)

    assert (paths[mask == 0] == -1).all()
    assert (marginals[mask == 0] == 0).all()
    for row, kept in enumerate(np.array(MASKS, bool)):
        scores = all_paths(learnt.start, learnt.transitions, learnt.end, emissions[row, kept], constrained)
        assert tuple(paths[row, kept]) == max(scores, key=scores.get)
        expected, total = np.zeros((kept.sum(), tags)), logsumexp(list(scores.values()))
        for path, score in scores.items():
            expected[range(len(path)), path] += math.exp(score - total)
        np.testing.assert_allclose(marginals[row, kept], expected, atol=1e-5)


def test_transitions_decide_the_path(decode):
    parameters = free(3)
    parameters.transitions[0, 2] = -5
    assert decode(parameters, np.array([[[1, 0.5, 0], [0, 0, 2]]]), np.ones((1, 2), np.int64))[0].tolist() == [[1, 2]]


def test_an_entity_cannot_start_with_an_i_tag(decode):
    emissions = np.array([[[0, 1, 500.0], [0, 0, 500]]])
    assert decode(bio.constraints(1), emissions, np.ones((1, 2), np.int64))[0].tolist() == [[1, 2]]


@pytest.mark.parametrize("decode", ["onnx"], indirect=True)
def test_the_graph_keeps_its_precision_on_long_rows(decode):
    parameters, mask = added(random_crf(9), bio.constraints(4)), np.ones((2, 512), np.int64)
    emissions = (50 + 3 * np.random.default_rng(0).normal(size=(2, 512, 9))).astype(np.float32)
    paths, marginals = decode(parameters, emissions, mask)
    true_paths, true_marginals = parameters.decode(emissions, mask)
    np.testing.assert_array_equal(paths, true_paths)
    np.testing.assert_allclose(marginals, true_marginals, atol=1e-5)
