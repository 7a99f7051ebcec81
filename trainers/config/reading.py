"""The settings that say how to read a file, for when its content leaves a doubt."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from trainers.config.settings import Settings, setting
from trainers.utils.errors import InputError

Format = Literal["auto", "csv", "tsv", "json", "jsonl", "xlsx", "parquet", "conll", "fasttext", "lines"]
# The rules that decide what a file's examples are. A stored run lists those that it was trained without.
ReadingRule = Literal[
    "certain encoding",  # refuse to guess where several encodings fit
    "shown cells",  # apply a sheet's number formats, merged cells and escapes
    "escaped formulas",  # drop the apostrophe that keeps a cell from being a formula
    "normalised values",  # treat all spellings of a value, or of "no value", as one
    "joined labels",  # split classes that are made of other classes
    "certain label column",  # refuse to guess where several columns could be the label
    "tool layouts",  # recognise the files of spaCy, Rasa and Argilla
    "agreed annotations",  # take the majority where an input has several annotations
    "unannotated records",  # leave out a record that has no key for entities
    "fasttext labels",  # read words that start with __label__ as labels
    "annotation exports",  # merge the records of Label Studio and Prodigy that are about one text
    "entity conventions",  # detect how offsets count, and how CoNLL-U and the Weibo corpus write tokens
    "checked columns",  # check a column's values before guessing that it is the text or the label
    "cleaned labels",  # leave out placeholders, merge spellings, and read lists that are written as text
    "feature kinds",  # detect dates, units, free text and codes with leading zeros
]
# A run that skips these does so for its labelled files only. The files that its model is given later follow them.
_ALWAYS_FOR_NEW_FILES: tuple[ReadingRule, ...] = (
    "fasttext labels",
    "annotation exports",
    "entity conventions",
    "checked columns",
    "cleaned labels",
    "feature kinds",
)


def skipped_for_new_files(skipped_rules: Iterable[str]) -> tuple[Any, ...]:
    """Return those of a run's skipped rules that are also skipped in files to predict or to evaluate on."""
    return tuple(rule for rule in skipped_rules if rule not in _ALWAYS_FOR_NEW_FILES)


def _option(default: Any, help: str) -> Any:
    # A resume compares the examples that were read, so how they were read may change.
    return setting(default, help, alters_result=False)


@dataclass(frozen=True, kw_only=True)
class FileOptions(Settings):
    format: Format = _option("auto", "the files' format; auto recognises it from the content")
    encoding: str | None = _option(None, "the files' encoding, such as gb18030 or cp1252; guessed if not given")
    delimiter: str | None = _option(None, "the character between cells, or the word tab; guessed if not given")
    header: Literal["auto", "yes", "no"] = _option("auto", "whether a table's first row names its columns")
    sheet: str | None = _option(None, "the sheet to read from a workbook, by name or number")
    allow_unseen_labels: bool = _option(False, "score a dev or test set even if it shares no label with train")
    skipped_rules: tuple[ReadingRule, ...] = setting((), "the reading rules that a stored run skips", has_flag=False)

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
        return rule not in self.skipped_rules

    def cell_options(self) -> "TableOptions":
        """Return how to read a column of numbers or of dates."""
        return TableOptions()


@dataclass(frozen=True, kw_only=True)
class NerOptions(FileOptions):
    tag_column: str | None = _option(None, "the column or key that holds the tags, by name or number from 1")
    token_column: str | None = _option(None, "the column or key that holds the tokens, by name or number from 1")
    text_column: str | None = _option(None, "the column or key that holds whole texts, by name or number from 1")
    offset_unit: Literal["auto", "code-points", "utf-16", "utf-8", "tokens"] = _option(
        "auto", "the unit that the start and end of a span count"
    )
    offset_end: Literal["auto", "exclusive", "inclusive"] = _option(
        "auto", "whether a span's end is after its last character (exclusive) or on it (inclusive)"
    )
    offset_newline: Literal["auto", "as-written", "lf", "crlf"] = _option(
        "auto", "count a line break in offsets as it is written, as one character (lf) or as two (crlf)"
    )
    allow_cut_words: bool = _option(False, "accept a file in which most entities start or end inside a word")
    partial: bool = setting(False, "treat an entity type that a file never uses as not annotated there, not as absent")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "fasttext":
            raise InputError("--format fasttext holds no entities. It is for the text recipe.")


@dataclass(frozen=True, kw_only=True)
class IntentOptions(NerOptions):
    label_column: str | None = _option(None, "the column or key that holds the intents, by name or number from 1")
    tag_column: str | None = _option(None, "the column or key that holds the slots, by name or number from 1")
    partial: bool = setting(False, "does not apply to intents", has_flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partial:
            raise InputError("--partial is for entities alone, and not for intents and slots. Drop it.")


@dataclass(frozen=True, kw_only=True)
class RelationOptions(NerOptions):
    tag_column: str | None = _option(None, "the column or key that holds the entities, by name or number from 1")
    partial: bool = setting(False, "does not apply to relations", has_flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partial:
            raise InputError("--partial is for entities alone, and not for relations. Drop it.")


@dataclass(frozen=True, kw_only=True)
class LabelOptions(FileOptions):
    label_column: str | None = _option(None, "the column of labels, by name or number from 1")
    label_columns: tuple[str, ...] = _option((), "columns of 0 and 1, one for each label, by name or number from 1")
    multi_label: bool = _option(False, "allow several labels for an example, as a list or joined as in a|b")
    single_label: bool = _option(False, "read each label as one class, even if it looks like a|b")
    label_separator: str | None = _option(None, "the text between labels, or the word tab; implies --multi-label")
    missing_labels: tuple[str, ...] | None = _option(
        None, "values that mean no label (default: N/A, null, ? and similar); with no value, every label is a class"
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

    @property
    def lists_classes(self) -> bool:
        """Whether another file says what the classes are."""
        return False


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
    drop_columns: tuple[str, ...] | None = _option(
        None, "columns to leave out besides the ids; with no value, keep the ids too"
    )
    categorical_columns: tuple[str, ...] = _option((), "columns to read as categories, whatever they look like")
    numeric_columns: tuple[str, ...] = _option((), "columns to read as numbers, even if they look like codes or ids")
    date_columns: tuple[str, ...] = _option((), "columns to read as dates or times, even if they look like numbers")
    text_columns: tuple[str, ...] = _option(
        (), "columns to read as free text, even if they look like categories or ids"
    )
    date_order: Literal["auto", "dmy", "mdy", "ymd"] = _option(
        "auto", "the order of day, month and year in dates like 03/04/2024"
    )
    decimal: Literal["auto", "point", "comma"] = _option("auto", "the decimal mark in numbers like 1,234")

    def cell_options(self) -> "TableOptions":
        return TableOptions(date_order=self.date_order, decimal=self.decimal)
