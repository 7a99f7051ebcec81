import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from trainers.data.examples import Columns, Dataset, Origin, TableExample
from trainers.models.encoders.mlp import MLP
from trainers.tasks.featurizers.table import TableFeaturizer

TRAIN = [["1", "0.1", "red"], [None, "0.1", "blue"], ["4", "0.1", "red"], ["10", "0.1", "green"]]
NEW = [[None, "3", "violet"], ["-2", "0.1", "green"]]


def examples(rows):
    return [TableExample(dict(zip("xyz", row, strict=True)), "a", Origin(line)) for line, row in enumerate(rows, 1)]


def test_features_equal_those_of_scikit_learn_fitted_on_train_alone():
    train = Dataset("train", "csv", examples(TRAIN), Columns(numeric=("x", "y"), categorical=("z",)))
    featurizer = TableFeaturizer.fit(train, exact_medians=True)
    mlp = MLP.fit(featurizer.filled_numbers(train.examples), featurizer.width)
    encoded = featurizer.encode(examples(NEW))
    ours = (featurizer.collate([each.rows[0] for each in encoded])["features"] - mlp.mean) / mlp.scale

    def as_array(rows):
        return np.array([[float(x or "nan"), float(y), z] for x, y, z in rows], object)

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    theirs = make_column_transformer((numbers, [0, 1]), (OneHotEncoder(handle_unknown="ignore"), [2]))
    np.testing.assert_allclose(ours, theirs.fit(as_array(TRAIN)).transform(as_array(NEW)), atol=1e-6)
    unknown = [note for note in featurizer.notes(examples(NEW), encoded) if "far outside" not in note.message]
    assert [note.lines for note in unknown] == [[1]]
