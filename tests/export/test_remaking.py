"""An export that is made anew stays as it was until all its new parts have passed."""

from unittest import mock

import pytest

from recipes.estimators import TabularClassifier
from tests.labelled import blob_rows, write_csv
from tests.support import cli, manifest, snapshot, succeed
from trainers import RunError

FAILING_VARIANTS = mock.patch("trainers.export.variants.Variants.write", side_effect=RunError("It lost too much."))


def test_under_a_new_threshold(tmp_path):
    run, train = tmp_path / "run", write_csv(tmp_path / "rows.csv", blob_rows(600))
    succeed("tabular", "--backend", "torch", "--train", train, "--epochs", 3, "--export", "fp16", "--output-dir", run)
    before = snapshot(run / "export")
    with FAILING_VARIANTS:
        failed = cli("export", run, "--target-precision", 0.5)
    assert (failed.status, "It lost too much" in failed.err, snapshot(run / "export")) == (1, True, before)
    succeed("export", run, "--target-precision", 0.5)
    assert (manifest(run)["abstention"]["target_precision"], [*manifest(run)["variants"]]) == (0.5, ["fp32", "fp16"])
    assert [path.name for path in run.glob(".*")] == [".lock"]


def test_by_another_estimator(tmp_path):
    rows, labels = [[n % 7, n] for n in range(40)], [n % 2 for n in range(40)]
    first, second = (TabularClassifier(backend="torch", max_steps=2, seed=seed).fit(rows, labels) for seed in (0, 1))
    first.save(tmp_path / "export")
    before = snapshot(tmp_path)
    with FAILING_VARIANTS, pytest.raises(RunError, match="is as it was"):
        second.save(tmp_path / "export", ["int8"])
    assert snapshot(tmp_path) == before
    second.save(tmp_path / "export")
    assert snapshot(tmp_path).keys() == before.keys() and snapshot(tmp_path) != before
