"""Rasa's training data in YAML or Markdown, to examples as its JSON has them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from trainers.config.reading import FileOptions
from trainers.data import limits
from trainers.data.formats.files import TextFile
from trainers.data.formats.folders import File
from trainers.data.report import Report, shown

ROOT = "rasa_nlu_data"  # the only key of its JSON
UNREAD = "Rasa's {}, not read"
_NO_EXAMPLE = "Lines among the examples that do not start with '-', left out as Rasa does"
_YAML = re.compile(r"""(?:^|\r)["']?nlu["']?:[ \t]*(?:#[^\r\n]*)?[\r\n]\s*(?:#[^\r\n]*[\r\n]\s*)*-\s""", re.MULTILINE)
_MARKDOWN = re.compile(r"(?:^|\r)## ?(?:intent|synonym|regex|lookup):[^\r\n]+[\r\n]\s*[-*+<]", re.MULTILINE)
_HEADING = re.compile(r"##\s*(\w+):(.+)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
# [Oslo](city), [NYC](city:New York), [Oslo]{"entity": "city"}, or a list of such objects
_ENTITY = re.compile(r"\[(?P<text>[^\[\]]+)\](?:\((?P<type>[^:()]+)(?::(?P<value>[^)]+))?\)|(?=\{|\[\s*\{))")
_SUFFIXES = (".yml", ".yaml", ".md")

Lines = Iterator[tuple[int, str, str]]  # of examples: each with its number and its intent


def is_nlu(head: str) -> bool:
    return bool(_YAML.search(head) or _MARKDOWN.search(head))


def read(file: TextFile) -> Iterator[tuple[int, Any]]:
    report, is_yaml = file.report, _YAML.search(file.head)
    report.format.insert(1, "YAML" if is_yaml else "Markdown")
    text = re.sub(r"\r\n?", "\n", file.whole())
    for line, intent, example in (_from_yaml if is_yaml else _from_markdown)(text, report):
        yield line, {"intent": intent, **_with_entities(example, line, report)}


def in_project(files: Sequence[File], options: FileOptions, report: Report) -> Sequence[File]:
    """Keep the example files of a Rasa folder as files of records, and leave out its stories and rules."""
    if not options.follows("tool layouts"):
        return files
    found = {file for file in files if _has_examples(file)}
    folders = {file.folder for file in found}
    kept = []
    for file in files:
        if file in found:
            kept.append(File(file.path, file.name))
        elif file.folder in folders and file.suffix in (*_SUFFIXES, ".txt"):
            report.part(file.name).note("Rasa's files without examples, left out")
        else:
            kept.append(file)
    return kept


def _has_examples(file: File) -> bool:
    if file.suffix not in _SUFFIXES or not Path(file.path).is_file():
        return False
    try:
        with Path(file.path).open(encoding="utf-8-sig", errors="replace") as content:
            text = content.read(limits.RECORD_CHARACTERS)
    except OSError:  # its reader says why
        return False
    return is_nlu(text) and "intent:" in text


def _from_yaml(text: str, report: Report) -> Lines:
    try:  # as nodes, which know their lines, and leave an intent such as "no" a word
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        raise report.error(f"this is not valid YAML ({error.problem}). Fix it.", line) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise report.error(f"this is not valid YAML ({str(error).splitlines()[0]}). Fix it.") from None
    for key, blocks in _mapping(root, report) if root else ():
        if key not in ("nlu", "version"):
            report.note(UNREAD.format(shown(key)), _line(blocks))
        for block in blocks.value if key == "nlu" and isinstance(blocks, yaml.SequenceNode) else ():
            yield from _block(block, report)


def _block(block: yaml.Node, report: Report) -> Lines:
    pairs = _mapping(block, report)
    intents = [_scalar(node, report) for key, node in pairs if key == "intent"]
    for key, node in pairs:
        if key not in ("intent", "examples"):
            report.note(UNREAD.format(shown(key)), _line(node))
        elif key == "examples" and intents:
            yield from ((line, intents[0], example) for line, example in _examples(node, report))


def _examples(node: yaml.Node, report: Report) -> Iterator[tuple[int, str]]:
    if not isinstance(node, yaml.SequenceNode):
        for line, written in enumerate(_scalar(node, report).split("\n"), _line(node) + 1):
            if written.lstrip().startswith("-"):
                yield line, written.lstrip()[1:].strip()
            elif written.strip():
                report.note(_NO_EXAMPLE, line)
        return
    for item in node.value:
        for key, value in [("text", item)] if isinstance(item, yaml.ScalarNode) else _mapping(item, report):
            if key == "text":
                yield _line(item), _scalar(value, report).strip()
            elif key == "metadata":
                report.note(UNREAD.format(shown(key)), _line(value))
            else:
                raise report.error("an example with a colon reads as a key. Write 'examples: |' above.", _line(item))


def _mapping(node: yaml.Node, report: Report) -> list[tuple[str, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        raise report.error("Rasa has keys here, such as 'intent' and 'examples'. Fix or remove it.", _line(node))
    return [(_scalar(key, report), value) for key, value in node.value]


def _scalar(node: yaml.Node, report: Report) -> str:
    if not isinstance(node, yaml.ScalarNode) or re.search("[\ud800-\udfff]", node.value):
        raise report.error("Rasa has a text here. Fix it, or put it in single quotes.", _line(node))
    return str(node.value)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _from_markdown(text: str, report: Report) -> Lines:
    section = name = ""
    without_comments = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for line, written in enumerate(map(str.strip, without_comments.split("\n")), 1):
        if heading := _HEADING.fullmatch(written):
            section, name = heading[1], heading[2].strip()
            if section != "intent":
                report.note(UNREAD.format(shown(section)), line)
        elif written.startswith("##"):
            raise report.error(f"{shown(written)} is no heading such as '## intent:greet'. Fix it.", line)
        elif section == "intent" and written.startswith(("-", "*", "+")):
            yield line, name, written[1:].strip()
        elif section in ("intent", "") and written:
            report.note(_NO_EXAMPLE, line)


def _with_entities(written: str, line: int, report: Report) -> dict[str, Any]:
    text, entities, at = "", [], 0
    while mark := _ENTITY.search(written, at):
        text += written[at : mark.start()]
        place = {"start": len(text), "end": len(text) + len(mark["text"]), "text": mark["text"]}
        text += mark["text"]
        if mark["type"]:
            described, at = [{"entity": mark["type"], "value": mark["value"]}], mark.end()
        else:
            described, at = _objects(written, mark.end(), line, report)
        entities += [each | place for each in described]
    return {"text": text + written[at:], "entities": entities}


def _objects(written: str, start: int, line: int, report: Report) -> tuple[list[dict[str, Any]], int]:
    try:
        value, end = json.JSONDecoder().raw_decode(written, start)
    except (ValueError, RecursionError):
        value, end = None, start
    found = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) and "entity" in each for each in found):
        raise report.error(f'{shown(written[start:])} does not start as {{"entity": "city"}} does. Fix it.', line)
    return found, end
