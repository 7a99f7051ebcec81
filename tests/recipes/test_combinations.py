"""Features that know nothing of each other work together, and each keeps its effect."""

import json
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from transformers import AutoModel

import recipes
from tests.labelled import TOPICS, blob_rows, topic_rows
from tests.support import best_bytes, best_weights, dying_after, losses
from trainers import InputError, Predictor
from trainers.engine.learner import GradientLearner

pytestmark = pytest.mark.slow

NAMES = {"LOC": ["oslo", "lima"], "ORG": ["bank", "labs"], "PER": ["zorvan", "a19"]}


@pytest.fixture(scope="module")
def train(tiny_bert, tmp_path_factory):
    """Return a function that runs a recipe quickly, in a new folder."""
    encoder = {"model": tiny_bert, "lr": 3e-3, "other_lr": 2e-2, "max_length": 32, "precision": "fp32"}
    own = {"text": {**encoder, "few_shot": "no"}, "ner": encoder, "tabular": {"hidden_sizes": 16, "lr": 0.03}}

    def run(recipe, rows, **settings):
        common = {"max_steps": 40, "backend": "torch", "export": "none", "output_dir": tmp_path_factory.mktemp(recipe)}
        if isinstance(rows[0].get("label"), list):
            common["multi_label"] = True
        return getattr(recipes, recipe).run({"train": rows, **common, **own[recipe], **settings})

    return run


@pytest.fixture
def training_sets():
    """What each model of a run is fitted on: the folds' first, and then its own."""
    sets, fit = [], GradientLearner.fit

    def recording(learner, data, *others):
        sets.append(data)
        return fit(learner, data, *others)

    with mock.patch.object(GradientLearner, "fit", recording):
        yield sets


@pytest.fixture(scope="module")
def table_teacher(train):
    return train("tabular", blob_rows(150, 1, spread=0.3), export="onnx").output_dir


def entity_rows(count, seed=0, types=tuple(NAMES)):
    random, rows = np.random.default_rng(seed), []
    for _ in range(count):
        text, spans = "", []
        for kind in random.choice(list(NAMES), 2):
            text += " ".join(random.choice(["the", "and", "in", "to", "for", "at"], 2)) + " "
            name = random.choice(NAMES[kind])
            spans += [[len(text), len(text) + len(name), str(kind)]] * (kind in types)
            text += name + " "
        rows.append({"text": text.strip(), "spans": spans})
    return rows


def inputs(rows):
    return [{name: value for name, value in row.items() if name not in ("label", "spans")} for row in rows]


def scores(run, rows, label):
    return np.array([answer["scores"][label] for answer in Predictor.load(run.output_dir).predict(inputs(rows))])


def unclear_rows(count, seed, several=False):
    """A tenth of the rows are rare, and lie among the others."""
    random = np.random.default_rng(seed)
    is_rare = np.arange(count) % 10 == 0
    labels = [["rare"] if each else ["common"] for each in is_rare]
    numbers = random.normal(size=count) + is_rare
    return [{"x": x, "label": label if several else label[0]} for x, label in zip(numbers, labels, strict=True)]


# Class weights and label smoothing


@pytest.mark.parametrize(("several", "has_teacher"), [(True, False), (False, True), (True, True)])
def test_class_weights_raise_a_rare_labels_probability(train, several, has_teacher):
    rows, settings = unclear_rows(300, 0, several), {"dev_fraction": 0, "export": "onnx", "max_steps": 80}
    if has_teacher:
        settings |= {"teacher": train("tabular", unclear_rows(300, 1, several), **settings).output_dir, "augment": 1}
    plain, balanced = (train("tabular", rows, **settings, class_weights=each) for each in ("none", "balanced"))
    assert 2 * scores(plain, rows, "rare").mean() < scores(balanced, rows, "rare").mean() < 0.55


def test_class_weights_balance_the_labels_that_the_teacher_has_with_the_one_that_it_lacks(train):
    """The inputs tell nothing, so balanced classes are equally likely."""
    rows = [{"x": at, "label": "aaaabbc"[at % 7]} for at in range(140)]
    teacher = train("tabular", [row for row in rows if row["label"] != "c"], dev_fraction=0, export="onnx")
    settings = {"hidden_sizes": 0, "dev_fraction": 0, "max_steps": 150, "export": "onnx", "augment": 5}
    pool = [{"x": at + 0.5} for at in range(140)]
    student = train("tabular", rows, teacher=teacher.output_dir, unlabelled=pool, class_weights="balanced", **settings)
    assert [scores(student, rows, label).mean() for label in "abc"] == pytest.approx([1 / 3] * 3, abs=0.08)


@pytest.mark.parametrize(("several", "has_teacher"), [(True, False), (False, True)])
def test_label_smoothing_holds_the_loss_above_the_entropy_of_the_smoothed_labels(
    train, table_teacher, several, has_teacher
):
    rows = [{**row, "label": [row["label"]] if several else row["label"]} for row in blob_rows(150, spread=0.2)]
    settings = {"teacher": table_teacher, "augment": 0} if has_teacher else {}
    plain, smoothed = (train("tabular", rows, **settings, label_smoothing=each, max_steps=80) for each in (0, 0.4))
    shares = np.array([0.8, 0.2] if several else [0.6 + 0.4 / 3, 0.4 / 3, 0.4 / 3])
    entropy = -(shares * np.log(shares)).sum()
    assert min(losses(plain.output_dir)) < entropy < min(losses(smoothed.output_dir))
    assert smoothed.metrics.dev["micro_f1" if several else "accuracy"] > 0.9


# Few-shot

UNTRAINED = {"few_shot": "yes", "optimizer": "none", "max_steps": 1}


def test_few_shot_knows_several_labels_before_any_step(train):
    rows, test = ([{**row, "label": [row["label"]]} for row in topic_rows(*each)] for each in ((8, 0), (20, 1)))
    few_shot, usual = (train("text", rows, test=test, **UNTRAINED | {"few_shot": each}) for each in ("yes", "no"))
    assert few_shot.metrics.test.micro_f1 > 0.7 > usual.metrics.test.micro_f1
    assert few_shot.metrics.train.examples == len(rows)


def test_few_shot_knows_pairs_by_their_second_text_before_any_step(train):
    rows, test = (
        [{**row, "text": "s", "pair": row["text"]} for row in topic_rows(*each)] for each in ((8, 0), (20, 1))
    )
    assert train("text", rows, test=test, pair_column="pair", **UNTRAINED).metrics.test.accuracy > 0.7


@pytest.mark.parametrize("layers", [0, 1])
def test_few_shot_takes_its_class_means_from_the_layers_that_stay(train, layers):
    run = train("text", topic_rows(8), test=topic_rows(20, 1), layers=layers, pool="mean", **UNTRAINED)
    assert run.metrics.test.accuracy > 0.7
    assert not [name for name in best_weights(run.output_dir) if f"layers.{layers}." in name]


def test_few_shot_learns_from_a_teacher_what_its_labels_do_not_tell(train, run_of):
    mute = [{"text": "s t u v"[: 1 + 2 * at], "label": label} for at, label in enumerate(TOPICS)]
    settings = {"test": topic_rows(20, 5), "few_shot": "yes", "dev_fraction": 0}
    alone = train("text", mute, **settings)
    student = train("text", mute, **settings, teacher=run_of("text"), unlabelled=inputs(topic_rows(30, 4)), augment=0)
    assert alone.metrics.test.accuracy < 0.7 and student.metrics.test.accuracy > 0.85


# A teacher with folds


def test_every_example_is_scored_in_folds_if_the_teacher_learnt_from_other_data(train, run_of):
    cv = train("text", topic_rows(15, 7), teacher=run_of("text"), augment=1, folds=3).metrics.cv
    assert (cv.examples, cv.overlap) == (45, 0) and cv.accuracy > 0.85


def test_what_a_teacher_has_learnt_by_heart_is_not_scored_in_folds(train):
    random = np.random.default_rng(0)
    noise = [{**dict(zip("uvwxyz", random.normal(size=6), strict=True)), "label": "ab"[at % 2]} for at in range(160)]
    large = {"hidden_sizes": 128, "dropout": 0, "max_steps": 200}
    teacher = train("tabular", noise[:60], dev_fraction=0, export="onnx", **large).output_dir
    assert Predictor.load(teacher).evaluate(noise[:60])["accuracy"] > 0.95

    cv = train("tabular", noise, teacher=teacher, augment=2, folds=3, **large).metrics.cv
    assert (cv.examples, cv.overlap) == (100, 0) and cv.accuracy < 0.65
    with pytest.raises(InputError, match=r"--folds 3 needs .* is new to the model"):
        train("tabular", noise[:60], teacher=teacher, folds=3)


# A teacher with other labels


def without_label(rows, label):
    if isinstance(rows[0]["label"], str):
        return [row for row in rows if row["label"] != label]
    return [{**row, "label": [each for each in row["label"] if each != label]} for row in rows]


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("recipe", ["text", "tabular"])
def test_a_student_learns_the_label_that_its_teacher_lacks(train, recipe, several):
    def rows(count, seed):
        made = topic_rows(count // 3, seed) if recipe == "text" else blob_rows(count, seed, spread=0.3)
        return [{**row, "label": [row["label"]]} for row in made] if several else made

    lacking = "labs wins" if recipe == "text" else "c"
    teacher = train(recipe, without_label(rows(90, 1), lacking), export="onnx").output_dir
    settings = {"teacher": teacher, "test": rows(90, 2), "dev_fraction": 0, "max_steps": 80}
    for more in ({"augment": 4}, {"augment": 1, "unlabelled": inputs(rows(150, 3))}):
        per_class = train(recipe, rows(45, 0), **settings, **more).metrics.test.per_class
        assert len(per_class) == 3 and min(each["f1"] for each in per_class.values()) > 0.8, more


@pytest.fixture(scope="module")
def teacher_without_people(train):
    return train("ner", entity_rows(60, 1, ["LOC", "ORG"]), export="onnx").output_dir


@pytest.mark.parametrize("head", ["crf", "softmax", "span"])
@pytest.mark.parametrize(
    "more", [{"augment": 3}, {"augment": 1, "unlabelled": inputs(entity_rows(90, 3))}], ids=["copies", "unlabelled"]
)
def test_a_student_learns_the_type_of_entity_that_its_teacher_lacks(train, teacher_without_people, head, more):
    settings = {"teacher": teacher_without_people, "test": entity_rows(40, 2), "dev_fraction": 0, "max_steps": 70}
    per_type = train("ner", entity_rows(30), head=head, **settings, **more).metrics.test.per_type
    assert per_type.keys() == NAMES.keys() and min(each["f1"] for each in per_type.values()) > 0.85


def test_an_earlier_models_types_stay_although_neither_train_nor_the_teacher_marks_them(train, teacher_without_people):
    teacher = train("ner", entity_rows(60, 4, ["PER"]), export="onnx").output_dir
    settings = {"init_from": teacher_without_people, "partial": True, "teacher": teacher, "augment": 5}
    student = train("ner", entity_rows(30, 0, ["PER"]), test=entity_rows(40, 2), dev_fraction=0, **settings)
    per_type = student.metrics.test.per_type
    assert per_type.keys() == NAMES.keys() and min(each["f1"] for each in per_type.values()) > 0.85


def test_a_large_pool_does_not_teach_that_the_label_which_the_teacher_lacks_is_absent(train, training_sets):
    """Only the rows with that label have a high z, so no copy that is said to lack it may have one."""
    rows = [{**row, "label": [row["label"]]} for row in blob_rows(60, spread=0.1)]
    teacher = train("tabular", without_label(rows, "c"), max_steps=1, dev_fraction=0, export="onnx").output_dir
    pool = inputs(blob_rows(300, 1, spread=0.1))
    train("tabular", rows, teacher=teacher, unlabelled=pool, augment=4, max_steps=1, dev_fraction=0)
    data = training_sets[-1]
    said_to_lack_it = [row for row in data.rows() if row["label_weights"][2] and not row["targets"][2]]
    assert len(said_to_lack_it) == 40 * 5 and data.task.collate(said_to_lack_it)["features"][:, 2].max() < 1


def test_tags_that_nobody_knows_cannot_be_smoothed_or_weighted(train, teacher_without_people):
    settings = {"teacher": teacher_without_people, "head": "softmax", "label_smoothing": 0.1, "dry_run": True}
    train("ner", entity_rows(30), **settings)
    with pytest.raises(InputError, match="needs a label for each unit"):
        train("ner", entity_rows(30), **settings, unlabelled=inputs(entity_rows(9, 3)))


def test_a_student_leaves_out_the_labels_that_only_its_teacher_has(train, run_of):
    rows, test = (without_label(topic_rows(15, seed), "labs wins") for seed in (7, 8))
    student = train("text", rows, test=test, teacher=run_of("text"), unlabelled=inputs(topic_rows(9, 9)), augment=1)
    assert student.metrics.test.per_class.keys() == {"LimaBank", "oslo_visit"} and student.metrics.test.accuracy > 0.9


def test_a_student_leaves_out_the_types_of_entity_that_only_its_teacher_has(train, teacher_without_people):
    rows, test = (entity_rows(30, seed, ["LOC"]) for seed in (0, 2))
    student = train("ner", rows, test=test, teacher=teacher_without_people, augment=2)
    assert student.metrics.test.per_type.keys() == {"LOC"} and student.metrics.test.f1 > 0.9


# Tables


@pytest.mark.parametrize("network", [{}, {"hidden_sizes": None, "lr": None}], ids=["plain", "ensemble"])
def test_a_student_learns_from_unlabelled_rows_what_its_labels_do_not_tell(train, table_teacher, network):
    rows = [{**row, "label": "abc"[at // 3 % 3]} for at, row in enumerate(blob_rows(27, 5))]
    settings = {"test": blob_rows(90, 2, spread=0.3), "dev_fraction": 0, "label_smoothing": 0, **network}
    alone = train("tabular", rows, **settings)
    pool = [dict(reversed(row.items())) for row in inputs(blob_rows(200, 3))]
    student = train("tabular", rows, **settings, teacher=table_teacher, unlabelled=pool, augment=1, export="onnx")
    assert alone.metrics.test.accuracy < 0.7 and student.metrics.test.accuracy > 0.9
    assert json.loads((student.output_dir / "review.json").read_bytes())["teacher"]["agreement"] > 0.9


def test_a_student_of_a_table_with_several_labels_follows_its_teacher(train, run_of):
    rows = [{**row, "label": [["x"], ["y"], []][at // 3 % 3]} for at, row in enumerate(blob_rows(27, 5))]
    test = [{**row, "label": ["x"] * (row["x"] > 1) + ["y"] * (row["y"] < 1)} for row in blob_rows(90, 2, spread=0.3)]
    settings = {"teacher": run_of("several"), "unlabelled": inputs(blob_rows(200, 3)), "augment": 1, "dev_fraction": 0}
    assert train("tabular", rows, test=test, **settings).metrics.test.micro_f1 > 0.9


def test_a_teacher_of_a_table_needs_the_same_columns_so_that_its_rows_are_never_held_out(train, table_teacher):
    with pytest.raises(InputError, match="only one reads 'z' as numeric"):
        train("tabular", blob_rows(60), teacher=table_teacher, drop_columns="z")
    wider = [{"colour": ["red", "green", None, "blue"][at % 4], **row} for at, row in enumerate(blob_rows(90, 0, 0.3))]
    with pytest.raises(InputError, match="only one reads 'colour' as categorical"):
        train("tabular", wider, teacher=table_teacher)
    assert train("tabular", wider, teacher=table_teacher, drop_columns="colour", augment=2).metrics.dev.accuracy > 0.9


def test_the_estimator_for_tables_takes_a_teacher(table_teacher):
    table = pd.DataFrame(blob_rows(60, spread=0.3))
    settings = {"hidden_sizes": 16, "max_steps": 60, "lr": 0.03, "dev_fraction": 0, "backend": "torch"}
    X, noise = table[["x", "y", "z"]], np.array(list("abc"))[np.arange(60) // 3 % 3]
    alone = recipes.TabularClassifier(**settings).fit(X, noise)
    student = recipes.TabularClassifier(**settings, teacher=table_teacher, augment=5).fit(X, noise)
    assert alone.score(X, table["label"]) < 0.7 and student.score(X, table["label"]) > 0.9


def test_self_training_on_a_table_is_kept_where_it_gains(train, training_sets):
    def rows(count, seed):
        """Add many columns of noise, which a few labelled rows cannot tell from the three that matter."""
        noise = np.random.default_rng(seed).normal(size=(count, 12))
        columns = [{f"n{at}": each for at, each in enumerate(numbers)} for numbers in noise]
        return [more | row for more, row in zip(columns, blob_rows(count, seed, spread=0.4), strict=True)]

    settings = {"dev": rows(150, 1), "test": rows(300, 2), "hidden_sizes": 0, "max_steps": 30, "lr": 0.2}
    alone = train("tabular", rows(15, 0), **settings)
    self_trained = train("tabular", rows(15, 0), **settings, unlabelled=inputs(rows(300, 3)))
    assert self_trained.metrics.test.accuracy > alone.metrics.test.accuracy
    assert len(training_sets[-1].labelled.examples) == pytest.approx(15 + 0.6 * 300, abs=4)


def test_self_training_gives_unlabelled_rows_several_labels(train, training_sets):
    def labels_of(row):
        return ["x"] * (float(row["x"]) > 1) + ["y"] * (float(row["y"]) < 1)

    rows = [{**row, "label": labels_of(row)} for row in blob_rows(45, spread=0.2)]
    train("tabular", rows, unlabelled=inputs(blob_rows(90, 1, spread=0.2)), dev_fraction=0.2)
    second = training_sets[1]
    added = list(second.labelled.examples)[len(second.gold.examples) :]
    assert Counter(each.label for each in added) == {("x", "y"): 18, ("y",): 18, (): 18}
    assert [each.labels for each in added] == [labels_of(each.cells) for each in added]


# FGM


def test_fgm_changes_the_upper_layers_and_leaves_the_frozen_ones(train, tiny_bert):
    plain, adversarial = (
        best_weights(train("text", topic_rows(8), freeze_layers=1, fgm=radius, max_steps=4, dropout=0).output_dir)
        for radius in (0, 1)
    )
    changed = {name for name in plain if not np.array_equal(plain[name], adversarial[name])}
    assert changed == {name for name in plain if ".layers.1." in name or name.startswith("head.")}
    words = AutoModel.from_pretrained(tiny_bert).embeddings.word_embeddings.weight.detach()
    np.testing.assert_array_equal(adversarial["encoder.embeddings.words.weight"], words)


# --augment without a teacher


def marked_rows(kind):
    """Return the recipe, and rows in which every word and number is that row's own. It shows the class too."""
    rows = []
    for at in range(30):
        label = "ab"[at % 2]
        text = " ".join(f"{label}{part}{at:02}" for part in "wxyz")
        rows.append(
            {
                "text": {"text": text, "label": label},
                "pairs": {"text": text, "pair": f"{label}p{at:02}", "label": label},
                "entities": {"text": text, "spans": [[5, 9, label]]},
                "table": {**dict.fromkeys("wxyz", 1000.5 * (1 + at % 2) + at), "label": label},
            }[kind]
        )
    recipe = {"entities": "ner", "table": "tabular"}.get(kind, "text")
    return recipe, rows, {"pair_column": "pair"} if kind == "pairs" else {}


def parts_of(examples):
    return {part for example in examples for text in example.inputs for part in (text or "").split()}


@pytest.mark.parametrize("kind", ["text", "pairs", "entities", "table"])
def test_copies_keep_their_labels_and_have_nothing_of_what_is_held_out(train, training_sets, kind):
    recipe, rows, settings = marked_rows(kind)
    run = train(recipe, rows, **settings, augment=3, folds=2, dev_fraction=0.2, max_steps=1)
    assert (run.metrics.train.examples, run.metrics.cv.examples, run.metrics.dev.examples) == (24, 24, 6)
    assert [len(data.gold.examples) for data in training_sets] == [12, 12, 24]
    for data in training_sets:
        gold, examples = list(data.gold.examples), list(data.labelled.examples)
        assert Counter(label for each in examples for label in each.labels) == dict.fromkeys("ab", 2 * len(gold))
        assert len(data.rows()) == len(examples) and len({each.inputs for each in examples}) > 1.5 * len(gold)
        assert parts_of(examples) == parts_of(gold)
        for each in examples:
            if kind == "entities":
                assert [each.text[start:end][:-2] for start, end, _ in each.spans] == [f"{each.labels[0]}x"]
            else:
                assert parts_of([each]) <= parts_of(other for other in gold if other.label == each.label)


@pytest.mark.parametrize("kind", ["text", "entities", "table"])
def test_a_run_with_copies_resumes_exactly(train, tmp_path, kind):
    recipe, rows, settings = marked_rows(kind)
    settings |= {"augment": 2, "max_steps": 6, "save_steps": 2, "resume": True}
    whole = train(recipe, rows, **settings)
    with dying_after(3):
        train(recipe, rows, **settings, output_dir=tmp_path)
    with pytest.raises(InputError, match="--augment was 2"):
        train(recipe, rows, **settings | {"augment": 1}, output_dir=tmp_path)
    train(recipe, rows, **settings, output_dir=tmp_path)
    assert (best_bytes(tmp_path), losses(tmp_path)) == (best_bytes(whole.output_dir), losses(whole.output_dir))
