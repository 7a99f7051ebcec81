import shutil

import numpy as np
import pandas as pd
import pytest
from tokenizers import Tokenizer

import recipes
from benchmarks.common import TINY_BERT
from tests.support import TABLE_SAMPLE, best_bytes, best_weights, cli, snapshot, succeed
from trainers import InputError, Predictor

pytestmark = pytest.mark.slow

FROZEN = ["--optimizer", "none", "--max-steps", 1, "--export", "none"]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory, tiny_bert):
    """A run whose pretrained folder is gone."""
    folder = tmp_path_factory.mktemp("earlier")
    model = shutil.copytree(tiny_bert, folder / "model")
    flags = ["--max-steps", 4, "--units", "characters", "--max-length", 20]
    succeed("ner", "--model", model, *flags, "--output-dir", folder / "run")
    shutil.rmtree(model)
    return folder / "run"


def test_the_same_labels_keep_every_weight_and_the_settings_that_they_were_learnt_with(tagger, tmp_path):
    result = recipes.ner.run(
        {"init_from": tagger / "best", "optimizer": "none", "max_steps": 1, "output_dir": tmp_path}
    )
    assert (result.config.units, result.config.max_length) == ("characters", 20)
    assert best_bytes(tmp_path) == best_bytes(tagger)


@pytest.mark.parametrize("recipe", ["ner", "text"])
def test_other_labels_get_a_new_head_even_of_the_same_size(tagger, tmp_path, recipe):
    (tmp_path / "new.conll").write_text("a B-X\nb B-Y\nc B-Z\n\n" * 4)
    data = ["--train", tmp_path / "new.conll", "--drop-labels"] if recipe == "ner" else []
    assert "starts anew" in cli(recipe, "--init-from", tagger, *data, *FROZEN, "--output-dir", tmp_path / "run").err
    earlier = best_weights(tagger)
    for name, value in best_weights(tmp_path / "run").items():
        assert np.array_equal(value, earlier[name]) == name.startswith(("encoder.", "spelling")), name


def test_a_run_of_another_model_or_kind_is_refused(tagger, tmp_path):
    for recipe in (["ner", "--model", TINY_BERT], ["tabular"]):
        output = cli(*recipe, "--init-from", tagger, "--output-dir", tmp_path / "run")
        assert (output.status, "--init-from" in output.err, (tmp_path / "run").exists()) == (2, True, False)


def test_a_table_keeps_the_scaling_and_the_layers_that_its_weights_were_learnt_with(tmp_path):
    fruit, quick = pd.read_csv(TABLE_SAMPLE), {"backend": "torch", "max_steps": 10}
    recipes.tabular.run({**quick, "train": fruit, "hidden_sizes": 5, "output_dir": tmp_path / "first"})
    again = {**quick, "init_from": tmp_path / "first", "optimizer": "none"}
    recipes.tabular.run({**again, "train": fruit.iloc[:40, ::-1], "output_dir": tmp_path / "second"})
    first, second = (Predictor.load(tmp_path / name).predict(fruit) for name in ("first", "second"))
    assert first == second
    with pytest.raises(InputError, match="skin"):
        recipes.tabular.run({**again, "train": fruit.drop(columns="skin"), "output_dir": tmp_path / "third"})


def test_a_taggers_hf_folder_starts_a_run_with_its_first_tokenizer(tiny_bert, tokenizer, tmp_path):
    flags = ["--head", "softmax", "--units", "characters", "--max-steps", 1, "--export", "hf"]
    succeed("ner", "--model", tiny_bert, *flags, "--output-dir", tmp_path / "ner")
    succeed("text", "--model", tmp_path / "ner/export/hf", *FROZEN, "--output-dir", tmp_path / "text")
    later = Tokenizer.from_file(str(tmp_path / "text/best/tokenizer.json"))
    assert later.encode("visit oslo").tokens == tokenizer.encode("visit oslo").tokens

    before = snapshot(tmp_path / "ner")
    for start in (["--model", tmp_path / "ner/export/hf"], ["--init-from", tmp_path / "ner/best"]):
        assert "would be overwritten" in cli("ner", *start, "--output-dir", tmp_path / "ner", "--overwrite").err
    assert snapshot(tmp_path / "ner") == before


def test_losing_the_second_text_of_a_pair_is_warned_of(tiny_bert, tmp_path):
    (data := tmp_path / "pairs.csv").write_text("text,other,label\n" + "visit oslo,to lima,a\nthe bank,wins,b\n" * 3)
    flags = ["--train", data, *FROZEN[:-2], "--output-dir"]
    succeed("text", "--model", tiny_bert, "--pair-column", "other", *flags, tmp_path / "pairs")
    assert "only one reads pairs" in succeed("text", "--init-from", tmp_path / "pairs", *flags, tmp_path / "single")
    assert "single texts" in cli("evaluate", tmp_path / "single", "--data", data, "--pair-column", "other").err
