"""Labels a pool of texts with a chat model, and scores that model on people's labels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from trainers.annotate.annotator import FAILED, Annotator
from trainers.annotate.cache import Cache, open_cache
from trainers.annotate.endpoint import KEY_VARIABLE, Endpoint
from trainers.annotate.inputs import Inputs, read_inputs
from trainers.annotate.prompts import Annotation, Prompt
from trainers.annotate.settings import AnnotateSettings, ChatSettings, NerReading, TextReading
from trainers.data.examples import Columns, Note
from trainers.data.report import counted, listed
from trainers.data.tools.answer_files import MISSING_LABELS, MULTI_LABEL, SINGLE_LABEL
from trainers.data.values import may_be_no_label
from trainers.inference.writers import Answered, OutputOptions, kept_cells, look_like_several, write_answers
from trainers.tasks.featurizers.featurizer import Featurizer
from trainers.tasks.scoring import Outcome, all_scores
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.task import Task
from trainers.utils.console import on_one_line, say, show
from trainers.utils.errors import InputError, RunError

_LABELS_SHOWN = 10


def annotate(
    settings: AnnotateSettings,
    chat: ChatSettings,
    reading: TextReading | NerReading,
    show_scores: Callable[[dict[str, Any]], None],
) -> None:
    """Write the labelled pool. The scores on `settings.test` are shown before any text of the pool is sent."""
    endpoint = Endpoint.of(chat.llm_url)
    inputs = read_inputs(settings, reading)
    with open_cache(settings.cache_path, create=not settings.dry_run) as cache:
        if inputs.pool:
            _check_replaceable(settings.output_path, cache)
        annotator = Annotator(inputs.prompt, endpoint, chat, cache)
        _show_plan(annotator, inputs, endpoint, settings, chat)
        if settings.dry_run:
            return
        try:
            if inputs.test:
                show_scores(_score(inputs.prompt, inputs.test, _annotate("test", inputs.test, annotator)))
            annotations = _annotate("input", inputs.pool, annotator) if inputs.pool else []
        except (RunError, KeyboardInterrupt) as stop:
            stop.args = (f"{str(stop) or 'Interrupted.'} The answers so far are in the cache.",)
            raise
        if annotator.tokens:
            say(
                "The server counted {prompt_tokens:,} tokens in, and {completion_tokens:,} out.".format_map(
                    annotator.tokens
                )
            )
        if inputs.pool:
            _check_replaceable(settings.output_path, cache)  # someone may have corrected it in the meantime
            _write(inputs, annotations, settings, chat.llm_model)
            cache.add_output(settings.output_path)
    if failed := sum(FAILED in annotation.faults for annotation in annotations):
        raise RunError(f"The file lacks {counted(failed, 'text', 'texts')} that the server failed on. Run this again.")


def _check_replaceable(output: Path, cache: Cache) -> None:
    if output.exists() and output.stat().st_size and not cache.has_output(output):
        raise InputError(
            f"--output {output} is not as annotate wrote it, so it may hold someone's corrections. "
            "Give another name, or remove the file."
        )


def _show_plan(
    annotator: Annotator, inputs: Inputs, endpoint: Endpoint, settings: AnnotateSettings, chat: ChatSettings
) -> None:
    texts = {example.text for example in (*inputs.test, *inputs.pool)}
    unanswered = annotator.unanswered(texts)
    key = f"the key in {KEY_VARIABLE}" if endpoint.key else "no key"
    say(f"The texts go to {chat.llm_model} at {endpoint.describe()}, with {key}.")
    say(f"{settings.cache_path} has answers for {len(texts) - len(unanswered):,} of {len(texts):,} different texts.")
    plan = counted(len(unanswered), "request", "requests")
    if unanswered:
        tokens_in, tokens_out = sum(map(annotator.estimate_tokens, unanswered)), len(unanswered) * chat.max_tokens
        plan += f", with about {tokens_in:,} tokens in, and at most {tokens_out:,} out"
    if settings.dry_run:
        show(f"Would send {plan}.")
    else:
        say(f"Sending {plan}.")


def _annotate(name: str, examples: Sequence[Any], annotator: Annotator) -> list[Annotation]:
    """Return each example's annotation, and say what was left out."""
    by_text = annotator.annotate([example.text for example in examples])
    annotations = [by_text[example.text] for example in examples]
    origins, server_errors = defaultdict(list), {}
    for example, annotation in zip(examples, annotations, strict=True):
        for fault in annotation.faults:
            origins[fault].append(example.origin)
            server_errors[fault] = annotation.server_error
    for fault, lines in origins.items():
        say(f"{name}: {Note(f'{fault}, left out', lines)}" + (f"; {server_errors[fault]}" * bool(server_errors[fault])))
    return annotations


def _score(prompt: Prompt, examples: Sequence[Any], annotations: Sequence[Annotation]) -> dict[str, Any]:
    """Return the scores as a trained model gets them. An answer that was left out has found nothing."""
    target = prompt.target(list(prompt.labels))
    task = Task("chat", cast(Featurizer, None), [target])  # scores need no featurizer
    outcomes = [
        Outcome(dict.fromkeys(annotation.items or (), 1.0), target.gold(example))
        for example, annotation in zip(examples, annotations, strict=True)
    ]
    scores = all_scores(task, outcomes)
    del scores["calibration_error"]  # a chat model gives no probabilities
    return scores


def _write(inputs: Inputs, annotations: Sequence[Annotation], settings: AnnotateSettings, model: str) -> None:
    prompt = inputs.prompt
    labelled = [(each, items) for each, (items, *_) in zip(inputs.pool, annotations, strict=True) if items is not None]
    counts = Counter(item[-1] for _, items in labelled for item in items)
    marks = _marks(prompt, list(counts), has_several=any(len(items) > 1 for _, items in labelled))
    records = (
        Answered(
            each,
            {"text": each.text, **prompt.fields(items, each.text), "labelled_by": model, **marks},
            kept_cells(each),
        )
        for each, items in labelled
    )
    write_answers(records, OutputOptions(output=settings.output), Columns(text="text"), ())

    shares = [f"{on_one_line(label)} {count:,}" for label, count in counts.most_common(_LABELS_SHOWN)]
    shares += ["..."] * (len(counts) > _LABELS_SHOWN) + [f"no label {sum(not items for _, items in labelled):,}"]
    say(f"{settings.output_path}: {len(labelled):,} model-labelled texts; {', '.join(shares)}")
    if unused := [label for label in prompt.labels if label not in counts]:
        say(f"Labels that the chat model never gave: {listed(unused)}")


def _marks(prompt: Prompt, labels: Sequence[str], has_several: bool) -> Mapping[str, Any]:
    """Return the columns that tell training what it could not see from the labels alone, as `predict` writes them."""
    marks: dict[str, Any] = {}
    if prompt.target is MultiLabel and not has_several:
        marks[MULTI_LABEL] = True
    if prompt.target is Classes and look_like_several(labels):
        marks[SINGLE_LABEL] = True
    if issubclass(prompt.target, Classes) and any(map(may_be_no_label, labels)):
        marks[MISSING_LABELS] = []
    return {"score": None, **marks} if marks else {}  # the readers look for these only beside a score
