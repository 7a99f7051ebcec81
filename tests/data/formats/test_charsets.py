import re
import tracemalloc

import pytest

from trainers.config.reading import TextOptions
from trainers.data import text
from trainers.data.formats import charsets
from trainers.data.formats.sources import open_source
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
    ("encoding", "words"),
    [
        *[("gb18030", words) for words in ("联通不错", "饕餮盛宴", "这家店的服务很好，𠮷野家也不错")],
        *[("cp1252", words) for words in ("café", "Größe", "informação", "it’s €5 – “ok”", "déjà été", "Grüße…")],
        ("cp1251", "Это очень хороший магазин, и я обязательно приду сюда ещё раз вместе с друзьями"),
        ("shift_jis", "この店のサービスはとても良かったので、また友達と一緒に来たいと思います。"),
    ],
)
def test_encodings_are_guessed(write, encoding, words):
    assert texts(write(f"text\tlabel\n{words}\t1\nno\t0\n", encoding=encoding))[0] == words


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize("encoding", SENTENCES, ids=["Turkish", "Czech", "Lithuanian"])
def test_latin_code_pages_are_told_apart_and_named(write, encoding, repeats):
    sentences = SENTENCES[encoding] * repeats
    rows = "".join(f"{words},{n % 2}\n" for n, words in enumerate(sentences))
    dataset = text.read(write("text,label\n" + rows, encoding=encoding), TextOptions())
    assert [found.text for found in dataset.examples] == sentences
    assert encoding in dataset.format
    assert not dataset.notes


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1252", "café"), ("utf-8", "café"), ("gb18030", "这家店的服务很好")]
)
def test_an_encoding_is_found_far_down(write, encoding, words):
    assert texts(write(f"{PLAIN}{words},b\n", encoding=encoding))[-1] == words


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "it costs 500£"),
        ("cp1250", "the parcel came late from Łódź"),
        ("cp1254", "Eşitliği asks which card is accepted"),
        ("cp1252", "“é”"),
        ("cp1252", "è buono"),
        ("iso8859-15", "le prix est de 5 € pour un café très serré"),
    ],
)
def test_a_doubt_is_refused_with_a_choice_that_reads_right(write, encoding, words):
    path = write(f"text,label\nplain words,a\n{words},b\n", encoding=encoding)
    with pytest.raises(InputError, match="the encoding is not certain") as refusal:
        texts(path)
    choices = dict(re.findall(r"--encoding (\S+) for '(.*?)'", str(refusal.value)))
    chosen = next(name for name, line in choices.items() if line in f"{words},b")
    assert len(choices) > 1 and texts(path, chosen)[-1] == words


@pytest.mark.parametrize("encoding", ["mac-roman", "cp850"])
def test_the_csv_of_excel_for_mac_and_dos(write, encoding):
    assert texts(write(table(FRENCH), encoding=encoding)) == FRENCH


def test_chinese_labels_are_not_outweighed_by_english_texts(write):
    rows = [f"the parcel number {n} came late and the box was open,{('正面', '负面')[n % 2]}\n" for n in range(40)]
    dataset = text.read(write("text,label\n" + "".join(rows), encoding="gbk"), TextOptions())
    assert {found.label for found in dataset.examples} == {"正面", "负面"}


def test_gbk_that_is_valid_utf8_by_chance(write):
    assert "女".encode("gbk").decode("utf-8")
    rows = [*CHINESE, *(f"女 {n}" for n in range(30))]
    assert texts(write(table(rows), encoding="gbk")) == rows


@pytest.mark.parametrize("words", [FRENCH[:1], CHINESE[:2], ["plain words", "it’s fine"]], ids=["fr", "zh", "en"])
def test_utf8_with_one_bad_byte_anywhere_is_refused_at_its_line(write, words):
    content = table(words * 2).encode()
    for place in range(0, len(content), 5):
        line = content[:place].count(b"\n") + 1
        with pytest.raises(InputError, match=f"line {line}: the bytes are not valid utf-8.*--encoding"):
            texts(write(content[:place] + b"\xe9" + content[place:]))


@pytest.mark.parametrize(
    "parts",
    [
        [(FRENCH, "cp1252"), (["un café"], "utf-8")],
        [(CHINESE, "gbk"), (["服务很好"], "utf-8")],
        [(CHINESE, "gbk"), (["這家餐廳的服務態度非常好，我們下次還會再來。"], "big5")],
        [(FRENCH, "cp1252"), (SENTENCES["cp1250"], "cp1250")],
        [(FRENCH, "cp1252"), (["Это очень хороший магазин"], "cp1251")],
    ],
    ids=lambda parts: f"{parts[0][1]} and {parts[1][1]}",
)
@pytest.mark.parametrize("order", [1, -1])
def test_joined_files_of_two_encodings_are_refused(write, parts, order):
    with pytest.raises(InputError, match=r"--encoding.*If files were joined"):
        texts(write(b"".join(table(words).encode(encoding) for words, encoding in parts[::order])))


def test_a_run_without_the_rule_keeps_its_guess(write):
    options = TextOptions(skipped_rules=("certain encoding",))
    assert text.read(write(BROKEN), options).examples[0].text.startswith("cafĂ©")


def test_a_text_file_gives_its_bytes_and_encoding(write):
    with open_source(write(table(CHINESE), encoding="gbk"), TextOptions()) as (parts, _):
        file, _ = next(parts)
        file.binary.seek(0)
        assert file.binary.read().decode(file.encoding) == table(CHINESE)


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
