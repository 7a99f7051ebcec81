"""Prodigy's exports have a record for each decision. Those on one text, which share an `_input_hash`, are merged."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from trainers.config.reading import FileOptions, LabelOptions
from trainers.data.cells import Number, cell, fold_name, is_list, peek
from trainers.data.entities.records import SET_ASIDE
from trainers.data.examples import Position
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Part, Records
from trainers.data.report import Report, listed, shown
from trainers.data.tools import agreement, prodigy_votes
from trainers.data.tools.prodigy_votes import Group, Opinion, Record, Votes, is_review

NAME = "Prodigy export"
_ANSWERS = ("accept", "reject", "ignore")
_LABEL_KEYS = ("label", "accept")  # of a question of yes or no, and of a choice among options


def is_export(first: Sequence[tuple[Position, Any]]) -> bool:
    return any(_is_decision(record) for _, record in first)


def joined(parts: Iterable[Part], whole: Report) -> Iterator[Part]:
    """Yield several exports as one part, after the other parts, since each may have some of a text's annotations."""
    records: list[tuple[Position, Any]] = []
    together = whole.part(whole.name)
    for content, report in parts:
        if report.is_part and not isinstance(content, TextFile):
            first, content = peek(content)
            if is_export(first):
                records += ((report.located(line), record) for line, record in content)
                together.format = list(report.format)
                continue
        yield content, report
    if records:
        yield iter(records), together


def answered(records: Records, options: FileOptions, report: Report) -> Records:
    """Drop the tasks that nobody has answered, whose labels are a model's. Other records stay as they are."""
    first, records = peek(records)
    sample = [record for _, record in first if isinstance(record, Mapping)]
    if not options.follows("agreed annotations"):
        return records
    if not any("_input_hash" in record for record in sample):
        if not all(map(_is_answer_on_label, sample)) or not any(_answer(each) == "reject" for each in sample):
            return records
        return ((line, _with_hash(record)) for line, record in records)
    found = list(records)
    has_decisions = is_export(found)
    open_tasks = [_is_unanswered(record, has_decisions) for _, record in found]
    if any(open_tasks) and not has_decisions:
        raise report.error(
            "no record has an answer, so the labels are a model's suggestions. Answer them in Prodigy, and export them."
        )
    if any(open_tasks):
        report.note(SET_ASIDE, *(line for line, _ in itertools.compress(found, open_tasks)))
    return (each for each, is_open in zip(found, open_tasks, strict=True) if not is_open)


def with_spans(records: Records, options: FileOptions, report: Report) -> Records:
    found = list(_checked(records, report))
    agreed = options.follows("agreed annotations")
    decisions = [each for each in found if _is_decision(each[1])]
    votes = Votes(decisions, lambda decision: [cell(span.get("label")) for span in _spans(decision) or ()], agreed)

    def merge(group: Group, line: Position) -> Record | None:
        for _, decision in group:
            if _spans(decision) is None:
                return decision  # for the reader of spans to refuse
        spans: dict[tuple[str, ...], Any] = {}

        def opinion(decision: Record) -> Opinion:
            asked, accepted = _spans(decision) or (), decision["answer"] == "accept"
            view = str(decision.get("view_id" if is_review(decision) else "_view_id"))
            # To reject a text that was annotated by hand says nothing about any one span.
            binary, items = len(asked) == 1 and not view.endswith("manual"), {}
            for span in asked:
                place = tuple(cell(span.get(key)) for key in ("start", "end", "label"))
                if accepted and span.get("answer") in (None, "accept"):
                    spans[place], items[place] = span, True
                elif binary or span.get("answer") == "reject":
                    items[place] = False
            return Opinion(items, is_whole=accepted and view not in ("ner", "spans"))

        def overlap(*places: tuple[str, ...]) -> bool:
            return agreement.overlap(*(agreement.offsets_of(spans[each], line, report) for each in places))

        kept = votes.agreed(group, opinion, overlap, line, report)
        if all(decision.get("_view_id") == "ner" for _, decision in group):
            report.note("Texts with answers of yes or no alone, read as having only the accepted entities", line)
        if kept is None:
            return None
        merged = {"answer": "accept", "spans": [spans[each] for each in kept], "relations": _relations(group)}
        return {**group[0][1], **merged}

    return _merged(found, merge, report)


def _relations(group: Group) -> agreement.ByAnnotator | None:
    """Return each annotator's last relations for a text, or None if no session asked about them."""
    asked = [each for each in group if each[1]["answer"] == "accept" and is_list(each[1].get("relations"))]
    annotators = prodigy_votes.by_annotator(prodigy_votes.reviewed(asked), apart=False)
    given = []
    for own in annotators:
        counted = own[-1:] if prodigy_votes.annotator_of(own[0][1]) else own  # anonymous answers add to each other
        given.append([relation for _, decision in counted for relation in decision["relations"]])
    return agreement.ByAnnotator.of(given) if given else None


def with_labels(
    records: Records, choice: str | None, options: LabelOptions, report: Report
) -> tuple[Records, str | None]:
    """Return the records to classify, and the key of their labels, unless `choice` names another one."""
    found = list(_checked(records, report))
    agreed = options.follows("agreed annotations")
    decisions = [record for _, record in found if _is_decision(record)]
    keys = [key for key in _LABEL_KEYS if any(key in decision for decision in decisions)]
    if not keys or choice not in (None, *_LABEL_KEYS):
        ignored = [_is_decision(record) and record["answer"] == "ignore" for _, record in found]
        if any(ignored):
            report.note(SET_ASIDE, *(line for line, _ in itertools.compress(found, ignored)))
        rest = [each for each, left_out in zip(found, ignored, strict=True) if not left_out]
        return _with_agreed_answers(rest, report) if agreed and choice == "answer" else iter(rest), None
    asked = {cell(decision.get("label")) for decision in decisions}
    if keys == ["label"] and len(asked) == 1 and any(decision["answer"] == "reject" for decision in decisions):
        raise report.error(
            f"each record asks about the label {listed(asked)}. Give --label-column answer to learn the answers."
        )
    votes = Votes([each for each in found if _is_decision(each[1])], _chosen, agreed)
    single = all(map(_is_single_choice, decisions))
    one_class = single or (keys == ["label"] and not options.multi_label and votes.are_classes())

    def opinion(decision: Record) -> Opinion:
        if decision["answer"] == "accept":
            return Opinion(dict.fromkeys(_chosen(decision), True), is_whole=is_list(decision.get("accept")))
        return Opinion({cell(decision.get("label")): False})

    def merge(group: Group, line: Position) -> Record | None:
        if single and not agreed:
            choices = [_chosen(decision) for _, decision in group if decision["answer"] == "accept"]
            if any(earlier and earlier != later for earlier, later in itertools.pairwise(choices)):
                report.note("Texts with different choices, of which the last was read", line)
            labels: list[str] | None = choices[-1]
        elif one_class:
            labels = votes.agreed_class(group, opinion, line, report)
        else:
            labels = votes.agreed(group, opinion, None, line, report)
        return None if labels is None else {**group[0][1], choice or keys[0]: labels}

    return _merged(found, merge, report), choice or keys[0]


def _with_agreed_answers(found: Sequence[tuple[Position, Any]], report: Report) -> Records:
    """Yield one record a text with the majority's answer, for data whose classes are accept and reject."""
    for group in _by_text(found, "label"):
        line, first = group[0]
        if not _is_decision(first):
            yield line, first
            continue
        given = [own[-1][1]["answer"] for own in prodigy_votes.by_annotator(prodigy_votes.reviewed(group))]
        if (answer := agreement.majority(given, line, report)) is not None:
            yield line, {**first, "answer": answer}


def _spans(decision: Record) -> Sequence[Record] | None:
    """Return a decision's spans, or None if they are malformed."""
    spans = () if decision.get("spans") is None else decision["spans"]
    return list(spans) if is_list(spans) and all(isinstance(span, Mapping) for span in spans) else None


def _chosen(decision: Record) -> list[str]:
    chosen = decision["accept"] if is_list(decision.get("accept")) else [decision.get("label")]
    return list(filter(None, map(cell, chosen)))


def _answer(record: Record) -> str:
    return fold_name(cell(record.get("answer")))


def _is_answer_on_label(record: Any) -> bool:
    """Return whether the record accepts or rejects a label.

    A row of a table has no text, or has numbers beside it, and its "answer" is a column like any other.
    """
    if not isinstance(record, Mapping) or "text" not in record or not any(key in record for key in _LABEL_KEYS):
        return False
    others = (
        record[key] for key in record if key not in ("id", "score", *_LABEL_KEYS) and not str(key).startswith("_")
    )
    return _answer(record) in _ANSWERS and not any(isinstance(cell(value), Number) for value in others)


def _with_hash(record: Any) -> Any:
    """Add an `_input_hash` to a record from which someone has stripped Prodigy's own keys."""
    if not _is_answer_on_label(record):
        return record
    others = (key for key in record if key not in ("answer", *_LABEL_KEYS) and not str(key).startswith("_"))
    return {**record, "_input_hash": repr([record[key] for key in others if isinstance(record[key], str)])}


def _is_unanswered(record: Any, among_decisions: bool) -> bool:
    if not isinstance(record, Mapping) or record.get("answer") is not None:
        return False
    scored = (record, record.get("meta"), *(_spans(record) or ()))
    has_score = any(isinstance(each, Mapping) and each.get("score") is not None for each in scored)
    return has_score or (among_decisions and "_input_hash" in record)


def _checked(records: Records, report: Report) -> Records:
    """Normalise each answer and refuse unknown ones, or a retyped "reject" would pass for a plain record."""
    for line, record in records:
        if isinstance(record, Mapping) and "_input_hash" in record and record.get("answer") is not None:
            if (answer := _answer(record)) not in _ANSWERS:
                raise report.error(
                    f"the answer must be one of {listed(_ANSWERS)}, not {shown(record['answer'])}.", line
                )
            record = {**record, "answer": answer}
        yield line, record


def _is_decision(record: Any) -> bool:
    return isinstance(record, Mapping) and "_input_hash" in record and _answer(record) in _ANSWERS


def _is_single_choice(decision: Record) -> bool:
    style = config.get("choice_style") if isinstance(config := decision.get("config"), Mapping) else None
    return is_list(decision.get("accept")) and len(decision["accept"]) <= 1 and style != "multiple"


def _by_text(records: Iterable[tuple[Position, Any]], *more_keys: str) -> Iterable[Group]:
    groups: dict[object, list[tuple[Position, Any]]] = {}
    for index, (line, record) in enumerate(records):
        keys = ("_input_hash", "text", *more_keys)
        text = tuple(cell(record.get(key)) for key in keys) if _is_decision(record) else index
        groups.setdefault(text, []).append((line, record))
    return groups.values()


def _merged(
    records: Iterable[tuple[Position, Any]], merge: Callable[[Group, Position], Record | None], report: Report
) -> Records:
    """Yield one record a text, where it first appears. A text is left out unless a record of it was accepted."""
    for group in _by_text(records):
        line, first = group[0]
        if not _is_decision(first):
            yield line, first
        elif any(record["answer"] == "accept" for _, record in group):
            if len(group) > 1:
                report.note("Texts with several records, merged", line)
            if (merged := merge([each for each in group if each[1]["answer"] != "ignore"], line)) is not None:
                yield line, merged
        else:
            report.note(SET_ASIDE, *(each for each, _ in group))
