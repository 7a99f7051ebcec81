import pytest

from optim.groups import Rates, decays, describe_groups, group_parameters


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("encoder.embeddings.LayerNorm.weight", (8,)),
        ("embeddings.layerNorm.weight", (8,)),
        ("norm.gamma", (8,)),
        ("block.beta", (1, 8)),
        ("ln_f.weight", (8,)),
        ("1.weight", (8,)),
        ("image.layer_norm.weight", (4, 8)),
        ("attention.r_w_bias", (2, 4)),
        ("bias", (8,)),
    ],
)
def test_biases_and_normalisation_weights_do_not_decay_however_they_are_spelt(name, shape):
    assert not decays(name, shape)


@pytest.mark.parametrize("name", ["weight", "head.weight", "normal_projection.weight", "crf.transitions"])
def test_matrices_decay(name):
    assert decays(name, (8, 8))


def test_every_parameter_is_in_one_group_at_its_layers_rate():
    shapes = {"encoder.a.weight": (3, 2), "encoder.a.bias": (3,), "crf.transitions": (5, 5), "crf_like.weight": (2, 2)}
    groups = group_parameters(shapes, Rates(encoder=1e-5, crf=1e-2, other=1e-3), weight_decay=0.1)
    assert [(group.parameters, group.size, group.rate, group.weight_decay) for group in groups] == [
        (("encoder.a.weight",), 6, 1e-5, 0.1),
        (("encoder.a.bias",), 3, 1e-5, 0.0),
        (("crf.transitions",), 25, 1e-2, 0.1),
        (("crf_like.weight",), 4, 1e-3, 0.1),
    ]
    assert describe_groups(groups).splitlines()[3].split() == ["crf,", "decay", "1", "25", "0.01", "0.1"]
