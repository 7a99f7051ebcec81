"""Fine-tune a bert4torch classifier on a CSV file with the columns text and label.

python examples/bert4torch_classifier.py --train reviews.csv --model google-bert/bert-base-chinese
"""

import csv
import random
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from bert4torch.models import BaseModel
from torch import Tensor, nn
from transformers import AutoTokenizer

import recipes
import trainers


class Classifier(BaseModel):
    def __init__(self, model: str, classes: int) -> None:
        super().__init__()
        self.bert = trainers.load_bert4torch(model, with_pool=True)
        self.dropout = nn.Dropout(0.1)
        self.dense = nn.Linear(self.bert.hidden_size, classes)

    def forward(self, token_ids: Tensor, segment_ids: Tensor) -> Tensor:
        _, pooled = self.bert([token_ids, segment_ids])
        return self.dense(self.dropout(pooled))


@dataclass(frozen=True, kw_only=True)
class Config(trainers.Config):
    """Fine-tune a bert4torch classifier, and export it to ONNX."""

    train: str = trainers.setting("train.csv", "the labelled file, of which a tenth is held out")
    model: str = trainers.setting("google-bert/bert-base-chinese", "a Hugging Face name, or a folder")
    max_length: int = trainers.setting(128, "tokens that are read of each text", at_least=8)
    bert_lr: float = trainers.setting(2e-5, "learning rate of the encoder", at_least=0)


def run(config: Config) -> None:
    with Path(config.train).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    random.Random(config.seed).shuffle(rows)
    labels, tokenizer = sorted({row["label"] for row in rows}), AutoTokenizer.from_pretrained(config.model)
    print("labels:", *labels, f"\nTexts are cut off after {config.max_length} tokens.")
    tokenize = partial(tokenizer.encode, truncation=True, max_length=config.max_length)
    encoded = ((tokenize(row["text"]), labels.index(row["label"])) for row in rows)
    examples, held_out = [(ids, [0] * len(ids), label) for ids, label in encoded], len(rows) // 10
    torch.manual_seed(config.seed)
    trainer = trainers.Trainer(Classifier(config.model, len(labels)), config, rates={"bert": config.bert_lr})
    trainer.fit(train=examples[held_out:], dev=examples[:held_out])


if __name__ == "__main__":
    recipes.command_line(Config, run)
