import json
from functools import partial
from types import SimpleNamespace

import pytest

from recipes.tabular import Config
from tests.support import NER_SAMPLE, cli
from trainers.config.data import EncoderConfig
from trainers.config.reading import NerOptions, TextOptions
from trainers.data import ner, text
from trainers.data.examples import Columns
from trainers.models.encoders.mlp import MLP
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.workflows.defaults import choose_schedule
from trainers.workflows.encoders import choose_encoder, language_of

OTHER = "neither English nor Chinese"


@pytest.mark.parametrize(
    ("sentence", "language"),
    [
        ("What is the fee for my card? 😀 https://example.org/的", "English"),
        ("Acme is based in Oslo. Ada works for Acme.", "English"),
        ("Mijn kaart is gisteren niet aangekomen, en ik weet niet waar hij nu ligt", OTHER),
        ("我在北京用iPhone工作了三年", "Chinese"),
        ("我在臺北工作", "Chinese"),
        ("東京で働いています", OTHER),
        ("Die Karte ist gestern nicht angekommen", OTHER),
        ("Ma carte n'est pas arrivée", OTHER),
        ("Где моя карта?", OTHER),
        ("Where is my card? 我的卡在哪里", OTHER),
        ("123 456", OTHER),
    ],
)
def test_the_language_is_told_by_script_and_by_common_words(sentence, language):
    assert language_of([sentence]) == language


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "on_cpu", "on_gpu"),
    [
        ("resume_zh/dev.char.bmes", "bert-base-chinese --layers 4", "bert-base-chinese"),
        ("broad_twitter/btc.dev", "e5-small-v2 --layers 6", "roberta-base"),
        ("wnut17/emerging.dev.conll", "e5-small-v2 --layers 6", "roberta-base"),
        ("banking77/test.csv", "all-MiniLM-L6-v2", "all-MiniLM-L12-v2"),
    ],
)
def test_real_data_gets_a_model_for_its_language_and_device(real_data, file, on_cpu, on_gpu):
    reader, options, job = (text, TextOptions(), "texts") if ".csv" in file else (ner, NerOptions(), "entities")
    train = reader.read(real_data / file, options)
    choices = (choose_encoder(train, job, has_gpu) for has_gpu in (False, True))
    small, large = (choice.describe(choice.chosen.settings) for choice in choices)
    assert f"/{on_cpu}, for" in small and f"/{on_gpu} may score more" in small
    assert f"/{on_gpu}, for" in large and "may score more" not in large


def test_the_default_model_has_the_layers_that_the_flags_need():
    train = SimpleNamespace(examples=["Where is my card?"])
    assert [choose_encoder(train, "texts", False, least).chosen.layers for least in (6, 7)] == [6, 12]


@pytest.mark.parametrize(
    ("task", "width", "examples", "expected"),
    [
        ("ner", 768, 4000, (3e-5, 3)),
        ("text", 1024, 10**6, (3e-5, 3)),
        ("text", 384, 3400, (2e-4, 7)),
        ("ner", 384, 3400, (1e-4, 7)),
        ("ner", 128, 100, (1e-3, 20)),
    ],
)
def test_rate_and_epochs_follow_the_model_and_the_data(tokenizer, task, width, examples, expected):
    kind = {"text": partial(TextFeaturizer, long_text="windows"), "ner": partial(UnitFeaturizer, units="words")}[task]
    defaults = kind(Columns(), tokenizer, 16).training_defaults(SimpleNamespace(output_size=width))
    config = choose_schedule(EncoderConfig(), defaults, examples)
    assert (config.lr, config.epochs) == expected


@pytest.mark.slow
def test_a_run_says_what_it_chose_and_chooses_nothing_that_was_given(tiny_bert):
    command = ["ner", "--train", NER_SAMPLE, "--model", tiny_bert, "--few-shot", "no", "--dry-run"]
    assert "Chose --lr 0.001 --epochs 20" in cli(*command).err
    assert "Chose" not in cli(*command, "--lr", 0, "--max-steps", 1).err


@pytest.mark.parametrize(("rows", "epochs"), [(100, 30), (32_000, 30), (96_000, 10), (10**6, 3)])
def test_a_large_table_is_gone_through_less_often(rows, epochs):
    defaults = TableFeaturizer(Columns(), {}, {}).training_defaults(MLP([0], [1]))
    assert choose_schedule(Config(batch_size=32), defaults, rows).epochs == epochs


@pytest.mark.slow
def test_the_epochs_count_the_windows_of_long_texts(tiny_bert, tmp_path):
    examples = [{"text": "the bank " * 4200 + word, "label": word} for word in ("oslo", "lima")]
    (tmp_path / "long.jsonl").write_text("\n".join(map(json.dumps, examples)))
    command = ["text", "--train", tmp_path / "long.jsonl", "--model", tiny_bert, "--dev-fraction", 0, "--dry-run"]
    command += ["--max-length", 8, "--batch-size", 1, "--few-shot", "no"]
    assert "--epochs 3," in cli(*command).err
    assert "--epochs 20," in cli(*command, "--long-text", "truncate").err
