"""The layouts of intent data that the NER reader does not know: seq.in folders, and slots without offsets."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from trainers.config.reading import FileOptions
from trainers.data.cells import cell, is_list, key_of, peek, without_keys
from trainers.data.entities import tokens
from trainers.data.entities.offsets import UNFINDABLE
from trainers.data.entities.spans import places_of, with_quote
from trainers.data.examples import Position, Span, Unplaced
from trainers.data.formats import charsets
from trainers.data.formats.files import TextFile, open_bytes
from trainers.data.formats.folders import File
from trainers.data.formats.sources import Documents, Records, check_readable
from trainers.data.report import Report, shown
from trainers.data.values import is_placeholder

SEQ_LAYOUT = "seq.in layout"
_SEQ_IN = re.compile(r"(?P<prefix>.*)seq\.in(\.txt)?(\.gz)?", re.IGNORECASE)  # as in train.seq.in
_TAG_FILES = ("seq.out",)
_INTENT_FILES = ("label", "labels", "intent", "intents", "intent_label", "intent_labels")
_NAME_KEYS = ("slot", "slot_name", "entity", "type", "label", "name")
_VALUE_KEYS = ("text", "value", "entity")
_START_KEYS = ("start", "start_offset", "start_idx")
_MASSIVE_SLOT = re.compile(r"\[([^\[\]:]+?) : ([^\[\]]+)\]")


# Three files with a line for each request: seq.in, seq.out and label


def seq_files(
    files: Sequence[File], options: FileOptions, report: Report, labelled: bool
) -> Iterator[File | Documents]:
    """Yield the records of each seq.in and the files beside it. Files of other layouts pass through, in order."""
    texts = [file for file in files if _SEQ_IN.fullmatch(Path(file.path).name)]
    beside = {file: (_beside(file, _TAG_FILES), _beside(file, _INTENT_FILES)) for file in texts}
    companions = {Path(each.path) for pair in beside.values() for each in pair if each}
    folders = {Path(file.path).parent for file in texts}
    for file in files:
        if file in beside and labelled:
            yield Documents(SEQ_LAYOUT, _labelled(file, *beside[file], options, report))
        elif file in beside:
            yield Documents(SEQ_LAYOUT, _unlabelled(file, options, report))
        elif Path(file.path) in companions:
            continue
        elif file.folder and Path(file.path).parent in folders:
            report.part(file.name).note("Other files beside seq.in, left out")
        else:
            yield file


def seq_companions(path: Path) -> list[Path]:
    """Return the files that are read together with this one, if it is a seq.in."""
    if not _SEQ_IN.fullmatch(path.name):
        return []
    found = (_beside(File(str(path), path.name), stems) for stems in (_TAG_FILES, _INTENT_FILES))
    return [Path(file.path) for file in found if file]


def _beside(texts: File, stems: Sequence[str]) -> File | None:
    """Return the first of these files that stands beside seq.in, with the same prefix."""
    path = Path(texts.path)
    prefix = _SEQ_IN.sub(r"\g<prefix>", path.name)
    for stem in stems:
        for ending in ("", ".txt", ".gz", ".txt.gz"):
            name = prefix + stem + ending
            if path.with_name(name).is_file():
                return File(str(path.with_name(name)), texts.name.removesuffix(path.name) + name)
    return None


def _lines(file: File, options: FileOptions, report: Report) -> list[str]:
    """Return the lines without the empty ones at the end. `report` is the file's own."""
    with open_bytes(file.path, report) as content:
        check_readable(content, report)
        text = TextFile(content, charsets.choose(content, options, report), report)
        lines = [line.strip() for _, line in text.lines()]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _unlabelled(texts: File, options: FileOptions, report: Report) -> Records:
    part = report.part(texts.name)
    for number, line in enumerate(_lines(texts, options, part), 1):
        yield part.located(number), {"tokens": line.split()}


def _labelled(texts: File, tags: File | None, intents: File | None, options: FileOptions, report: Report) -> Records:
    part = report.part(texts.name)
    columns = [_lines(texts, options, part)]
    if tags is None:
        raise part.error("there is no seq.out beside it, with the tags of each line. Add it, and name the folder.")
    if intents is None:
        raise part.error("there is no file 'label' beside it, with the intent of each line. Add it.")
    options = charsets.with_encoding_of(options, part)
    for file in (tags, intents):
        lines = _lines(file, options, report.part(file.name))
        if len(lines) != len(columns[0]):
            raise report.part(file.name).error(
                f"it has {len(lines):,} lines, but {texts.name} has {len(columns[0]):,}. "
                "Give both files one line for each request.",
                min(len(lines), len(columns[0])) + 1,
            )
        columns.append(lines)
    tagged = [(number, line.split()) for number, line in enumerate(columns[1], 1)]
    # The NER reader parses the tags again, but it would look for a faulty one in seq.in.
    tokens.parse_tags(
        [tokens.Sentence(own, own, [number] * len(own)) for number, own in tagged], report.part(tags.name)
    )
    for number, (text, tag_line, intent) in enumerate(zip(*columns, strict=True), 1):
        words, own_tags = text.split(), tag_line.split()
        if len(words) == 1 and len(own_tags) == len(text):  # Chinese without spaces has a tag for each character
            words = list(text)
        if len(words) != len(own_tags):
            raise report.part(tags.name).error(
                f"there are {len(own_tags)} tags, but {shown(text)} has {len(words)} tokens. Give each token one tag.",
                number,
            )
        if words or intent:
            yield part.located(number), {"tokens": words, "tags": own_tags, "intent": intent}


# Slots as values


def values_of(slots: Any) -> list[tuple[str, str]] | None:
    """Return each slot's name and value, or None if the slots are written as spans or tags."""
    if isinstance(slots, Mapping):
        named = list(slots.items())
    elif is_list(slots) and len(slots) and all(map(_is_value, slots)):
        named = [_name_and_value(slot) for slot in slots]
    else:
        return None
    pairs = [(cell(name).strip(), each) for name, own in named for each in (own if is_list(own) else [own])]
    if any(not name or is_list(value) or isinstance(value, Mapping) for name, value in pairs):
        return None
    return [(name, cell(value).strip()) for name, value in pairs if cell(value).strip()]


def find_values(
    text: str, values: Sequence[tuple[str, str]], line: Position, report: Report
) -> tuple[list[dict[str, Any]], list[Unplaced]]:
    """Return the values' spans, and those values that have none.

    The longest goes first, and each takes the first place that is still free.
    """
    spans: list[Span] = []
    rivals: list[Span] = []
    unplaced = []
    for name, value in sorted(values, key=lambda pair: -len(pair[1])):
        places = places_of(text, name, value)
        free = [place for place in places if _is_free(place, spans)]
        if free:
            spans.append(free[0])
            rivals += free[1:]
        elif any(place in spans for place in places):
            report.note("Slot values that are listed twice, kept once", line)
        elif not places and is_placeholder(value):
            report.note("Slot values such as none or false, read as no slot", line)
        else:
            fault = "overlap another slot's" if places else "are not in their text"
            report.note(f"Slot values that {fault}, {UNFINDABLE}", line)
            unplaced.append(Unplaced((value,), name))
    if any(_is_free(place, spans) for place in rivals):
        report.note("Texts that have a slot's value more than once, of which the first was marked", line)
    return [with_quote(text, span) for span in sorted(spans)], sorted(set(unplaced))


def with_labels(slots: Any) -> Any:
    """Return the spans with a slot's name under "label", where the NER reader looks for it."""
    if not is_list(slots):
        return slots
    spans = []
    for span in slots:
        key = _first_key(span, ("slot", "slot_name")) if isinstance(span, Mapping) else None
        spans.append(span if key is None else {**without_keys(span, key), "label": span[key]})
    return spans


def _is_value(slot: Any) -> bool:
    if not isinstance(slot, Mapping) or _first_key(slot, _START_KEYS) is not None:
        return False
    return _first_key(slot, _VALUE_KEYS) is not None


def _name_and_value(slot: Mapping[Any, Any]) -> tuple[Any, Any]:
    value_key = _first_key(slot, _VALUE_KEYS)
    return slot.get(_first_key(without_keys(slot, value_key), _NAME_KEYS)), slot[value_key]


def _first_key(record: Mapping[Any, Any], names: Sequence[str]) -> Any:
    keys = (key_of(name, record) for name in names)
    return next((key for key in keys if key is not None and record[key] is not None), None)


def _is_free(place: Span, taken: Sequence[Span]) -> bool:
    return all(place.end <= span.start or span.end <= place.start for span in taken)


# Slots that are marked inside the text


def from_massive(annotated: str) -> tuple[str, list[dict[str, Any]]]:
    """Return the text and the spans of an `annot_utt`, such as "wake me at [time : nine am]"."""
    text, spans, at = "", [], 0
    for mark in _MASSIVE_SLOT.finditer(annotated):
        text += annotated[at : mark.start()] + mark[2]
        spans.append(with_quote(text, Span(len(text) - len(mark[2]), len(text), mark[1].strip())))
        at = mark.end()
    return text + annotated[at:], spans


def unpack_snips(records: Records, report: Report) -> Records:
    """Return a record for each request of a Snips data set. Other records stay as they are."""
    first, records = peek(records, 1)
    whole = first[0][1] if first else None
    is_snips = isinstance(whole, Mapping) and isinstance(whole.get("intents"), Mapping) and "language" in whole
    return _from_snips(records, report) if is_snips else records


def _from_snips(records: Records, report: Report) -> Records:
    report.format.insert(0, "Snips' layout")
    report.unit = "record"
    try:
        intents = [pair for _, record in records for pair in record["intents"].items()]
        requests = [(name, utterance["data"]) for name, intent in intents for utterance in intent["utterances"]]
        for number, (name, pieces) in enumerate(requests, 1):
            text, spans = "", []
            for piece in pieces:
                start, text = len(text), text + piece["text"]
                if slot := piece.get("slot_name") or piece.get("entity"):
                    spans.append(with_quote(text, Span(start, len(text), slot)))
            yield number, {"text": text, "intent": name, "slots": spans}
    except (KeyError, TypeError, AttributeError):
        raise report.error(
            'each intent of Snips needs "utterances", whose "data" lists pieces with a "text".'
        ) from None
