"""Tasks that are built by hand, and the answers of a model that may read the labels."""

from tests.support import tiny_tokenizer
from trainers.data.examples import Columns
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.task import Task

TOKENIZER = tiny_tokenizer().backend_tokenizer


def table_task(target):
    return Task("tabular", TableFeaturizer(Columns(), {}, {}), [target])


def text_task(target, tokenizer=TOKENIZER, pair=None, max_length=32, long_text="windows"):
    return Task("text", TextFeaturizer(Columns(text="text", pair=pair), tokenizer, max_length, long_text), [target])


def entity_task(*targets, tokenizer=TOKENIZER, max_length=32, units="words", **settings):
    return Task("ner", UnitFeaturizer(Columns(), tokenizer, max_length, units, **settings), targets)


def labelled_batch(task, *examples):
    return task.collate_labelled(task.labelled_rows(task.sample(examples)))


def answer_from_labels(task, example, model):
    """Return the answer of a `model` whose batch has the example's labels too."""
    (encoded,) = task.encode([example])
    outputs = model(labelled_batch(task, example))
    by_row = [{name: values[at] for name, values in outputs.items()} for at in range(len(encoded.rows))]
    return task.answer(encoded, list(map(task.reduce_outputs, encoded.rows, by_row)))
