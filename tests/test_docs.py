"""The manual's code runs, its links lead somewhere, and it names all that is public."""

import builtins
import doctest
import re
import runpy
import sys
import types
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import jaxml
from jaxml.cli.commands import jaxml as command
from tests.oracles import tagged

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def code_of(page):
    """A page's Python blocks. One that joins a cluster is run by the tests of the cluster example."""
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [block for block in blocks if "jax.distributed" not in block]


@pytest.fixture
def readers_own(tmp_path, monkeypatch):
    """The data, files and model that the pages take the reader to have."""
    monkeypatch.chdir(tmp_path)
    X, Y = tagged()
    table = pd.DataFrame(X, columns=list("abcdef"))
    table["tags"] = ["|".join(np.array(["cat", "dog", "owl"])[row == 1]) for row in Y]
    for name in ("train.csv", "test.csv", "new.csv"):
        table.to_csv(name, index=False)
    assert (
        CliRunner().invoke(command, ["train", "train.csv", "--labels", "tags", "-o", "tags.jaxml"]).exit_code
        == 0
    )
    given = {"X": X, "Y": Y, "X_new": X[:9], "Y_new": Y[:9], "n_features": 6, "n_labels": 3}
    return {**given, "jaxml": jaxml, "model": jaxml.load("tags.jaxml")}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] if page.name in ("streams.md", "jax.md") else [])
        for page in PAGES
        if code_of(page) and page.parent.name != "tutorials"
    ],
    ids=lambda page: page.name,
)
def test_a_pages_code_runs(page, readers_own):
    before = dict(readers_own, __builtins__=vars(builtins))
    for block in code_of(page):
        exec(compile(block, str(page), "exec"), readers_own)
    assert any(value is not before.get(name) for name, value in readers_own.items())


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("demo", r"micro_f1 +0\.65"),
        ("tune", r"test macro F1 0\.\d"),
        pytest.param("drift", r"\.png", marks=pytest.mark.slow),
    ],
)
def test_an_example_runs(name, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(printed, capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


MODULES = [
    jaxml,
    *(part for name in jaxml.__all__ if isinstance(part := getattr(jaxml, name), types.ModuleType)),
]
PUBLIC = {id(value := getattr(module, name)): value for module in MODULES for name in module.__all__}.values()


def test_the_reference_covers_every_public_module_and_each_name_has_a_docstring():
    reference = (ROOT / "docs" / "reference.rst").read_text(encoding="utf-8")
    assert {module.__name__ for module in MODULES} <= set(re.findall(r"automodule:: (\S+)", reference))
    assert [value for value in PUBLIC if not (value.__doc__ or "").partition("\n")[0].endswith(".")] == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_examples_in_the_docstrings_run(readers_own):
    names = {module.__name__.rpartition(".")[2]: module for module in MODULES}
    names |= {"np": np, "pd": pd, "jax": jax, "jnp": jax.numpy, "optax": optax}
    names |= {tool.__name__: tool for tool in (cross_val_score, make_pipeline, TfidfVectorizer)}
    names |= {"X_test": readers_own["X"], "Y_test": readers_own["Y"]}
    names["texts"] = [f"has {row[0]}a {row[1]}b {row[2]}c" for row in readers_own["Y"]]
    rows = [f"charged twice on day {n},billing|refund\nno password on day {n},login\n" for n in range(4)]
    Path("tickets.csv").write_text("text,tags\n" + "".join(rows))
    ran = 0
    for value in PUBLIC:
        own = names | readers_own
        for example in doctest.DocTestParser().get_examples(value.__doc__):
            exec(example.source, own)
            ran += 1
    assert ran > 40


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_taggers_example_runs_on_a_part_of_debtags(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "test"):
        pd.read_csv(shared / "text" / f"debtags-{split}.csv.xz", nrows=400).to_csv(
            f"{split}.csv", index=False
        )
    monkeypatch.setattr(sys, "argv", ["tagger", "train.csv", "test.csv", "1"])
    runpy.run_path(str(ROOT / "examples" / "tagger.py"), run_name="__main__")
    assert re.search(r"on new packages: precision 0\.[89].*\nwhy \S+::", capsys.readouterr().out)


@pytest.mark.slow
def test_the_network_of_the_example_beats_the_fixed_kernel(shared, monkeypatch, capsys):
    monkeypatch.setenv("JAXML_DATA", str(shared))
    runpy.run_path(str(ROOT / "examples" / "deep_kernel.py"), run_name="__main__")
    fixed, network = map(float, re.findall(r"micro F1 (0\.\d+)", capsys.readouterr().out))
    assert network > fixed > 0.49
