"""The report as it is read: on a desktop and on a phone, from a score to its examples."""

import json
import re

import pytest
from playwright.sync_api import expect

import recipes
from tests.labelled import blob_rows, read_csv
from tests.support import python
from trainers.data.examples import Origin
from trainers.engine.evaluation import Evaluation
from trainers.report.cautions import cautions
from trainers.report.mistakes import by_confusion, wrong_examples
from trainers.tasks.scoring import Outcome

NAMES = [f"balance_not_updated_after_transfer_{number}" for number in range(40)]
# Each run of letters in the elements that is set on two lines.
BROKEN_WORDS = """elements => elements.flatMap((element) => {
  const broken = [], walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    for (const match of node.data.matchAll(/[a-z]+/gi)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      if (new Set([...range.getClientRects()].map((each) => each.top)).size > 1) broken.push(match[0]);
    }
  }
  return broken;
})"""


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    rows = [{**row, "label": NAMES[at % 40]} for at, row in enumerate(blob_rows(400))]
    settings = {"train": rows, "folds": 2, "test": rows, "epochs": 2, "backend": "torch"}
    return recipes.tabular.run({**settings, "output_dir": tmp_path_factory.mktemp("many")}).output_dir


def opened(page, run, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto((run / "report.html").as_uri())
    return page.locator("details").first


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("kind", ["many", "text", "ner", "several", "intents", "trees"])
def test_nothing_scrolls_sideways_and_no_name_breaks_inside_a_word(kind, width, page, run_of, many):
    opened(page, many if kind == "many" else run_of(kind), width)
    page.locator("details").evaluate_all("all => all.forEach((each) => (each.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    cut_off = "boxes => boxes.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText)"
    assert page.locator(".wide:not(:has(.matrix)), .scrolls").evaluate_all(cut_off) == []
    assert page.locator("th, dt, h4, .name, .about").evaluate_all(BROKEN_WORDS) == []


@pytest.mark.slow
def test_the_matrix_keeps_its_row_labels_when_it_is_scrolled(page, many):
    matrix = opened(page, many, 390).locator(".matrix")
    row = matrix.locator("tbody tr").first
    row.locator("td").last.scroll_into_view_if_needed()
    assert matrix.evaluate("table => table.parentNode.scrollLeft") > 100
    expect(row.locator("th")).to_be_in_viewport(ratio=0.99)


@pytest.mark.slow
def test_the_matrix_is_one_stop_of_the_tab_key(page, many):
    matrix = opened(page, many, 1280).locator(".matrix")
    assert matrix.locator("a").count() > 10
    matrix.locator("..").focus()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.tagName") == "SUMMARY"


@pytest.mark.slow
def test_the_contents_lead_to_every_part_also_to_one_that_is_closed(page, many):
    opened(page, many, 390)
    links, headings = page.locator("nav a").all(), page.locator("h2").all()
    assert page.locator("details:not([open])").count() == 1
    for link, heading in zip(links, headings, strict=True):
        link.click()
        expect(heading).to_have_text(link.inner_text())
        expect(heading).to_be_in_viewport()
    assert not page.locator("details:not([open])").count()


@pytest.mark.slow
def test_a_suspect_shows_the_score_of_each_of_its_labels(page, many):
    opened(page, many, 1280)
    suspects = read_csv(many / "suspects.csv")
    assert f"disagree with {len(suspects)} training labels" in page.locator("#suspects + p").inner_text()
    about = " ".join(page.locator(".suspects .about").first.inner_text().split())
    label, own, suggested, other = re.match(r"labelled (.+) \(score (.+)\) may be (.+) \(score (.+)\)", about).groups()
    assert (label, suggested) == (suspects[0]["label"], suspects[0]["suggested"])
    assert float(own) == pytest.approx(1 - float(suspects[0]["score"]), abs=1e-3)
    assert float(own) <= float(other) < 0.5  # the model can only guess, however much it doubts the label


@pytest.mark.slow
def test_a_run_of_trees_shows_its_members_and_needs_no_large_library(page, tmp_path):
    run = recipes.tabular.run({"train": blob_rows(150, spread=1.5), "output_dir": tmp_path}).output_dir
    program = "import sys; from trainers.report import page; page.write_report(page.RunFolder(sys.argv[1]))"
    modules = python("-c", f"{program}; print(*sys.modules)", run, check=True).stdout.split()
    assert "onnxruntime" in modules and {"matplotlib", "sklearn", "scipy.stats", "torch"}.isdisjoint(modules)
    opened(page, run, 390)
    members = json.loads((run / "metrics.json").read_bytes())["train"]["members"]
    _, *rows = page.locator(".members").evaluate("t => [...t.rows].map(r => [...r.cells].map(c => c.innerText))")
    assert [(row[0], row[2]) for row in rows] == [
        (name.replace("_", " "), f"{each['weight']:.2f}") for name, each in members.items()
    ]
    assert page.locator("svg").count() == 1 and page.locator(".suspects li").count() == 30


@pytest.mark.slow
def test_each_error_that_is_named_leads_to_examples_of_it(page, many):
    test = opened(page, many, 1280)
    errors = test.locator(".errors tr:has(td)").all()
    headings = test.locator(".commonest h4").all_inner_texts()
    assert len(errors) == 10 and not page.locator(".of-label:visible").count()
    for row, heading in zip(errors, headings, strict=True):
        gold, found, count = row.locator("td").all_inner_texts()
        row.locator("a").click()
        assert page.locator(":target h4").inner_text() == heading == f"{gold} taken for {found}, {count} times"
        expect(page.locator(":target .text").first).to_be_in_viewport()
        assert {NAMES[(int(line) - 1) % 40] for line in page.locator(":target .place").all_inner_texts()} == {gold}

    assert test.locator(".miss").count() == test.locator(".miss a").count()
    (name := test.locator(".labels a").first).click()
    expect(page.locator(".of-label:visible h3")).to_have_text(f"The errors of {name.inner_text()}")


@pytest.mark.slow
def test_each_target_has_its_own_tables_and_links(page, run_of):
    opened(page, run := run_of("intents"), 1280)
    dev = json.loads((run / "metrics.json").read_bytes())["dev"]
    assert page.locator(".headline th").nth(2).inner_text() == "Sentence accuracy"
    assert page.locator(".headline b").first.inner_text() == f"{dev['sentence_accuracy']:.4f}"
    sections = page.locator("details[open]").all()
    for section, table, gold in zip(sections, ("per_class", "per_type"), ("examples", "entities"), strict=True):
        assert set(section.locator(".labels .name").all_text_contents()) == set(dev[table])
        right = sum(map(int, section.locator(".hit").all_inner_texts()))
        assert right == round(sum(each["recall"] * each[gold] for each in dev[table].values()))
        section.locator(".errors a").first.click()
        expect(section.locator(":target .text").first).to_be_in_viewport()
    assert [bool(section.locator(".mistakes mark").count()) for section in sections] == [False, True]


def test_cautions_cover_the_classes_and_the_entities_of_one_split():
    per_class = {"play": {"examples": 3, "recall": 1}, "city": {"examples": 1, "recall": 0}}
    per_type = {"city": {"entities": 0, "recall": 0}, "date": {"entities": 2, "recall": 0}}
    scores = {"examples": 4, "accuracy": 0.75, "entities": 2, "f1": 0, "unscored": ["city"]}
    expected = [
        "always answering 'play'",
        "no entity right",
        "never finds 'city'",
        "never finds 'date'",
        "No example has",
    ]
    found = cautions({**scores, "per_class": per_class, "per_type": per_type})
    assert all(words in caution for words, caution in zip(expected, found, strict=True))


def test_a_plain_miss_is_quoted_before_one_with_other_edges_and_cut_from_its_document():
    texts = ["Ada Lovelace"] * 5 + ["x " * 500 + "Alan" + " y" * 500]
    outcomes = [Outcome({(0, 3, "PER"): 0.9}, {(0, 12, "PER")})] * 5 + [Outcome({}, {(1000, 1004, "PER")})]
    evaluation = Evaluation({}, outcomes, lambda index: (Origin(index + 1), texts[index]))
    missed, made_up = json.loads(json.dumps(by_confusion(evaluation, wrong_examples(outcomes), range(len(outcomes)))))
    assert [(each["gold"], each["found"], each["count"]) for each in (missed, made_up)] == [
        ("PER", None, 6),
        (None, "PER", 5),
    ]
    first = missed["examples"][0]
    ((start, end, _),) = first["gold"]
    assert (first["line"], first["text"][start:end], len(first["text"])) == (6, "Alan", 406)


def test_among_several_labels_a_missed_one_is_not_paired_with_a_wrong_one():
    outcomes = [Outcome({("a",): 0.9, ("b",): 0.8}, {("a",), ("c",)})]
    confusions = by_confusion(Evaluation({"micro_f1": 0.5}, outcomes, lambda index: (Origin(1), "text")), [0], [0])
    assert [(each["gold"], each["found"]) for each in confusions] == [("c", None), (None, "b")]
