"""How a model of entities reads documents, from its training texts.

`grown` is the task of a model that gains types, if there is one. All that it could read, the new one can.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from trainers.data.examples import NerExample
from trainers.tasks.entities import EntityTask
from trainers.tasks.segmentation import Segmentation, choose_segmentation, cross_blank_lines, usual_length
from trainers.tasks.unit_tokens import line_break_token
from trainers.utils.errors import InputError
from trainers.utils.sampling import evenly

T = TypeVar("T", bound=EntityTask)
_MOST_TEXTS = 1000


def default_segmentation(train: Sequence[NerExample], grown: EntityTask | None) -> Segmentation:
    return "documents" if grown and grown.line_break is not None else choose_segmentation(train)


def for_documents(
    task: T, train: Sequence[NerExample], grown: EntityTask | None, segmentation: Segmentation, context: int
) -> T:
    earlier = grown or task
    task = replace(task, crosses_blank_lines=earlier.crosses_blank_lines or cross_blank_lines(train), context=context)
    if segmentation == "sentences":
        task = replace(task, longest_sentence=max(usual_length(train), earlier.longest_sentence or 0))
    elif segmentation == "documents":
        task = replace(task, line_break=line_break_token(task.tokenizer))
    if context and not _has_neighbours(task, train):
        raise InputError(
            "--context needs sentences with neighbours. Mark the documents with -DOCSTART- or a key doc_id, "
            "or give whole ones with --segmentation sentences."
        )
    return task


def _has_neighbours(task: EntityTask, train: Sequence[NerExample]) -> bool:
    is_marked = any(each.before or each.after for each in train)
    return is_marked or any(len(each.rows) > 1 for each in task.encode(evenly(train, _MOST_TEXTS)))
