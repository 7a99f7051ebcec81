"""A set of rules: what it finds, how that joins a model's entities, and its saved form."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from marisa_trie import Trie
from safetensors.numpy import load_file, save

from trainers.data.examples import NerExample, Span
from trainers.data.values import normalise
from trainers.storage import files
from trainers.tasks.rules.names import Names
from trainers.tasks.rules.patterns import Pattern

RULES_FILE = "rules.safetensors"
SCORE = 1.0  # of a match
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Rules:
    digest: str  # of the rows that they were made from
    labels: Sequence[str] = field(compare=False)
    names: Names = field(compare=False)
    patterns: Sequence[tuple[Pattern, int]] = field(compare=False)  # each with the index of its label
    added: Sequence[str] = field(default=(), compare=False)  # the labels that the model lacks

    def for_model(self, types: Sequence[str]) -> "Rules":
        """Return the rules with their labels spelt as the model's types are, and with those that it lacks."""
        spellings = {normalise(each): each for each in types}
        labels = [each if each in types else spellings.get(normalise(each), each) for each in self.labels]
        return replace(self, labels=labels, added=sorted(set(labels) - set(types)))

    def find(self, text: str) -> list[Span]:
        """Return the matches in order. Of two that overlap, the longer wins, and then the one that starts first.

        On the same span a name wins, and then the pattern that is listed first.
        """
        text = text if text.isascii() else _SURROGATE.sub("\ufffd", text)  # half an emoji has no UTF-8
        matches = list(self.names.find(text)) if self.names.longest else []
        matches += [(start, end, kind) for pattern, kind in self.patterns for start, end in pattern.find(text)]
        taken, kept = bytearray(len(text)), []
        for start, end, kind in sorted(matches, key=lambda match: (match[0] - match[1], match[0])):
            if taken.find(1, start, end) < 0:
                taken[start:end] = b"\1" * (end - start)
                kept.append(Span(start, end, self.labels[kind]))
        return sorted(kept)

    def applied(self, text: str, entities: Sequence[dict[str, Any]]) -> Sequence[dict[str, Any]]:
        """Return the matches as entities, in order with those of a model's `entities` that overlap none."""
        if not (matches := self.find(text)):
            return entities
        taken, found = bytearray(len(text)), list[dict[str, Any]]()
        for start, end, label in matches:
            taken[start:end] = b"\1" * (end - start)
            found.append({"start": start, "end": end, "label": label, "text": text[start:end], "score": SCORE})
        found += [each for each in entities if taken.find(1, each["start"], each["end"]) < 0]
        return sorted(found, key=lambda each: each["start"])

    def unmarked_in(self, examples: Iterable[NerExample]) -> list[str]:
        """Return the added labels that no example has. Most likely nobody was asked to mark them."""
        return sorted(set(self.added) - {label for each in examples for label in each.entity_types})

    def describe(self) -> dict[str, Any]:
        """Return the entry for a manifest. A server shows that, so it quotes no rule."""
        return {"digest": self.digest, "labels": sorted(set(self.labels)), "added_labels": list(self.added)}

    def to_json(self) -> dict[str, Any]:
        """Return all but the names."""
        patterns = [(pattern.source, kind) for pattern, kind in self.patterns]
        return {"digest": self.digest, "labels": self.labels, "added": self.added, "patterns": patterns}

    def save(self, folder: Path) -> None:
        parts = {"trie": self.names.trie.tobytes(), "json": json.dumps(self.to_json()).encode()}
        arrays = {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}
        arrays |= {"kinds": self.names.kinds, "longest": np.array([self.names.longest], np.int64)}
        files.replace_file(folder / RULES_FILE, save(arrays))

    @classmethod
    def load(cls, folder: Path) -> "Rules":
        arrays = load_file(folder / RULES_FILE)
        saved: Mapping[str, Any] = json.loads(arrays["json"].tobytes())
        names = Names(Trie().frombytes(arrays["trie"].tobytes()), arrays["kinds"], arrays["longest"].item())
        patterns = [(Pattern(source), kind) for source, kind in saved["patterns"]]
        return cls(saved["digest"], saved["labels"], names, patterns, saved["added"])
