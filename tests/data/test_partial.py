import json

from trainers.config.reading import NerOptions
from trainers.data import ner


def marked(sources):
    return [each.types for each in ner.read(sources, NerOptions(partial=True)).examples]


def test_each_brat_folder_has_its_own_types(tmp_path):
    for name, annotation in {"people/a": "T1\tPER 0 3\tAda", "people/b": "", "places/a": "T1\tLOC 7 11\tOslo"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.txt").write_text("Ada in Oslo")
        (tmp_path / f"{name}.ann").write_text(annotation)
    assert marked([tmp_path / "people", tmp_path / "places"]) == marked(tmp_path) == [("PER",), ("PER",), ("LOC",)]


def test_each_prodigy_export_has_its_own_types(tmp_path):
    for at, (text, label) in enumerate([("Ada left", "PER"), ("Rio is warm", "LOC")]):
        record = {
            "text": text,
            "_input_hash": at,
            "answer": "accept",
            "spans": [{"start": 0, "end": 3, "label": label}],
        }
        (tmp_path / f"{at}.jsonl").write_text(json.dumps(record))
    assert marked(tmp_path) == [("PER",), ("LOC",)]
