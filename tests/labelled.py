"""Small labelled sets whose classes are known."""

import csv

import numpy as np

TOPICS = {"oslo_visit": "abcdef", "LimaBank": "ghijkl", "labs wins": "mnopqr"}


def topic_rows(each, seed=0):
    """Texts of single letters, most of which are their class's own."""
    random = np.random.default_rng(seed)
    return [
        {"text": " ".join(random.choice(list(3 * letters + "stuv"), 8)), "label": label}
        for _ in range(each)
        for label, letters in TOPICS.items()
    ]


def blob_rows(count, seed=0, spread=0.6):
    random = np.random.default_rng(seed)
    kinds = np.arange(count) % 3
    points = 2 * np.eye(3)[kinds] + random.normal(0, spread, (count, 3))
    return [
        {**dict(zip("xyz", point.round(3).tolist(), strict=True)), "label": "abc"[kind]}
        for point, kind in zip(points, kinds, strict=True)
    ]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
