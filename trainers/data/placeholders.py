"""What people and programs write where there is no value. The web bundle does the same in JavaScript."""

import unicodedata

INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
_VISIBLE = str.maketrans("", "", INVISIBLE)

# Every model's files have these.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
_SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MISSING_NUMBER = frozenset(
    {*MISSING, *_SPREADSHEET_ERRORS, "none", "nil", "missing", "n.a.", "-", "--", "–", "—", ".", "\\n", "-nan", "缺失"}
)
UNLABELLED = frozenset({"unlabeled", "unlabelled", "未标注"})

# The rule "normalised values" adds these. Words such as "none" and "unknown" can be categories, but never numbers.
_NO_VALUE = frozenset(
    {*MISSING, *_SPREADSHEET_ERRORS, "??", "???", "n.a.", "n.a", "#n/a n/a", "#spill!", "#calc!", "#na", "-nan", "\\n"}
    | {"<null>", "(null)", "[null]", "<none>", "(blank)", "(empty)", "(空白)"}
    | {"1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}
)
_NO_NUMBER = frozenset(
    {*_NO_VALUE, *MISSING_NUMBER, "nat", "unknown", "undefined", "not available", "not applicable", "no data", "n/d"}
    | {"tbd", "blank", "---", "..", "...", "/", "*", "未知", "无", "暂无", "空"}
)
_NO_LABEL = frozenset(
    {*_NO_VALUE, *MISSING_NUMBER, *UNLABELLED, "not labeled", "not labelled", "no label", "no_label", "unannotated"}
    | {"---", "待标注"}
)


def is_no_value(cell: str) -> bool:
    return _word(cell) in _NO_VALUE


def is_no_number(cell: str) -> bool:
    """Return whether the cell stands for a missing number or date."""
    return _word(cell) in _NO_NUMBER


def may_be_no_label(cell: str) -> bool:
    """Return whether the cell may mean "no label". The other labels decide whether "none" or "-" is a class."""
    return _word(cell) in _NO_LABEL


def _word(cell: str) -> str:
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_VISIBLE)).strip().lower()
