"""Each technique against its definition, written out with transformers' own BERT or with NumPy."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.utils.class_weight import compute_class_weight
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

import recipes
from tests.support import best_bytes, best_weights, cli, dying_after, history, losses, save_tiny_model, snapshot
from trainers import InputError, Predictor
from trainers.engine.learner import parameter_groups
from trainers.models.pretrained.loader import load_pretrained
from trainers.models.pretrained.post_norm import rename
from trainers.models.weights import initial_weights
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.targets.tags import Tags

TEXTS = ["visit oslo", "the bank wins", "my labs in lima", "oslo and lima", "zorvania wins the visit", "to the labs"]
LABELS = [0, 0, 0, 0, 1, 2]
TRAIN = [{"text": text, "label": "abc"[label]} for text, label in zip(TEXTS, LABELS, strict=True)]
RATE = 0.1
PLAIN_SGD = {"optimizer": "sgd", "lr": RATE, "other_lr": RATE, "schedule": "constant", "warmup_proportion": 0}
PLAIN_SGD |= {"weight_decay": 0, "max_grad_norm": 0, "dropout": 0, "precision": "fp32"}


def train(model, folder, **settings):
    settings = {**PLAIN_SGD, "max_steps": 1, "dev_fraction": 0, "few_shot": "no", "export": "none", **settings}
    return recipes.text.run({"train": TRAIN, "model": model, "output_dir": folder, **settings}).output_dir


class Reference:
    """The classifier at its first step, on the whole of TRAIN."""

    def __init__(self, folder):
        self.encoder = AutoModel.from_pretrained(folder, add_pooling_layer=False).eval()
        self.batch = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
        self.head = torch.tensor(initial_weights({"head.weight": (3, 32)}, seed=0)["head.weight"])

    def backward(self, weights=1, **options):
        real = self.batch.attention_mask[..., None]
        logits = ((self.encoder(**self.batch)[0] * real).sum(dim=1) / real.sum(dim=1)) @ self.head.T
        loss = (weights * functional.cross_entropy(logits, torch.tensor(LABELS), reduction="none", **options)).mean()
        loss.backward()
        return loss.item()

    def assert_stepped(self, run, factor=lambda name: 1):
        stepped = {
            name: (value - RATE * factor(name) * value.grad).detach().numpy()
            for name, value in self.encoder.named_parameters()
        }
        for name, value in rename(stepped).items():
            np.testing.assert_allclose(best_weights(run)[name], value, rtol=0, atol=3e-7, err_msg=name)


@pytest.mark.slow
def test_layer_decay_multiplies_the_rate_at_each_layer_down(tiny_bert, tmp_path):
    reference, factors = Reference(tiny_bert), {"embeddings": 0.25, "layer.0": 0.5, "layer.1": 1}
    reference.backward()
    reference.assert_stepped(
        train(tiny_bert, tmp_path, layer_decay=0.5), lambda name: next(factors[key] for key in factors if key in name)
    )


@pytest.mark.slow
def test_frozen_layers_stay_and_the_others_learn_as_before(tiny_bert, tmp_path):
    reference = Reference(tiny_bert)
    reference.backward()
    reference.assert_stepped(train(tiny_bert, tmp_path, freeze_layers=1), lambda name: "layer.1" in name)


@pytest.mark.slow
def test_a_frozen_layer_of_any_encoder_escapes_weight_decay_too(tmp_path):
    model = save_tiny_model(tmp_path / "model", "mpnet")
    before = best_weights(train(model, tmp_path / "before", optimizer="none"))
    after = best_weights(train(model, tmp_path / "after", optimizer="adamw", weight_decay=0.5, freeze_layers=1))
    moved = {name for name in before if not np.array_equal(before[name], after[name])}
    assert not [name for name in moved if "layer.0" in name or "embeddings" in name]
    assert {name for name in before if "layer.1" in name and "weight" in name} <= moved


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_fgm_adds_the_gradient_at_embeddings_moved_uphill(backend, tiny_bert, tmp_path):
    reference = Reference(tiny_bert)
    loss, words = reference.backward(), reference.encoder.get_input_embeddings().weight
    original = words.data.clone()
    words.data += 0.5 * words.grad / words.grad.norm()
    assert reference.backward() > loss
    words.data = original
    reference.assert_stepped(train(tiny_bert, tmp_path, fgm=0.5, backend=backend))
    assert losses(tmp_path) == pytest.approx([loss])


@pytest.mark.slow
def test_fgm_moves_frozen_embeddings_only_for_its_gradient(tiny_bert, tmp_path):
    reference = Reference(tiny_bert)
    reference.backward()
    words = reference.encoder.get_input_embeddings().weight
    original = words.data.clone()
    words.data += 0.5 * words.grad / words.grad.norm()
    reference.backward()
    words.data = original
    run = train(tiny_bert, tmp_path / "fgm", fgm=0.5, freeze_layers=1)
    reference.assert_stepped(run, lambda name: "layer.1" in name)

    # The second pass alone would double the step.
    doubled = best_weights(train(tiny_bert, tmp_path / "doubled", freeze_layers=1, lr=2 * RATE))
    learning = [name for name in doubled if name.startswith("encoder.layers.1.")]
    assert max(np.abs(best_weights(run)[name] - doubled[name]).max() for name in learning) > 1e-4


def test_fgm_is_refused_where_the_frozen_word_embeddings_have_an_unknown_name():
    shapes = {"encoder.model.embeddings.weight": (9, 4), "encoder.model.layer.0.weight": (4, 4), "head.weight": (2, 4)}
    with pytest.raises(InputError, match="--fgm 0"):
        parameter_groups(recipes.text.Config(fgm=1, freeze_layers=1, lr=1e-3).training_settings(), shapes)


@pytest.mark.slow
def test_under_fgm_frozen_weights_stay_exactly_as_they_were(tiny_bert, tmp_path):
    settings = {"optimizer": "adamw", "weight_decay": 0.5, "max_steps": 3}
    after = best_weights(train(tiny_bert, tmp_path, fgm=0.5, freeze_layers=1, **settings))
    before = load_pretrained(str(tiny_bert)).read_weights()
    moved = {name for name in after.keys() & before.keys() if not np.array_equal(before[name], after[name])}
    assert moved == {name for name in after if name.startswith("encoder.layers.1.")}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_the_gradient_of_frozen_embeddings_does_not_count_in_the_clipping_under_fgm(backend, tiny_bert, tmp_path):
    before = best_weights(train(tiny_bert, tmp_path / "before", optimizer="none"))
    after = best_weights(
        train(tiny_bert, tmp_path / "after", fgm=0.5, freeze_layers=1, max_grad_norm=0.01, backend=backend)
    )
    step = np.concatenate([(after[name] - before[name]).ravel() for name in before])
    assert np.linalg.norm(step) == pytest.approx(RATE * 0.01, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("smoothing", "weights"), [(0.2, "none"), (0, "balanced"), (0.2, "balanced")])
def test_smoothing_and_class_weights_are_torchs_and_scikit_learns(tiny_bert, tmp_path, smoothing, weights):
    reference, balanced = Reference(tiny_bert), compute_class_weight("balanced", classes=np.arange(3), y=LABELS)
    by_example = torch.tensor(balanced[LABELS]).float() if weights == "balanced" else 1
    loss = reference.backward(by_example, label_smoothing=smoothing)
    reference.assert_stepped(train(tiny_bert, tmp_path, label_smoothing=smoothing, class_weights=weights))
    assert losses(tmp_path) == pytest.approx([loss])


def test_with_smoothing_and_class_weights_a_common_class_is_still_aimed_at():
    target, rows = Classes("abc"), [{"labels": np.array(label)} for label in [0] * 98 + [1, 2]]
    batch = target.collate(rows, {})
    targets = target.smoothing_and_weighting(rows, 0.1, balanced=True)(batch)["targets"]
    assert np.array_equal(targets.argmax(axis=1), batch["labels"])


def test_class_weights_of_tags_count_units_and_not_their_later_tokens():
    tags, units = np.array([0, 1, 0, 2, 0, 0, 0]), np.array([0, 1, 0, 1, 1, 1, 0], bool)
    transform = Tags(["A"]).smoothing_and_weighting([{"gold_tags": tags, "unit_mask": units}], 0, balanced=True)
    balanced = compute_class_weight("balanced", classes=np.arange(3), y=[1, 2, 0, 0])
    targets = transform({"gold_tags": tags[None]})["tag_targets"]
    np.testing.assert_allclose(targets[0, [4, 1, 3]], np.diag(balanced), rtol=1e-6)


def test_a_soft_label_is_smoothed_and_weighted_as_a_mix_of_hard_ones():
    random, rows = np.random.default_rng(0), [{"labels": np.array(label)} for label in LABELS]
    soft, logits = random.dirichlet(np.ones(3), 6), torch.tensor(random.normal(size=(6, 3)))
    targets = Classes("abc").smoothing_and_weighting(rows, 0.2, balanced=True)({"targets": soft})["targets"]
    weights = compute_class_weight("balanced", classes=np.arange(3), y=LABELS)
    hard = [
        functional.cross_entropy(logits, torch.full([6], c), label_smoothing=0.2, reduction="none") for c in range(3)
    ]
    expected = (soft * weights * np.stack(hard, 1)).sum(axis=1)
    np.testing.assert_allclose(-(targets * logits.log_softmax(1).numpy()).sum(axis=1), expected, rtol=1e-5)


def test_smoothing_gives_nothing_to_a_class_that_is_ruled_out():
    batch = {"targets": np.array([[1, 0, 0], [1, 0, 0]]), "allowed_classes": np.array([[1, 1, 0], [1, 1, 1]], bool)}
    targets = Classes("abc").smoothing_and_weighting([], 0.3, balanced=False)(batch)["targets"]
    np.testing.assert_allclose(targets, [[0.85, 0.15, 0], [0.8, 0.1, 0.1]], rtol=1e-6)


@pytest.mark.parametrize("is_soft", [False, True])
@pytest.mark.parametrize(("smoothing", "balanced"), [(0.2, False), (0, True), (0.2, True)])
def test_each_of_several_labels_is_smoothed_and_weighted_as_a_choice_of_two_classes(smoothing, balanced, is_soft):
    random, target = np.random.default_rng(0), MultiLabel("abc")
    gold, logits = random.random((40, 3)) < [0.7, 0.3, 0.1], torch.tensor(random.normal(size=(40, 3)))
    given, known = (random.random((40, 3)), random.random((40, 3)) < 0.8) if is_soft else (gold * 1.0, 1)
    rows = [{"labels": each} for each in gold]
    batch = {"targets": given, "label_weights": known} if is_soft else target.collate(rows, {})
    batch = target.smoothing_and_weighting(rows, smoothing, balanced)(batch)
    targets, weights = (torch.tensor(batch[name]).double() for name in ("targets", "label_weights"))
    ours = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")

    two_logits = torch.stack([0 * logits, logits], 1)
    if_absent, if_present = (
        functional.cross_entropy(
            two_logits, torch.full([40, 3], c), label_smoothing=smoothing, reduction="none"
        ).numpy()
        for c in range(2)
    )
    of_positives = compute_class_weight("balanced", classes=np.arange(3), y=gold.nonzero()[1]) if balanced else 1
    np.testing.assert_allclose(ours, known * (given * of_positives * if_present + (1 - given) * if_absent), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_the_moving_average_is_what_is_scored_and_exported(tmp_path, backend):
    command = ["tabular", "--backend", backend, "--max-steps", 4, "--save-steps", 1, "--keep-checkpoints", 4]
    assert cli(*command, "--ema", 0.8, "--lr", 0.3, "--output-dir", tmp_path / "ema").status == 0
    assert cli(*command, "--lr", 0.3, "--output-dir", tmp_path / "plain").status == 0
    assert losses(tmp_path / "ema") == losses(tmp_path / "plain")

    steps = [load_file(tmp_path / f"plain/checkpoints/checkpoint-{step}/model.safetensors") for step in range(1, 5)]
    for name, value in best_weights(tmp_path / "ema").items():
        average = np.average([each[name] for each in steps], axis=0, weights=[0.8**3, 0.8**2, 0.8, 1])
        np.testing.assert_allclose(value, average, rtol=0, atol=1e-6)
    examples = json.loads((tmp_path / "ema/examples.json").read_text())["examples"]
    answers = Predictor.load(tmp_path / "ema").predict([example["cells"] for example in examples])
    right = np.mean([answer["label"] == example["label"] for answer, example in zip(answers, examples, strict=True)])
    assert history(tmp_path / "ema")[-1]["dev"]["accuracy"] == right


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "text --layer-decay 0.7 --fgm --ema 0.9 --label-smoothing 0.1 --class-weights balanced",
        "ner --head span --freeze-layers 1 --ema",
        "ner --head softmax --fgm --class-weights balanced --label-smoothing 0.1 --precision fp16",
    ],
)
def test_techniques_survive_a_resume(tiny_bert, tmp_path, flags):
    command = [*flags.split(), "--model", tiny_bert, "--max-steps", 7, "--batch-size", 50, "--save-steps", 2]
    command += ["--export", "none", "--resume", "--output-dir"]
    assert cli(*command, tmp_path / "unbroken").status == 0
    for step in (3, 5):
        with dying_after(step):
            cli(*command, tmp_path / "broken")
    assert "Resuming after step 4" in cli(*command, tmp_path / "broken").err
    assert best_bytes(tmp_path / "broken") == best_bytes(tmp_path / "unbroken")
    assert history(tmp_path / "broken") == history(tmp_path / "unbroken")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("text --freeze-layers 3", "--freeze-layers must be at most 2"),
        ("text --freeze-layers 2 --layer-decay 0.9", "leaves no layer for --layer-decay"),
        ("text --layer-decay 1.1", "--layer-decay must be at most 1"),
        ("text --ema --optimizer none", "--ema does nothing"),
        ("text --ema 1", "--ema must be below 1"),
        ("ner --label-smoothing 0.1", "the crf head has none"),
        ("ner --head span --class-weights balanced", "the span head has none"),
        ("ner --head softmax --crf-lr 0.1", "rate of a CRF, and the softmax head has none"),
        ("ner --head span --crf-lr 0", "rate of a CRF, and the span head has none"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_before_anything_is_written(tiny_bert, tmp_path, flags, message):
    output = cli(*flags.split(), "--model", tiny_bert, "--output-dir", tmp_path / "run")
    assert (output.status, message in output.err, (tmp_path / "run").exists()) == (2, True, False)


@pytest.mark.slow
def test_an_encoder_without_layers_of_its_own_is_refused_before_a_run_is_overwritten(tmp_path):
    model = save_tiny_model(tmp_path / "model", "albert")
    before = snapshot(train(model, tmp_path / "run"))
    with pytest.raises(InputError, match="weights of their own"):
        train(model, tmp_path / "run", layer_decay=0.8, overwrite=True)
    assert snapshot(tmp_path / "run") == before
