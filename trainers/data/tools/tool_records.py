"""The records of spaCy, Rasa or Argilla to plain ones: to predict on, with their labels, or with their spans.

A tool's module has a `NAME`, `recognises` for a file's first records, and `read`, which gives each as `Annotated`.
"""

from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from trainers.config.reading import FileOptions, LabelOptions, NerOptions
from trainers.data import names
from trainers.data.cells import cell, count_words, find, fold_name, peek, without_keys
from trainers.data.entities.annotations import are_tags_or_spans
from trainers.data.examples import Columns, Position
from trainers.data.formats import rasa_files
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Records
from trainers.data.report import Report, listed, shown
from trainers.data.tools import agreement, argilla, label_studio, prodigy, rasa, spacy
from trainers.data.tools.agreement import Annotated, Kind, is_given, kind_of, label_for_none, labels_of

_TOOLS = (argilla, rasa, spacy)
_FLAGS = {"labels": "--label-column", "spans": "--tag-column"}
_OTHER_RECIPE = {
    "labels": "Use the ner recipe for its entities, or give --label-column if another key has classes",
    "spans": "Use the text recipe for its classes",
}
_PHRASE_WORDS = 3

Answered = list[tuple[Annotated, Sequence[Any]]]  # each record with its answers to the question that is read


def tool_of(records: Sequence[Any], options: FileOptions) -> ModuleType | None:
    """Return the module of the tool that wrote these first records of a file, or None."""
    return next((tool for tool in _TOOLS if options.follows("tool layouts") and tool.recognises(records)), None)


def inputs(content: Content, options: FileOptions, report: Report) -> Content:
    """Return a tool's records without their annotations. Any other source stays as it is."""
    content, found = _open(content, options, report)
    return content if found is None else ((each.line, each.data) for each in found)


def with_labels(
    content: Content, options: LabelOptions, trained: str | None, is_chosen: bool, report: Report
) -> tuple[Content, str]:
    """Return plain records and the key of their labels, which is empty unless a tool's layout tells it.

    `is_chosen` says that --label-column refers to this file, and not to the training file alone.
    """
    content, opened = _open(content, options, report)
    if opened is None:
        return content, ""
    found = list(opened)
    name = None if options.label_columns else _chosen(found, "labels", options.label_column, trained, is_chosen, report)
    if name is None:
        return ((each.line, each.data) for each in found), ""
    answered = _answered(found, name, report)
    none = label_for_none([(each.line, value) for each, values in answered for value in values], report)
    # A usual name lets files of other layouts join these.
    keeps_name = fold_name(name) in (*names.LABEL, *names.LIKELY_LABEL) or find("label", _keys(found)) is not None
    key = options.label_column or (name if keeps_name else "label")
    labelled = []
    for each, values in answered:
        given = [labels_of(value, each.line, report) for value in values]
        several = not all(isinstance(own, str) for own in given)
        as_lists = [[own] if isinstance(own, str) else sorted(own) for own in given]
        if (labels := agreement.labels(as_lists, several, each.line, report)) is not None:
            labelled.append((each.line, each.data | {key: (labels or none) if several else labels[0]}))
    return _checked(labelled, report), key


def with_spans(content: Content, options: NerOptions, like: Columns, report: Report) -> tuple[Content, str]:
    """Return plain records with "spans", and the key of the text, which is empty unless a tool's layout was read."""
    content, opened = _open(content, options, report)
    if opened is None:
        return content, ""
    found = list(opened)
    is_chosen = not like.labels or options.tag_column != like.label
    if (name := _chosen(found, "spans", options.tag_column, like.label, is_chosen, report)) is None:
        return ((each.line, each.data) for each in found), ""
    text, marked = options.text_column or _text_key(found, like.text, report), []
    for each, values in _answered(found, name, report):
        if options.text_column is None and not isinstance(each.data.get(text), str):
            raise report.error(f"the record has no text under {shown(text)}. Add it.", each.line)
        if (spans := agreement.spans(values, each.line, report)) is not None:
            data = without_keys(each.data, "tokens")  # the spans count characters
            marked.append((each.line, data | {"spans": spans}))
    return _checked(marked, report), text


def _open(content: Content, options: FileOptions, report: Report) -> tuple[Content, Iterator[Annotated] | None]:
    if isinstance(content, TextFile):
        if not (options.follows("tool layouts") and options.format == "auto" and rasa_files.is_nlu(content.head)):
            return content, None
        report.format.insert(0, rasa.NAME)
        return content, rasa.read(rasa_files.read(content), report)
    first, content = peek(content)
    tool = tool_of([record for _, record in first], options)
    if tool is None or prodigy.is_export(first) or label_studio.is_export(first):
        return content, None
    report.format.insert(0, tool.NAME)
    return content, tool.read(content, report)


def _chosen(
    found: Sequence[Annotated], kind: Kind, choice: str | None, trained: str | None, is_chosen: bool, report: Report
) -> str | None:
    """Return the name of the annotation to read. None where the labels are among the data."""
    if not found:
        raise report.error("it holds no example.")
    answers: dict[str, list[Any]] = {}
    suggestions: dict[str, list[Any]] = {}
    for each in found:
        for name, values in each.answers.items():
            answers.setdefault(name, []).extend(values)
        for name, value in each.suggestions.items():
            suggestions.setdefault(name, []).append(value)
    fitting, suggested = _of_kind(answers, kind), _of_kind(suggestions, kind)
    if (wanted := choice or trained) is not None:
        allowed = [*fitting, *suggested] if choice else fitting  # only a flag makes labels of suggestions
        if (index := find(wanted.removesuffix(argilla.RESPONSES), allowed)) is not None:
            return allowed[index]
        if find(wanted, _keys(found)) is not None:
            return None
        if choice and fitting and is_chosen:
            raise report.error(f"{_FLAGS[kind]} must be one of {listed(allowed)}, not {shown(choice)}.")
    if not fitting:
        others = (value for each in found for value in each.data.values())
        if kind == "spans" and not suggested and any(map(are_tags_or_spans, others)):
            return None
        raise report.error(_why_no_labels(found, kind, suggested, bool(answers)))
    filled = [name for name in fitting if any(map(kind_of, answers[name]))] or fitting[:1]
    rivals = [name for name in filled if kind == "spans" or not _is_free_text(answers[name])] or filled
    are_alike = len(rivals) == 1 or len({_summary(answers[name], kind, report) for name in rivals}) == 1
    # A table of the user's own may have a column in a tool's layout beside its labels.
    own = [
        key for key in _keys(found) if kind == "labels" and fold_name(key) in names.LABEL and find(key, rivals) is None
    ]
    own = [key for key in own if any(is_given(each.data.get(key)) for each in found)]
    if own or not are_alike:
        raise report.error(
            f"the annotations {listed([*rivals, *own])} each hold {kind}. Choose one with {_FLAGS[kind]}."
        )
    return rivals[0]


def _of_kind(values: Mapping[str, Sequence[Any]], kind: Kind) -> list[str]:
    kinds = {name: set(map(kind_of, each)) for name, each in values.items()}
    return [name for name, found in kinds.items() if kind in found or found == {None}]


def _is_free_text(values: Sequence[Any]) -> bool:
    """Return whether the values are free text, such as the annotators' comments."""
    texts = {value for value in values if isinstance(value, str)}
    return len(texts) > len(values) / 2 and sum(map(count_words, texts)) >= _PHRASE_WORDS * len(texts)


def _summary(values: Sequence[Any], kind: Kind, report: Report) -> tuple[frozenset[Any], ...]:
    """Return a value that is equal for two annotations that say the same."""
    if kind == "spans":
        return tuple(frozenset(map(_place, spans)) for spans in values if kind_of(spans) == "spans")
    labels = (labels_of(value, 0, report) for value in values)
    return tuple(frozenset([each]) if isinstance(each, str) else each for each in labels)


def _why_no_labels(found: Sequence[Annotated], kind: Kind, suggested: Sequence[str], has_others: bool) -> str:
    reasons = "".join(f" {note}." for note in dict.fromkeys(note for each in found for note in each.notes))
    if suggested:
        return (
            f"there are no labels from people, only a model's suggestions.{reasons} Annotate the records, or give "
            f"{_FLAGS[kind]} {suggested[0]} to take the suggestions for labels."
        )
    return (
        f"there are no labels for this recipe.{reasons} {_OTHER_RECIPE[kind] if has_others else 'Annotate some texts'}."
    )


def _answered(found: Sequence[Annotated], name: str, report: Report) -> Answered:
    answered: Answered = []
    unread: dict[str, None] = {}
    for each in found:
        given = {**each.answers, **{key: [value] for key, value in each.suggestions.items()}}
        unread |= {key: None for key, values in given.items() if key != name and any(map(kind_of, values))}
        for note in each.notes:
            report.note(note, each.line)
        if name in given:
            answered.append((each, given[name]))
        else:
            report.note(f"Records without a label in {shown(name)}, left out", each.line)
    report.format.append(f"labels in {shown(name)}")
    if unread:
        report.note(f"Annotations that are not read: {listed(unread)}")
    return answered


def _text_key(found: Sequence[Annotated], trained: str | None, report: Report) -> str:
    """Guess the key of the text, since an export does not say which of its fields the spans belong to."""
    keys = [key for key in _keys(found) if any(isinstance(each.data.get(key), str) for each in found)]
    for name in (trained, "text"):
        if name is not None and (index := find(name, keys)) is not None:
            return keys[index]
    phrases = [key for key in keys if any(count_words(cell(each.data.get(key))) > 1 for each in found)]
    phrases = [key for key in phrases if not names.DATE.search(key)]
    if not phrases:
        raise report.error(f"none of {listed(_keys(found))} holds a text. Export the records with their fields.")
    if len(phrases) > 1:
        raise report.error(f"any of {listed(phrases)} could be the text. Name it with --text-column.")
    return phrases[0]


def _keys(found: Sequence[Annotated]) -> list[str]:
    return list(dict.fromkeys(str(key) for each in found for key in each.data))


def _place(span: Any) -> str:
    if isinstance(span, Mapping) and {"start", "end", "label"} <= span.keys():
        span = [span["start"], span["end"], span["label"]]
    return repr(list(span) if isinstance(span, tuple) else span)


def _checked(agreed: Sequence[tuple[Position, Any]], report: Report) -> Records:
    if not agreed:
        raise report.error("the annotators disagree on every record, with no majority. Have one more annotate them.")
    return iter(agreed)
