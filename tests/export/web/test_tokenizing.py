"""The page's tokenizers against the tokenizers library, and its rows against the tasks'."""

import functools
import random
import unicodedata

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from benchmarks.common import TINY_BERT
from tests.documents import CUT, PIECES
from tests.export.web.support import AWKWARD, call
from tests.support import serving
from trainers import InputError
from trainers.data.examples import Columns, NerExample, TextExample
from trainers.export.web.export import describe_task, write_code
from trainers.export.web.tokenizer import describe
from trainers.storage.files import to_json
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.featurizers.tokens import plain, tokenize
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task

NAMES = {
    "uncased": TINY_BERT,
    "cased": "google-bert/bert-base-cased",
    "chinese": "google-bert/bert-base-chinese",
    "roberta": "FacebookAI/roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
    "xlm-r": "FacebookAI/xlm-roberta-base",
}


def jumbled(count):
    """Scraps of the awkward texts, in new neighbourhoods."""
    chance, whole = random.Random(0), " ".join(AWKWARD[:-1])
    starts = (chance.sample(range(len(whole)), 8) for _ in range(count))
    return ["".join(whole[start : start + chance.randint(1, 6)] for start in each) for each in starts]


def characters():
    """Every mark, control, space and punctuation sign, and a spread of the rest, each inside a word."""
    kinds = {chr(code): unicodedata.category(chr(code)) for code in (*range(0x30000), *range(0xE0000, 0xE0200))}
    known = [each for each, kind in kinds.items() if kind not in ("Cn", "Cs")]
    chosen = [each for at, each in enumerate(known) if kinds[each][0] in "MPZ" or kinds[each] in "CcCf" or at % 41 == 0]
    return [" ".join(f"a{each}b" for each in chosen[start : start + 20]) for start in range(0, len(chosen), 20)]


TEXTS = [*AWKWARD, *jumbled(150), *characters()]


@functools.cache
def pretrained(kind):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(NAMES[kind]).backend_tokenizer


def ner_task(kind, units, **settings):
    return Task("ner", UnitFeaturizer(Columns(), pretrained(kind), 24, units, **settings), [Tags(["A"])])


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    """Gives a page that holds a tokenizer."""
    folder = tmp_path_factory.mktemp("code")
    write_code(folder)
    with serving(folder) as address, browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{address}/lib/")

        def with_tokenizer(tokenizer):
            (folder / "lib" / "saved.json").write_bytes(to_json(describe(tokenizer)).encode())
            page.evaluate("""async () => {
                const saved = await (await fetch("saved.json", { cache: "no-store" })).json();
                window.tokenizer = (await import("/lib/tokenizer.js")).createTokenizer(saved);
            }""")
            return page

        yield with_tokenizer


def assert_same_ids(page, tokenizer, texts):
    found = call(page, "(texts) => texts.map(tokenizer.encode)", texts)
    expected = list(tokenize(tokenizer, texts))
    assert [text for text, ours, theirs in zip(texts, found, expected, strict=True) if ours != theirs] == []


def assert_same_rows(page, task, examples, inputs):
    function = """async ([bundle, inputs]) => {
        return inputs.map((await import("/lib/task.js")).createTask(bundle, tokenizer).featurizer.encode);
    }"""
    found, expected = call(page, function, [describe_task(task), inputs]), task.encode(examples)
    assert any(len(each.rows) > 1 for each in expected) != (task.featurizer.to_json().get("long_text") == "truncate")
    for value, ours, theirs in zip(inputs, found, expected, strict=True):
        rows = [{name: row[name].tolist() for name in row} for row in theirs.rows]
        assert [{name: row[name] for name in rows[0]} for row in ours["rows"]] == rows, value
        if task.name == "ner":
            assert [[unit["start"], unit["end"]] for unit in ours["units"]] == theirs.units.tolist(), value


@pytest.mark.slow
@pytest.mark.parametrize("kind", NAMES)
def test_a_pretrained_tokenizer_gives_pythons_ids_and_rows(opened, kind):
    task = ner_task(kind, "characters" if kind == "chinese" else "words", spelling=True)
    page = opened(task.featurizer.tokenizer)
    assert_same_ids(page, task.featurizer.tokenizer, TEXTS)
    texts = TEXTS if kind == "uncased" else TEXTS[:60]
    assert_same_rows(page, task, list(map(NerExample, texts)), texts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"longest_sentence": 12, "reads_empty_text": True},
        {"longest_sentence": 12},
        {"longest_sentence": 0, "context": 5},
        {"line_break": 102, "context": 2},
    ],
)
def test_documents_are_cut_into_pythons_rows(opened, settings):
    chance, task = random.Random(0), ner_task("uncased", "words", spelling=True, **settings)
    texts = [text.replace("|", "").replace("\n", newline) for text in CUT for newline in ("\n", "\r\n")]
    texts += [*TEXTS[:60], *("".join(chance.choices(PIECES, k=25)) for _ in range(300))]
    assert_same_rows(opened(task.featurizer.tokenizer), task, list(map(NerExample, texts)), texts)


@pytest.mark.slow
def test_the_page_ends_an_entity_at_a_blank_line(opened):
    function = """async ([bundle, text]) => {
        const task = (await import("/lib/task.js")).createTask(bundle, tokenizer);
        const encoded = task.featurizer.encode(text);
        const tags = [0, 1, 2, 2, 2, 0], outputs = { tags, marginals: new Array(18).fill(1) };
        const answer = task.answer(encoded, [task.reduceOutputs(encoded.rows[0], outputs)]);
        return answer.entities.map((each) => each.text);
    }"""
    task, text = ner_task("uncased", "words"), "David\r\nCameron\r\n\r\nAngela Smith"
    assert call(opened(task.featurizer.tokenizer), function, [describe_task(task), text]) == [
        "David\r\nCameron",
        "Angela Smith",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "long_text"), [("uncased", "windows"), ("roberta", "windows"), ("cased", "truncate")])
def test_long_pairs_are_cut_into_pythons_rows(opened, kind, long_text):
    task = Task("text", TextFeaturizer(Columns(text="a", pair="b"), pretrained(kind), 17, long_text), [Classes(["A"])])
    pairs = [(first, second) for first in ("Oslo", *AWKWARD[:7]) for second in ("Lima", *AWKWARD[::3])]
    assert_same_rows(opened(task.featurizer.tokenizer), task, [TextExample(*pair) for pair in pairs], pairs)


@pytest.mark.slow
def test_added_tokens_are_whole_and_special_ones_are_text(opened):
    tokenizer = plain(pretrained("roberta"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.add_tokens(["OSLO", "mask", "os", "😀", "  ", "3.5%", AddedToken("Anna", normalized=False, lstrip=True)])
    tokenizer.add_tokens([AddedToken("met", rstrip=True)])
    assert_same_ids(opened(tokenizer), tokenizer, TEXTS[:165])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "cut"),
    [
        (
            [normalizers.Replace("'", '"'), normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()],
            pre_tokenizers.Metaspace(),
        ),
        (
            [normalizers.Replace(Regex(r"\s{2,}|[\n\r\t]"), " "), normalizers.NFC(), normalizers.Strip(left=False)],
            pre_tokenizers.Metaspace(prepend_scheme="never", split=False),
        ),
    ],
    ids=["as ALBERT", "as DeBERTa"],
)
def test_other_normalizers_give_pythons_ids(opened, steps, cut):
    texts = [text.replace("㋿", "") for text in TEXTS[:165]]  # newer than the library's tables of decompositions
    letters = sorted({*"".join(texts[:12]), *unicodedata.normalize("NFKD", "".join(texts[:12]))})
    tokenizer = Tokenizer(models.Unigram([(each, -3.0) for each in ("<?>", "▁a", "an", "nn", "a▁", *letters)], 0))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Sequence(steps), cut
    assert_same_ids(opened(tokenizer), tokenizer, texts)


@pytest.mark.parametrize(
    ("part", "value", "named"),
    [
        ("model", models.WordLevel({"a": 0}, "a"), "a WordLevel model"),
        ("model", models.BPE({"a": 0}, [], byte_fallback=True), "BPE with byte_fallback"),
        ("normalizer", normalizers.Sequence([normalizers.NFC(), normalizers.Nmt()]), "a Nmt step"),
        ("normalizer", normalizers.Replace(Regex(r"\w"), ""), "the pattern"),
        ("pre_tokenizer", pre_tokenizers.Digits(), "a Digits step"),
        ("pre_tokenizer", pre_tokenizers.Metaspace(prepend_scheme="first"), "prepend_scheme first"),
    ],
)
def test_a_tokenizer_that_the_page_cannot_follow_is_refused(tokenizer, part, value, named):
    changed = plain(tokenizer)
    setattr(changed, part, value)
    with pytest.raises(InputError, match=named):
        describe(changed)
