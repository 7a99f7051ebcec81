"""`annotate` from start to end: the plan, the score on people's labels, and then the pool."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

from trainers.annotate.annotator import FAILED, Annotator
from trainers.annotate.cache import open_cache
from trainers.annotate.endpoint import KEY_VARIABLE, Endpoint
from trainers.annotate.inputs import Inputs, Reading, read_inputs
from trainers.annotate.output import check_replaceable, write_labelled
from trainers.annotate.prompts import Annotation, Prompt
from trainers.annotate.settings import AnnotateSettings, ChatSettings
from trainers.data.examples import Note
from trainers.data.report import counted
from trainers.tasks.featurizers.featurizer import Featurizer
from trainers.tasks.scoring import Outcome, all_scores
from trainers.tasks.task import Task
from trainers.utils.console import say, show, warn
from trainers.utils.errors import RunError

Annotated = Sequence[tuple[Any, Annotation]]  # each example with what the chat model made of it


def annotate(
    settings: AnnotateSettings, chat: ChatSettings, reading: Reading, show_scores: Callable[[dict[str, Any]], None]
) -> None:
    """Write the labelled pool. The scores on `settings.test` are shown before any text of the pool is sent."""
    endpoint = Endpoint.of(chat.llm_url)
    inputs = read_inputs(settings, reading)
    with open_cache(settings.cache_path, create=not settings.dry_run) as cache:
        if inputs.pool:
            check_replaceable(settings.output_path, cache)
        key = f"the key in {KEY_VARIABLE}" if endpoint.key else "no key"
        say(f"The texts go to {chat.llm_model} at {endpoint.describe()}, with {key}.")
        annotator = Annotator(inputs.prompt, endpoint, chat, cache)
        _show_plan(annotator, inputs, settings, chat.max_tokens)
        if settings.dry_run:
            return
        test = _annotate("test", inputs.test, annotator)
        if test:
            show_scores(_score(inputs.prompt, test))
        pool = _annotate("input", inputs.pool, annotator)
        if tokens := annotator.tokens:
            say(f"The server counted {tokens['prompt_tokens']:,} tokens in, and {tokens['completion_tokens']:,} out.")
        if labelled := [(example, each.items) for example, each in pool if each.items is not None]:
            write_labelled(settings.output_path, labelled, inputs.prompt, chat.llm_model, cache)
    if failed := sum(FAILED in each.faults for _, each in (*test, *pool)):
        raise RunError(
            f"The server failed on {counted(failed, 'text', 'texts')}. Run this again to ask only for those."
        )


def _show_plan(annotator: Annotator, inputs: Inputs, settings: AnnotateSettings, max_tokens: int) -> None:
    texts = {example.text for example in (*inputs.test, *inputs.pool)}
    unanswered = annotator.unanswered(texts)
    say(f"{settings.cache_path} has answers for {len(texts) - len(unanswered):,} of {len(texts):,} different texts.")
    plan = counted(len(unanswered), "request", "requests")
    if unanswered:
        tokens_in, tokens_out = sum(map(annotator.estimate_tokens, unanswered)), len(unanswered) * max_tokens
        plan += f", with about {tokens_in:,} tokens in, and at most {tokens_out:,} out"
    if settings.dry_run:
        show(f"Would send {plan}.")
    else:
        say(f"Sending {plan}.")


def _annotate(name: str, examples: Sequence[Any], annotator: Annotator) -> Annotated:
    """Annotate the examples, and say what was left out."""
    try:
        by_text = annotator.annotate([example.text for example in examples])
    except (RunError, KeyboardInterrupt) as stop:
        stop.args = (f"{str(stop) or 'Interrupted.'} The answers so far are in the cache.",)
        raise
    annotated = [(example, by_text[example.text]) for example in examples]
    origins, server_errors = defaultdict(list), {}
    for example, annotation in annotated:
        for fault in annotation.faults:
            origins[fault].append(example.origin)
            server_errors[fault] = annotation.server_error
    for fault, lines in origins.items():
        reason = f"; {server_errors[fault]}" if server_errors[fault] else ""
        say(f"{name}: {Note(f'{fault}, left out', lines)}{reason}")
    return annotated


def _score(prompt: Prompt, test: Annotated) -> dict[str, Any]:
    """Return the scores as a trained model gets them."""
    if useless := sum(each.items is None for _, each in test):
        warn(f"Test texts without an answer that can be used: {useless:,}. Their labels count as misses.")
    target = prompt.target(list(prompt.labels))
    outcomes = [Outcome(dict.fromkeys(each.items or (), 1.0), target.gold(example)) for example, each in test]
    scores = all_scores(Task("chat", cast(Featurizer, None), [target]), outcomes)  # scores need no featurizer
    del scores["calibration_error"]  # a chat model gives no probabilities
    return scores
