"""An export publishes no training value, and another program can still make a table's features."""

import json
import re
import shutil
import unicodedata
from collections import Counter
from itertools import pairwise
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

import recipes
from tests.labelled import blob_rows
from tests.support import ROOT, close_to, manifest, snapshot, succeed
from tests.tables import PERSONAL, personal_rows
from trainers import Predictor
from trainers.data.examples import Columns, Dataset, TableExample
from trainers.models.encoders.bins import without_rare_values
from trainers.onnx.heads import REFERENCES
from trainers.runs.manifest import file_checksum, read_manifest, verify_checksums, write_checksums
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_privacy import readable_categories, rounded_range

ROWS = personal_rows()
PRIVATE = ["@example.org", "zebulon", "quackenbush", "lighthouse", str(ROWS[0]["salary"]), str(ROWS[-1]["salary"])]
BUNDLES = ["web", "server", "paddlejs"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("personal")
    return recipes.tabular.run({"train": ROWS, **PERSONAL, "export": BUNDLES, "output_dir": folder}).output_dir


def found_in(folder, values):
    files = {name: content.lower() for name, content in snapshot(folder).items()}
    return {(name, value) for name in files for value in values if value.lower().encode() in files[name]}


@pytest.mark.slow
def test_only_the_common_categories_of_small_columns_can_be_read(run):
    assert set(manifest(run)["bundles"]) == set(BUNDLES)
    assert found_in(run / "export", [*PRIVATE, str(run)]) == set()
    assert {value for _, value in found_in(run, PRIVATE)} == set(PRIVATE)
    assert manifest(run)["preprocessing"]["categories"] == {"plan": ["basic", "gold"], "job": [None, "clerk", "nurse"]}


@pytest.mark.slow
def test_a_program_that_follows_the_docs_gets_the_answers_of_predictor(run):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/exports.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(code, docs := {})
    hash_of, fitted = docs["hash_of"], manifest(run)["preprocessing"]

    def has_term(row):
        words = re.findall(r"[^\W_]+|[!?]", unicodedata.normalize("NFKC", row["note"]).lower())
        return {hash_of("note", term) for term in [*words, *map(" ".join, pairwise(words))]}.__contains__

    def from_manifest(row):
        features = [row["salary"]]
        for name in fitted["columns"]["categorical"]:
            features += [each == (row[name] and hash_of(name, row[name])) for each in fitted["category_hashes"][name]]
        terms = np.float32(list(map(has_term(row), fitted["term_hashes"]["note"])))
        return [*features, *terms / np.linalg.norm(terms)]

    def from_table_json(row, column, median=None, category=False, category_hash=None, term_hash=None):
        if term_hash:
            return has_term(row)(term_hash) / np.sqrt(sum(map(has_term(row), fitted["term_hashes"]["note"])))
        return row[column] if median else row[column] == category or hash_of(column, row[column]) == category_hash

    rows = [*ROWS[:9], ROWS[0] | {"email": "new@example.org", "note": "ＺＥＢＵＬＯＮ wants more!"}]
    features = np.float32(list(map(from_manifest, rows)))
    (probabilities,) = onnxruntime.InferenceSession(run / "export/model.onnx").run(None, {"features": features})
    expected = [list(answer["scores"].values()) for answer in Predictor.load(run).predict(rows)]
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    listed = json.loads((run / "export/paddlejs/table.json").read_bytes())["features"]
    np.testing.assert_allclose([[from_table_json(row, **each) for each in listed] for row in rows], features, 1e-6)


@pytest.mark.parametrize(
    ("counts", "readable"),
    [
        ({"a": 5, "b": 9, "rare": 4, None: 1}, {"a", "b", None}),
        ({f"shop {at}": 5 for at in range(20)}, {None, *(f"shop {at}" for at in range(20))}),
        ({f"customer {at}": 50 for at in range(21)}, set()),
        ({"Ada": 6, "Bo": 3, "Cy": 3, None: 100}, set()),
        ({"ada@example.org": 50, "bo@example.org": 50}, set()),
    ],
)
def test_a_readable_category_is_common_and_one_of_a_small_closed_set(counts, readable):
    assert readable_categories(Counter(counts)) == readable


@pytest.mark.parametrize(
    ("exact", "rounded"),
    [
        ((31_234.56, 987_654.32), [31_000, 990_000]),
        ((59.91273, 59.95621), [59.912, 59.957]),
        ((-12.345, -0.0123), [-13, -0.012]),
        ((0.0, 0.3), [0, 0.3]),
        ((1234.5, 1234.5), [1200, 1300]),
    ],
)
def test_a_range_is_rounded_outwards(exact, rounded):
    assert rounded_range(*exact) == rounded


@pytest.mark.slow
def test_no_row_can_be_read_from_the_familiarity_of_a_linear_model(tmp_path):
    rows = blob_rows(160)
    settings = {"hidden_sizes": 0, "backend": "torch", "epochs": 3, "target_precision": 0.5}
    recipes.tabular.run({"train": rows[:60] * 5, "dev": rows[60:], **settings, "output_dir": tmp_path})
    stored = {each.name: each for each in onnx.load(tmp_path / "export/model.onnx").graph.initializer}
    centred = onnx.numpy_helper.to_array(stored[REFERENCES]).T / -2
    scaled = StandardScaler().fit_transform([[row[name] for name in "xyz"] for row in rows[:60]])
    assert len(centred) == 12 and cdist(centred, scaled).min() > 0.01


@pytest.mark.slow
def test_no_edge_of_a_bin_is_one_rows_value(run):
    stored = {each.name: each for each in onnx.load(run / "export/model.onnx").graph.initializer}
    lows = onnx.numpy_helper.to_array(stored["lows"]).reshape(-1, 1)
    assert len(lows) > 15 and cdist(lows, [[row["salary"]] for row in ROWS]).min() > 1


@pytest.mark.slow
@pytest.mark.parametrize("repeats", ["by an id", "by a name alone", "as copies"])
def test_rows_that_repeat_for_each_person_make_no_value_common(tmp_path, repeats):
    random = np.random.default_rng(0)
    salaries = random.uniform(2e4, 9e4, 19).round(2).tolist()
    rows = [
        {"name": f"Quackenbush {'abcdefghijklmnopqrs'[at]}", "salary": salary, "plan": ["basic", "gold"][at % 2]}
        | ({"patient_id": f"P{at}"} if repeats == "by an id" else {})
        | {"pulse": at + 0.5 if repeats == "as copies" else random.normal(), "label": "ny"[at % 3 == 0]}
        for at, salary in enumerate(salaries)
        for _ in range(9)
    ]
    settings = {"categorical_columns": ["name"], "backend": "torch", "max_steps": 1, "dev_fraction": 0}
    recipes.tabular.run({"train": rows, **settings, "output_dir": tmp_path})
    fitted = manifest(tmp_path)["preprocessing"]
    assert fitted["categories"] == {"plan": ["basic", "gold"]}
    stored = [onnx.numpy_helper.to_array(each) for each in onnx.load(tmp_path / "export/model.onnx").graph.initializer]
    published = np.concatenate([[fitted["medians"]["salary"]], *(each.ravel() for each in stored)])
    assert np.abs(published[:, None] - salaries).min() > 1


def test_a_value_is_common_by_its_sources_and_not_by_its_rows():
    numbers, sources = np.repeat([1.0, 2, 4, 8, 16, 32], 6), np.r_[np.repeat(range(5), 6), 10:16]
    assert without_rare_values(np.array([4, 5, 32]), numbers, sources) == pytest.approx([6.2, 5, 32])


def test_equal_rows_all_count_in_a_table_of_a_few_small_categories():
    rows = [TableExample({"deck": deck, "sex": sex}, "yes") for deck in "ABC" for sex in "fm"] * 20
    featurizer = TableFeaturizer.fit(Dataset("", "", rows, Columns(label="label", categorical=["deck", "sex"])))
    assert featurizer.categories == {"deck": ["A", "B", "C"], "sex": ["f", "m"]}


@pytest.mark.slow
def test_exporting_an_old_linear_model_again_takes_the_rows_out_of_its_familiarity(tmp_path):
    rows, settings = blob_rows(160), {"hidden_sizes": 0, "backend": "torch", "epochs": 3, "target_precision": 0.5}
    with mock.patch("trainers.engine.model.group_means", lambda vectors: vectors):
        recipes.tabular.run({"train": rows[:60], "dev": rows[60:], **settings, "output_dir": tmp_path})
    described = {key: value for key, value in manifest(tmp_path).items() if key not in ("files", "checksum")}
    (tmp_path / "export/manifest.json").unlink()
    old = read_manifest(ROOT / "tests/released/format-2/abstaining/export")["variants"]["fp32"]
    described["variants"]["fp32"]["references_are_rows"] = old["references_are_rows"]
    write_checksums(tmp_path / "export", described)

    def references():
        stored = {each.name: each for each in onnx.load(tmp_path / "export/model.onnx").graph.initializer}
        return stored[REFERENCES].dims[1]

    assert references() == 60
    succeed("export", tmp_path)
    assert (references(), manifest(tmp_path)["abstention"]["target_precision"]) == (12, 0.5)


@pytest.mark.slow
def test_a_run_that_starts_from_it_keeps_its_features_and_shows_what_has_become_common(run, tmp_path):
    more = [*ROWS, *(row | {"job": "lighthouse keeper", "plan": "trial", "salary": 1} for row in ROWS[:9])]
    recipes.tabular.run({"train": more, **PERSONAL, "init_from": run, "output_dir": tmp_path})
    old, new = (manifest(each)["preprocessing"] for each in (run, tmp_path))
    assert (new["category_hashes"], new["term_hashes"]) == (old["category_hashes"], old["term_hashes"])
    assert new["categories"] == {"plan": ["basic", "gold"], "job": [None, "clerk", "lighthouse keeper", "nurse"]}


@pytest.mark.slow
def test_exporting_an_old_run_again_replaces_the_values_in_its_manifest_and_in_its_bundles(tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-2/tabular", tmp_path / "run")
    rows = [[3, "blue"], [3, "red"]]
    before = Predictor.load(run).predict(rows)
    succeed("export", run)
    assert found_in(run / "export", ['"blue"']) == set()
    assert set(verify_checksums(run / "export")["variants"]) == {"fp32", "fp16", "int8"}
    assert Predictor.load(run).predict(rows) == close_to(before, 0)

    run = shutil.copytree(ROOT / "tests/released/format-1/tabular", tmp_path / "bundled")
    old = manifest(run)  # format 1 has no checksum of its own, so a bundle can be added as it would have been
    (run / "export/paddlejs").mkdir()
    (run / "export/paddlejs/table.json").write_text(json.dumps(old["preprocessing"]))
    old["files"]["paddlejs/table.json"] = file_checksum(run / "export/paddlejs/table.json")
    (run / "export/manifest.json").write_text(json.dumps(old | {"bundles": {"paddlejs": {}}}))
    assert len(found_in(run / "export", ['"blue"'])) == 2
    succeed("export", run, "--formats", "server")
    assert found_in(run / "export", ['"blue"']) == set()
    assert set(manifest(run)["bundles"]) == {"paddlejs", "server"}
