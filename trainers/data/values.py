"""Which spellings are one value, and which mean no value. The web bundle does the same in JavaScript."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from trainers.config.reading import FileOptions
from trainers.data.examples import Columns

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

IsKnown = Callable[[str], bool]
_BOOLEANS = (  # false and true
    *(("false", "true"), ("no", "yes"), ("n", "y"), ("0", "1"), ("否", "是"), ("假", "真"), ("off", "on"), ("f", "t")),
    *(("falsch", "wahr"), ("nein", "ja"), ("faux", "vrai"), ("non", "oui"), ("falso", "verdadero")),
)
_TRUTH = {word: bool(side) for pair in _BOOLEANS for side, word in enumerate(pair)}
_LOOKALIKES = str.maketrans("‐‒–—−‘’“”。", "-----''\"\".", INVISIBLE)
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[_-](?=[^\W_])")
_WHOLE_NUMBER = re.compile(r"(?:\+(?!-))?(-?[0-9]+)(?:\.(?:00?|0{4,})(?:e\+00)?)?")  # 1.000 could be a thousand
_CASE_MATTERS = re.compile(r"(?i:([^\W\d_])\1*)|[a-z][A-Z]")  # A and a, AA and Aa, mW and MW
_MOST_ZEROS = 32


def is_no_value(cell: str) -> bool:
    return _word(cell) in _NO_VALUE


def is_no_number(cell: str) -> bool:
    """Return whether the cell stands for a missing number or date."""
    return _word(cell) in _NO_NUMBER


def may_be_no_label(cell: str) -> bool:
    """Return whether the cell may mean "no label". The other labels decide whether "none" or "-" is a class."""
    return _word(cell) in _NO_LABEL


def is_placeholder(value: str) -> bool:
    """Return whether a slot's or a triple's value, which its text lacks, only says that there is none."""
    return may_be_no_label(value) or _word(value) in ("", "false")


def _word(cell: str) -> str:
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_VISIBLE)).strip().lower()


def normalise(value: str) -> str:
    """Return a key that ignores case, width, spacing, a last full stop, and the difference between 1.0 and 1."""
    text = " ".join(unicodedata.normalize("NFKC", value).translate(_LOOKALIKES).split()).replace(" - ", "-")
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    text = _BETWEEN_WORDS.sub(" ", text.removesuffix(".") if text.strip(".") else text)
    # By way of upper case, ß and ẞ become ss. İ would keep its dot as a mark.
    return text if _CASE_MATTERS.fullmatch(text) else text.lower().upper().lower().replace("i\u0307", "i")


def truth(value: str) -> bool | None:
    """Return True or False for a word such as yes or no, and None for any other value."""
    return _TRUTH.get(normalise(value).lower())


def are_booleans(values: Iterable[str]) -> bool:
    """Return whether all are words for true or false. T and F do not count, since they may be ordinary letters."""
    return all(truth(value) is not None and value.lower() not in ("t", "f") for value in values)


class Spelling:
    """How values are told apart, and from no value at all."""

    def key(self, value: str) -> str:
        return normalise(value)

    def commonest(self, counts: Counter[str]) -> dict[str, str]:
        """Map each value of a column to its commonest spelling there."""
        key = truth if are_booleans(counts) else normalise
        spellings: dict[object, str] = {}
        return {value: spellings.setdefault(key(value), value) for value, _ in counts.most_common()}

    def match(self, value: str, is_known: IsKnown) -> str | None:
        """Return the known key that a value of a later file stands for, if there is just one."""
        if is_known(key := self.key(value)):
            return key
        found = set(filter(is_known, self._stand_ins(key, is_known)))
        return found.pop() if len(found) == 1 else None

    def is_no_value(self, cell: str) -> bool:
        return is_no_value(cell)

    def is_no_number(self, cell: str) -> bool:
        return is_no_number(cell)

    def may_be_no_label(self, cell: str) -> bool:
        return may_be_no_label(cell)

    def _stand_ins(self, key: str, is_known: IsKnown) -> Iterator[str]:
        """Yield spellings that are different values within one file, but which programs turn into each other."""
        yield from _with_leading_zeros(key)
        if fraction := re.fullmatch("(-?[0-9]+)[.,]([0-9]?[1-9])0?", key):
            yield from (f"{fraction[1]}{mark}{fraction[2]}{zero}" for mark in ".," for zero in ("", "0"))
        if (side := truth(key)) is not None and not is_known("2"):
            pairs = (*_BOOLEANS, ("N", "Y"), ("F", "T"))
            yield from (pair[side] for pair in pairs if all(map(is_known, pair)))
        if len(key) <= 3 and not any(is_known(each) and is_known(each.upper()) for each in string.ascii_lowercase):
            yield from (key.lower(), key.upper(), key[:1].upper() + key[1:].lower())


class ExactSpelling(Spelling):
    """For a model that was trained without the rule "normalised values"."""

    def key(self, value: str) -> str:
        return value

    def commonest(self, counts: Counter[str]) -> dict[str, str]:
        return {value: value for value in counts}

    def is_no_value(self, cell: str) -> bool:
        return cell.strip().lower() in MISSING

    def is_no_number(self, cell: str) -> bool:
        return cell.strip().lower() in MISSING_NUMBER

    def may_be_no_label(self, cell: str) -> bool:
        return self.is_no_number(cell) or cell.strip().lower() in UNLABELLED

    def _stand_ins(self, key: str, is_known: IsKnown) -> Iterator[str]:
        return _with_leading_zeros(key)


def spelling_of(reading: FileOptions | Columns) -> Spelling:
    return Spelling() if reading.follows("normalised values") else ExactSpelling()


def _with_leading_zeros(key: str) -> Iterator[str]:
    if digits := re.fullmatch("0*([1-9][0-9]*|0)", key):
        yield from ("0" * zeros + digits[1] for zeros in range(_MOST_ZEROS + 1))
