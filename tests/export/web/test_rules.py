"""The page's rules against Python's."""

import random

import pytest

from tests.export.web.support import AWKWARD, call
from tests.support import serving
from trainers.export.web.export import write_code
from trainers.tasks.rules.reading import read_rules

pytestmark = pytest.mark.slow

PATTERNS = [
    *(r"\d+", r"\w+", r"\b\w", r"\B.", r"\W", r"\s+\S", r"[^\s\d]{3}", r"^.|.$", r"(?m)^.|.$", r"(?s).{7}", r"[^a]"),
    *(
        r"(?i)[σßksiǆ]+",
        r"(?i)\W",
        r"\p{Han}+",
        r"\p{Lu}\p{Ll}*",
        r"\P{L}{2}",
        r"\p{C}",
        r"[😀-🙏]+",
        r"\u3000.",
        "(a+)+b",
    ),
    *("a.*z|a", "a+?|ab", r"(?P<name>[a-c]|\.)+", ".+"),
]
FIND = """async ([saved, texts]) => {
    const rules = await (await import("/lib/rules.js")).createRules(saved);
    return texts.map((text) => rules.applied(text, [{ start: 3, end: 6 }]));
}"""


def test_names_and_patterns_find_the_same_as_in_python(page, tmp_path):
    chance, whole = random.Random(0), " ".join(AWKWARD) + " New\n\nYork New \r\nYork ſ K ٣ "
    scraps = [whole[start : start + chance.randint(1, 7)] for start in chance.choices(range(len(whole)), k=900)]
    texts = [*AWKWARD, whole * 3, "😀a" * 1100 + "z", *("".join(chance.sample(scraps, 8)) for _ in range(25))]
    names = [each for each in (*scraps, *whole.split(), "New York") if each.strip() and each.isprintable()]
    by_names = [{"label": f"L{len(each) % 3}", "text": each} for each in names]
    by_patterns = [{"label": f"P{at}", "pattern": each} for at, each in enumerate(PATTERNS)]
    write_code(tmp_path)
    with serving(tmp_path) as address:
        page.goto(f"{address}/lib/")
        for rows in [by_names, by_names + by_patterns[:3], *([each] for each in by_patterns)]:
            rules, _ = read_rules(rows)
            expected = [rules.applied(text, [{"start": 3, "end": 6}]) for text in texts]
            assert call(page, FIND, [{**rules.to_json(), "names": rules.names.items()}, texts]) == expected, rows[0]
