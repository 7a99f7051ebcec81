"""Numbers with a unit, which may be a currency or a percent sign."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from trainers.data.cells import Number
from trainers.data.report import shown
from trainers.data.tables import numerals

_LONGEST = 64  # characters
_AMOUNT = re.compile(
    r"(?P<outer>[-+(]?) *(?P<before>[^0-9 ().,+-]+(?:\. |(?<=R[Ssp]|[Ffk]r)\.)?)? *(?P<inner>[-+(]?) *"
    r"(?P<digits>[.,]?[0-9](?:[0-9., '’]*[0-9.,])?(?:[eE][+-]?[0-9]+)?|-)(?P<closing>[-)]?)"
    r"(?P<gap> *)(?P<after>[^0-9 ().,+-][^(),+-]*?)? *(?P<last>[-)]?)"
)
_CASE_MATTERS = re.compile(r"M.{0,2}$|[kKGT]B")  # MW is not mW, and GB is not Gb
_MULTIPLES = re.compile(r"(^| )(?i:k|m|b|bn|mn|million|billion|lakh|crore)$|[千万亿](?![克米瓦卡帕焦])")
# These may stand before a number or touch it. Other words are units after a space, or with many different numbers.
_KNOWN = re.compile(
    r"usd|eur|gbp|jpy|cny|rmb|chf|cad|aud|nzd|hkd|twd|sgd|inr|krw|rub|brl|mxn|sek|nok|dkk|pln|czk|huf|try|zar|aed|sar"
    r"|idr|myr|thb|php|vnd|rs|rp|rm|kr|fr|zł|kč|руб|人民币|[美欧日港万亿]?元|円|[%‰]|°[cf]?|[kmμ]g|[kcdmμn]m|mi|ft|in|lb|oz"
    r"|[mc]l|cc|[mμn]s|sec|min|hr|yr|hour|day|week|month|year|mph|[km]?wh|[km]w|[kmg]?hz|[kmgt]b|hp|px|kcal|m2|m3"
    r"|mmhg|bpm|rpm|ppm|[hkm]pa|psi|bar|km/?h|kph|m/s|mpg|gal|sq ?ft|sqm|mah|db|[kmg]bp|mg/dl|mmol/l"
    r"|bn|mn|million|billion|lakh|crore|公斤|千克|[斤克吨米万亿]|[厘毫千]米|公里",
    re.IGNORECASE,
)
_KNOWN_LETTERS = frozenset("ghlmstkKLMVW")  # after a number only, and in this case: 4G and 1a are codes
_WORDS = re.compile(r"""/?(?:[^\W\d_]|[%‰°'"′·.])+[23]?(?:[ /][0-9]*[^\W\d_]+[23]?\.?){0,2}""")
_ORDINAL = re.compile(r"(?i:st|nd|rd|th|er|ème)\b|[eoa]$|[号班组区型类]")  # NFKC makes 1º and 1ª into 1o and 1a
_FEW = 10  # different values, which may as well be codes
# Where these are paid, $1,234 is no fraction. Where the others are, €1.234 may be none.
_WITH_POINT = frozenset({"$", "£", "¥", "₹", "元", "usd", "gbp", "cny", "rmb"})
_WITH_COMMA = re.compile(r"€|eur|kr|sek|nok|dkk|zł|pln|kč|czk|huf|₺|try|₽|rub|руб|r\$|brl|rp|idr|₫|vnd")
_LAKHS = re.compile(r"(?<![0-9.,])[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?![0-9])")  # as rupees are grouped: 2,11,000


class Amount(NamedTuple):
    number: str  # as written, with its sign or brackets
    before: str = ""
    after: str = ""
    spaced: bool = False

    @property
    def unit(self) -> str:
        return f"{self.before} {self.after}".strip()


def split(cell: str) -> Amount | None:
    """Return a number and the words round it, be they a unit or not. None for any other cell."""
    if numerals.is_number(cell):
        return Amount(cell)
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").strip()
    if len(text) > _LONGEST or not (found := _AMOUNT.fullmatch(text)):
        return None
    number = "".join(found.group("outer", "inner", "digits", "closing", "last"))
    number = re.sub(r"(?<=[0-9])[.,]-$", "", number)  # 5,- € is five euros, and no debt
    number = _LAKHS.sub(lambda grouped: grouped[0].replace(",", ""), number, count=1)
    number = Number(number) if isinstance(cell, Number) else number
    amount = Amount(number, (found["before"] or "").strip(), found["after"] or "", bool(found["gap"]))
    return amount if amount.unit and (numerals.is_number(number) or number == "-") else None


def key(unit: str) -> str:
    """Return what the spellings of a unit share: kg and KG, lb and lbs., year and years."""
    unit = unit.removesuffix(".")
    return unit if _CASE_MATTERS.match(unit) else re.sub(r"(?<=[a-z]{2})s$", "", unit.lower())


def bare(cell: str, unit: str | None) -> str:
    """Return the cell without the column's unit. Any other cell stays as it is."""
    amount = split(cell) if unit else None
    return amount.number if unit and amount and key(amount.unit) == key(unit) else cell


def read(cell: str, unit: str | None, mark: str | None, semicolons: bool) -> str | None:
    """Read a number as `numerals.read` does, in a column that may have a unit."""
    if unit is None or numerals.is_missing(cell) or not (amount := split(cell)) or not amount.unit:
        return numerals.read(cell, mark, semicolons)
    if key(amount.unit) != key(unit):
        raise ValueError(f"is in {shown(amount.unit)}, but the training data is in {shown(unit)}. Convert it")
    if mark is None and key(unit) in _WITH_POINT and "," in amount.number:
        mark = "point"
    return numerals.read(amount.number, mark, semicolons or bool(_WITH_COMMA.fullmatch(key(unit))))


def is_multiple(unit: str) -> bool:
    """Return whether it stands for thousands or more, so that a bare number beside it is on another scale."""
    return unit != "m" and bool(_MULTIPLES.search(unit))


def of_column(counts: Mapping[str, int], surely_numbers: bool = False) -> dict[str, str]:
    """Return each unit in a column of quantities with its first value, the commonest first.

    Empty for codes or words.
    """
    amounts = {value: amount for value in counts if (amount := split(value)) and _could_be_unit(amount)}
    groups: dict[str, list[str]] = {}
    for value, amount in amounts.items():
        groups.setdefault(key(amount.unit), []).append(value)
    rows = Counter({unit: sum(counts[value] for value in values) for unit, values in groups.items()})
    total, bare_rows = sum(counts.values()), rows.pop("", 0)
    if not rows or rows.total() + bare_rows <= total / 2:
        return {}
    ranked = [groups[unit] for unit, _ in rows.most_common()]
    first = amounts[ranked[0][0]]
    known = all(_has_known_unit(amounts[values[0]]) for values in ranked)
    usual = max(rows.values()) > max(total / 2, 0.9 * rows.total())
    plain = _has_known_unit(first) or first.spaced or not re.match("[A-Za-z]", first.after) or len(ranked[0]) > _FEW
    # A few 5m or 2 h among bare numbers do not tell what those are in.
    stray = rows.total() < bare_rows - counts.get("0", 0) and not _is_currency(first.unit)
    if not surely_numbers and (stray or not (known or (usual and plain))):
        return {}
    return {amounts[values[0]].unit: values[0] for values in ranked}


def _is_currency(word: str) -> bool:
    """Return whether the word is a currency sign, perhaps with its country as in US$."""
    signs = re.sub(r"^[A-Z]{1,3}|[A-Z]{1,2}$", "", word)
    return len(signs) == 1 and unicodedata.category(signs) == "Sc"


def _is_known(word: str) -> bool:
    return _is_currency(word) or bool(_KNOWN.fullmatch(key(word)))


def _has_known_unit(amount: Amount) -> bool:
    return _is_known(amount.before or amount.after) or amount.after in _KNOWN_LETTERS


def _could_be_unit(amount: Amount) -> bool:
    if amount.before and not _is_known(amount.before):
        return False
    after = amount.after
    return not after or _is_currency(after) or bool(_WORDS.fullmatch(after) and not _ORDINAL.match(after))
