import base64
import itertools
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve

from jaxml.cli import mistakes, models, plots
from jaxml.cli.writers import as_text
from jaxml.data.labels import Labels


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data)


def test_the_page_is_self_contained_and_shows_the_metrics(command, here):
    found = json.loads(command("evaluate tuned.jaxml test.csv --json --report r.html").stdout)
    page = Page(here / "r.html")
    assert {f"{value:.4f}" for value in found.values() if isinstance(value, float)} <= set(page.texts)
    linked = [attributes for _, attributes in page.elements if attributes.keys() & {"src", "href"}]
    titles = ["F1 against label frequency", "Precision and recall", "Calibration", "The search"]
    assert [image["alt"] for image in linked] == titles
    for image in linked:
        kind, content = image["src"].split(",")
        assert kind == "data:image/svg+xml;base64"
        assert ElementTree.fromstring(base64.b64decode(content)).tag.endswith("svg")


def test_names_stay_text_in_a_spreadsheet_and_in_a_page(command, here, write_table, cells):
    names = ("=1+1", "<script>", "@é&amp")
    path = write_table("odd.csv", 48, tags=names)
    path.write_text(path.read_text(encoding="utf-8").replace("\n0000,", "\n+A1,"), encoding="utf-8")
    command("train odd.csv --labels tags -o m")
    rows = cells(command("predict m odd.csv --top-k 1 --scores").stdout)
    assert {row["labels"] for row in rows} == {"'=1+1", "<script>", "'@é&amp"}
    assert (rows[0]["id"], "score:=1+1" in rows[0]) == ("'+A1", True)
    assert '"=1+1"' in command("predict m odd.csv --jsonl").stdout
    command("evaluate m odd.csv --report r.html")
    page = Page(here / "r.html")
    assert set(names) <= set(page.texts)
    assert "script" not in dict(page.elements)


def test_no_formula_appears_where_a_spreadsheet_splits_at_semicolons(command, here, write_table):
    write_table("odd.csv", 48, tags=("a;=1+1", "b", "c"))
    command("train odd.csv --labels tags --tag-separator | --elm --n-hidden 12 -o m")
    lines = command("predict m odd.csv --scores --top-k 3").stdout.splitlines()
    assert [line.split(";")[1][:5] for line in lines] == ["'=1+1"] * 49


def test_a_name_that_looks_like_a_number_or_a_template_is_shown_as_it_is(command, here, write_table):
    names = ("1.10", "1e3", "{{7*7}}\u202e")
    write_table("odd.csv", 48, tags=names)
    command("train odd.csv --tags tags -o m")
    lines = command("evaluate m odd.csv --report r.html").stdout.splitlines()
    expected = {"1.10", "1e3", "{{7*7}}\\u202e"}
    assert {line.split()[0] for line in lines[-3:]} == expected
    assert expected <= set(Page(here / "r.html").texts)


def test_a_name_cannot_steer_the_terminal(command):
    shown = command("info - --labels -1", input="x,a\x1b[2Jb\n1,0\n2,1\n").stdout
    assert "a\\x1b[2Jb" in shown


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        *[("-5", "-5"), ("-5+1", "'-5+1"), (" =1", "' =1"), ("a=b", "a=b"), ("a; b=1", "a; b=1")],
        *[("a;=1+1", "a;'=1+1"), ("=a; @b\t+c", "'=a;' @b\t'+c"), ('a;"=1"', 'a;\'"=1"')],
    ],
)
def test_only_what_could_be_a_formula_is_marked(cell, written):
    assert as_text(cell) == written


def test_the_plotted_numbers_are_scikit_learns():
    rng = np.random.default_rng(0)
    chances = rng.random(500)
    relevant, tied = rng.random(500) < chances, chances.round(1)
    precision, recall, _ = precision_recall_curve(relevant, tied)
    assert set(zip(*plots.curve(relevant, tied), strict=True)) <= set(zip(recall, precision, strict=True))
    assert plots.curve(relevant, tied)[0][-1] == 1
    mean, share, _ = plots.binned(relevant, chances, 0, 1)
    np.testing.assert_allclose(
        [share, mean], calibration_curve(relevant, chances, n_bins=10, strategy="uniform")
    )


def test_the_page_shows_the_mistakes_that_the_answers_have(command, here, cells):
    lines = (here / "test.csv").read_text().splitlines()
    lines[8] = "0007,900,-3,blue,fast"
    (here / "test.csv").write_text("\n".join(lines))
    command("evaluate tuned.jaxml test.csv --report r.html --top-k 1")
    page, truth = Page(here / "r.html"), cells((here / "test.csv").read_text())
    given = [row["labels"] for row in cells(command("predict tuned.jaxml test.csv --top-k 1").stdout)]
    wrong = [
        len({label} ^ set(row["tags"].split("|")) - {""}) for row, label in zip(truth, given, strict=True)
    ]
    assert page.texts[page.texts.index("Wrongly predicted") + 1] == str(np.argmax(wrong) + 1)
    assert page.texts[page.texts.index("Of the missed label's") :][1:3] == ["fast", "big"]
    assert "size=900, speed=-3, colour=blue" in page.texts


def test_a_long_list_of_labels_is_folded_and_loses_none(command, here):
    names = [f"tag{i:02}" for i in range(60)]
    (here / "many.csv").write_text("x,tags\n" + "".join(f"{i},{name}|all\n" for i, name in enumerate(names)))
    command("train many.csv --tags tags -o m")
    command("evaluate m many.csv --report r.html")
    texts = Page(here / "r.html").texts
    assert {"35 more labels", "36 more labels", *names, *(f"{name} (1)" for name in names)} <= set(texts)


def test_the_baseline_is_the_best_constant_answer():
    Y = (np.random.default_rng(0).random((200, 6)) < [0.1, 0.6, 0.02, 0.4, 0.3, 0.05]).astype(float)
    answers = [np.array(bits) for bits in itertools.product([0, 1], repeat=6)]
    best = max(answers, key=lambda answer: 2 * (Y * answer).sum() / (Y.sum() + 200 * answer.sum()))
    assert sorted(mistakes.best_constant_prediction(Labels.of(Y))) == np.flatnonzero(best).tolist()


def test_labels_that_no_row_is_given_are_listed_and_a_warning_stands_once(command, here, monkeypatch):
    monkeypatch.setattr(models, "_BLOCK_ROWS", 4)
    text = (here / "test.csv").read_text()
    (here / "test.csv").write_text(text.replace("blue", "green", 5).replace("blue", "grey"))
    command("evaluate plain.jaxml test.csv --report r.html --threshold 99 --min-labels 0")
    texts = Page(here / "r.html").texts
    assert "warm (20)" in texts
    assert [("green" in text, "grey" in text) for text in texts if "does not know" in text] == [(True, True)]
