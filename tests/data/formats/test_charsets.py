import re
import tracemalloc

import pytest

from trainers.config.reading import TextOptions
from trainers.data import text
from trainers.data.formats import charsets
from trainers.data.report import Report
from trainers.utils.errors import InputError

PLAIN = "text,label\n" + "plain words,a\n" * 30_000
BROKEN = "text,label\ncafé olé,a\n".encode() + b"caf\xe9,b\n"
SENTENCES = {
    "cp1254": ["Ürün çok güzel ve kargo hızlıydı", "Yemekler soğuktu ve garson ilgisizdi", "Teşekkür ederim"],
    "cp1250": ["Zboží přišlo včas a v pořádku", "Obsluha byla velmi nepříjemná", "Děkuji za rychlé doručení"],
    "cp1257": ["Prekė atkeliavo labai greitai", "Maistas buvo šaltas ir neskanus", "Ačiū už puikų aptarnavimą"],
}
FRENCH = ["Très déçu de la qualité du café", "Le colis est arrivé à temps", "Hôtel agréable et près de la forêt"]
CHINESE = ["这家店的服务很好", "物流太慢了，等了一个星期", "质量不错，下次还会再买", "包装破损，非常失望"]


def table(rows):
    return "text,label\n" + "".join(f"{words},{'ab'[n % 2]}\n" for n, words in enumerate(rows))


def texts(path, encoding=None):
    return [found.text for found in text.read(path, TextOptions(encoding=encoding)).examples]


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("gb18030", CHINESE),
        ("gb18030", ["这家店的服务很好，𠮷野家也不错", "联通不错"]),
        ("gbk", [*"".join(CHINESE)]),
        ("big5", ["這家餐廳的服務態度非常好，我們下次還會再來。", "物流太慢了"]),
        ("cp1251", ["Это очень хороший магазин и я обязательно приду сюда ещё раз вместе с друзьями", "no"]),
        ("shift_jis", ["この店のサービスはとても良かったので、また友達と一緒に来たいと思います。", "no"]),
        *((encoding, FRENCH) for encoding in ("cp1252", "mac-roman", "cp850")),
        *((encoding, SENTENCES[encoding]) for encoding in ("cp1254", "cp1257")),
    ],
)
def test_a_clear_encoding_needs_no_flag(write, encoding, rows):
    assert texts(write(table(rows), encoding=encoding)) == rows


@pytest.mark.slow
@pytest.mark.parametrize(("encoding", "words"), [("utf-8", "café"), ("gb18030", "这家店的服务很好")])
def test_an_encoding_is_found_far_down(write, encoding, words):
    assert texts(write(f"{PLAIN}{words},b\n", encoding=encoding))[-1] == words


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(
            ("cp1252", words)
            for words in ("it costs £5", "it costs 500£", "“é”", "café", "Größe", "Grüße…", "déjà été")
        ),
        ("cp1252", "La città è più bella di così ma il caffè è già freddo"),
        ("cp1250", "the parcel came late from Łódź"),
        ("cp1254", "Eşitliği asks which card is accepted"),
        *(("gbk", words) for words in ("饕餮盛宴", "the parcel came late 是")),
    ],
)
def test_a_few_characters_are_read_right_or_refused_with_a_choice_that_is(write, encoding, words):
    path = write(table(["plain words", words]), encoding=encoding)
    try:
        found = texts(path)
    except InputError as refusal:
        choices = dict(re.findall(r"--encoding (\S+) for '(.*?)'", str(refusal)))
        found = texts(path, next(name for name, line in choices.items() if line in f"{words},b"))
    assert found[-1] == words


@pytest.mark.parametrize("words", [FRENCH[:1], CHINESE[:2], ["plain words", "it’s fine"]], ids=["fr", "zh", "en"])
def test_utf8_with_one_bad_byte_anywhere_is_refused_and_the_advice_finds_it(write, words):
    content = table(words * 2).encode()
    for place in range(0, len(content), 5):
        path, line = write(content[:place] + b"\xe9" + content[place:]), content[:place].count(b"\n") + 1
        with pytest.raises(InputError, match="--encoding"):
            texts(path)
        with pytest.raises(InputError, match=f"line {line}: the bytes are not valid utf-8"):
            texts(path, "utf-8")


@pytest.mark.parametrize("order", [1, -1])
def test_utf8_that_is_joined_to_a_code_page_is_refused(write, order):
    with pytest.raises(InputError, match="--encoding"):
        texts(write(b"".join([table(FRENCH).encode("cp1252"), table(["un café"]).encode()][::order])))


@pytest.mark.parametrize("classes", ["好差", "男女", ("正面", "负面")])
def test_a_few_chinese_labels_are_read_or_their_encoding_is_offered(write, classes):
    rows = "".join(f"the parcel number {n} came late,{classes[n % 2]}\n" for n in range(40))
    try:
        assert set(text.read(write("text,label\n" + rows, encoding="gbk"), TextOptions()).columns.labels) == set(
            classes
        )
    except InputError as refusal:
        assert "--encoding gb18030" in str(refusal)


def test_a_run_without_the_rule_keeps_its_guess(write):
    options = TextOptions(skipped_rules=("certain encoding",))
    assert text.read(write(BROKEN), options).examples[0].text.startswith("cafĂ©")


def test_an_encoding_can_be_given(write):
    assert texts(write(PLAIN + "café,b\n", encoding="cp1252"), "cp1251")[-1] == "cafй"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_wins_over_the_flag(write, encoding):
    assert texts(write("\ufefftext,label\n好,a\n差,b\n", encoding=encoding), "gb18030") == ["好", "差"]


@pytest.mark.parametrize("words", ["GIF89a is a format", "\x1b[31mred\x1b[0m"])
def test_ascii_is_not_taken_for_binary(write, words):
    assert texts(write(f"{words},a\nsome more words,b\nand a few more,a\n"))[0] == words


def test_binary_is_refused(write):
    with pytest.raises(InputError, match="this is not text"):
        texts(write(bytes(range(256)) * 4))


@pytest.mark.parametrize(
    ("content", "given", "line"),
    [
        (BROKEN, "utf-8", 3),
        (b"\xef\xbb\xbf" + BROKEN, None, 3),
        ("café olé,a\n".encode() * 100_000 + b"caf\xe9,b\n", None, 100_001),
        ("text,label\n很好,a\n很差".encode()[:-1], None, 3),
    ],
    ids=["given", "marked", "far down", "cut short"],
)
def test_broken_utf8_is_refused(write, content, given, line):
    with pytest.raises(InputError, match=f"line {line}: the bytes are not valid utf-8.*--encoding"):
        texts(write(content), given)


def test_memory_stays_flat(write):
    path = write(PLAIN * 40 + "café,b\n" * 2_000_000)
    with path.open("rb") as file:
        tracemalloc.start()
        charsets.choose(file, TextOptions(), Report("data"))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < path.stat().st_size / 2
