"""A small run of each kind of task, with inputs for it."""

import recipes
from tests.labelled import blob_rows, topic_rows
from tests.support import NER_SAMPLE, TABLE_SAMPLE

_TEXTS = ["a b c d", "😀 visit oslo\r\n我在北京", "cut \ud83d", "", "m n o p and the " * 90]
_NAMES = ["Ada Lovelace joined Orion Labs in Oslo.", *_TEXTS]
INPUTS = {
    "text": [*_TEXTS, {"text": "g h i"}],
    "pairs": [["a b", "g h"], {"text": "m n", "pair": "o " * 300}],
    "ner": _NAMES,
    "span": _NAMES,
    "intents": ["play some jazz in Oslo", *_TEXTS],
    "relations": [*_NAMES, "Ada Lovelace works for Orion Labs in Oslo. " * 8],
    "tabular": [{"weight_g": None, "width_cm": 6.1, "colour": "teal", "skin": "rough"}, "67,4.6,yellow,smooth"],
    "trees": [{"weight_g": None, "width_cm": 6.1, "colour": "teal", "skin": "rough"}, "67,4.6,yellow,smooth"],
    "several": [[2, 0, 0], {"x": "0,5", "y": 2, "z": None}],
}


def train(kind, model, folder):
    encoder = {"model": model, "max_length": 32, "max_steps": 30, "lr": 3e-3, "other_lr": 2e-2}
    pairs = [{**row, "pair": row["text"][::-1]} for row in topic_rows(8)]
    several = [{**row, "label": ["x"] * (row["x"] > 1) + ["y"] * (row["y"] < 1)} for row in blob_rows(120)]
    recipe, settings = {
        "text": (recipes.text, {"train": topic_rows(8), "dev": topic_rows(8, 1), **encoder}),
        "pairs": (recipes.text, {"train": pairs, "pair_column": "pair", **encoder}),
        "ner": (recipes.ner, {"train": NER_SAMPLE, **encoder}),
        "span": (recipes.ner, {"train": NER_SAMPLE, "head": "span", **encoder}),
        "intents": (recipes.intents, {"train": recipes.intents.SAMPLE, **encoder}),
        "relations": (recipes.relations, {"train": recipes.relations.SAMPLE, **encoder, "max_steps": 60}),
        "tabular": (recipes.tabular, {"train": TABLE_SAMPLE, "epochs": 5}),
        "trees": (recipes.tabular, {"train": TABLE_SAMPLE, "learner": "trees", "target_precision": 0.5}),
        "several": (recipes.tabular, {"train": several, "epochs": 15, "target_precision": 0.5}),
    }[kind]
    return recipe.run({**settings, "backend": "torch", "output_dir": folder}).output_dir
