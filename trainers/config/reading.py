"""The settings that say how to read a file, for when its content leaves a doubt."""

from dataclasses import dataclass
from typing import Any, Literal

from trainers.config.settings import Settings, setting
from trainers.utils.errors import InputError

Format = Literal["auto", "csv", "tsv", "json", "jsonl", "xlsx", "parquet", "conll", "fasttext", "lines"]
# The rules that decide what a file's examples are. A saved run lists those that it was trained without.
ReadingRule = Literal[
    "certain encoding",  # an encoding is never guessed among several
    "shown cells",  # a sheet's number formats, merged cells and escapes count
    "escaped formulas",  # the apostrophe that keeps a cell from being a formula is no part of it
    "normalised values",  # the spellings of a value, or of "no value", are one
    "joined labels",  # classes that are made of other classes are split
    "certain label column",  # the label is never guessed among several columns
    "tool layouts",  # those of spaCy, Rasa and Argilla
    "agreed annotations",  # of several annotations of one input, the majority counts
    "unannotated records",  # a record without the key for entities is unlabelled
]


def _option(default: Any, help: str) -> Any:
    # A resume compares the examples that were read, so how they were read may change.
    return setting(default, help, alters_result=False)


@dataclass(frozen=True, kw_only=True)
class FileOptions(Settings):
    format: Format = _option("auto", "the files' format; auto recognises it from the content")
    encoding: str | None = _option(None, "the files' encoding, such as gb18030 or cp1252; guessed if not given")
    delimiter: str | None = _option(None, "the character between cells, or the word tab; guessed if not given")
    header: Literal["auto", "yes", "no"] = _option("auto", "whether a table's first row names its columns")
    sheet: str | None = _option(None, "the sheet of a workbook that holds several tables, by name or number")
    allow_unseen_labels: bool = _option(False, "score a dev or test set even if it shares no label with train")
    legacy_reading: bool = setting(False, "train on files as the first release read them; set by itself for its runs")
    skipped_rules: tuple[ReadingRule, ...] = setting((), "the rules that a saved run reads without", has_flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n\0'):
            raise InputError(f"--delimiter must be tab or one character other than a quote, not {self.delimiter!r}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(f"--encoding must name an encoding such as utf-8, not {self.encoding!r}.") from None

    def follows(self, rule: ReadingRule) -> bool:
        return rule not in self.skipped_rules and not self.legacy_reading


@dataclass(frozen=True, kw_only=True)
class NerOptions(FileOptions):
    tag_column: str | None = _option(None, "the column or key that holds the tags, by name or number from 1")
    token_column: str | None = _option(None, "the column or key that holds the tokens, by name or number from 1")
    text_column: str | None = _option(None, "the column or key that holds whole texts, by name or number from 1")
    offset_unit: Literal["auto", "code-points", "utf-16", "utf-8", "tokens"] = _option(
        "auto", "what the offsets of spans count"
    )
    offset_end: Literal["auto", "exclusive", "inclusive"] = _option(
        "auto", "whether a span's end offset is past its last character (exclusive) or on it"
    )
    offset_newline: Literal["auto", "as-written", "lf", "crlf"] = _option(
        "auto", "whether offsets count each line break as the text has it, as one character (lf) or as two (crlf)"
    )
    allow_cut_words: bool = _option(False, "read a file in which most entities start or end inside a word")
    partial: bool = setting(False, "a file says nothing about the entity types that it never uses")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "fasttext":
            raise InputError("--format fasttext holds no entities. It is for the text recipe.")


@dataclass(frozen=True, kw_only=True)
class LabelOptions(FileOptions):
    label_column: str | None = _option(None, "the column of labels, by name or number from 1")
    label_columns: tuple[str, ...] = _option((), "columns of 0 and 1, one for each label, by name or number from 1")
    multi_label: bool = _option(False, "an example may have several labels, in a list or joined as in a|b")
    single_label: bool = _option(False, "each label is one class, even if it looks like several that are joined")
    label_separator: str | None = _option(None, "what joins an example's labels, or tab; implies --multi-label")
    missing_labels: tuple[str, ...] | None = _option(
        None, "labels that mean no label, in place of N/A, null, ? and the like; alone, every label is a class"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_columns and self.label_column is not None:
            raise InputError("Give --label-column for one column of labels or --label-columns for 0 and 1, not both.")
        if self.single_label and (self.multi_label or self.label_separator is not None):
            raise InputError("--single-label and --multi-label or --label-separator contradict each other. Give one.")
        if self.label_separator is None:
            return
        if self.label_columns:
            raise InputError("--label-separator does not apply to --label-columns, which hold 0 and 1.")
        if not self.label_separator:
            raise InputError("--label-separator must not be empty. Give what joins the labels, such as '|'.")
        if self.label_separator in ("tab", "\\t"):
            object.__setattr__(self, "label_separator", "\t")
        object.__setattr__(self, "multi_label", True)


@dataclass(frozen=True, kw_only=True)
class TextOptions(LabelOptions):
    text_column: str | None = _option(None, "the column of texts, by name or number from 1")
    pair_column: str | None = _option(None, "the column of each pair's second text, by name or number from 1")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "fasttext" and (self.names_columns or self.label_separator):
            raise InputError("--format fasttext has no columns and no --label-separator. Leave those flags out.")

    @property
    def names_columns(self) -> bool:
        return any((self.label_column, self.label_columns, self.text_column, self.pair_column))


@dataclass(frozen=True, kw_only=True)
class TableOptions(LabelOptions):
    drop_columns: tuple[str, ...] | None = _option(None, "more columns to leave out; alone, it keeps even the ids")
    categorical_columns: tuple[str, ...] = _option((), "columns that hold categories, whatever they look like")
    numeric_columns: tuple[str, ...] = _option((), "columns that hold numbers though they look like codes or ids")
    date_columns: tuple[str, ...] = _option((), "columns that hold dates or times though they look like numbers")
    text_columns: tuple[str, ...] = _option((), "columns that hold free text though they look like categories or ids")
    date_order: Literal["auto", "dmy", "mdy", "ymd"] = _option("auto", "settles dates like 03/04/2024")
    decimal: Literal["auto", "point", "comma"] = _option("auto", "the decimal mark, which settles numbers like 1,234")
