import gzip
import json

import pytest
from matplotlib.image import imread

from bench import entry, manual, plots


def tables_of(tmp_path, *arguments):
    entry.main([*arguments, "--json", str(tmp_path / "out.json")])
    return json.loads((tmp_path / "out.json").read_text())["tables"]


def test_the_list_names_every_benchmark_part_and_set(capsys):
    entry.main([])
    printed = capsys.readouterr().out
    assert all(f"\n{name}: " in printed for name in entry.BENCHMARKS)
    assert all(word in printed for word in ("\n  paper ", "\n  gradient ", "mediamill"))


@pytest.mark.parametrize("arguments", [["nothing"], ["svm", "nothing"]])
def test_an_unknown_name_is_refused_with_the_known_ones(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        entry.main(arguments)
    assert "Choose" in f"{stop.value} {capsys.readouterr().err}"


@pytest.mark.usefixtures("in_this_process")
def test_a_missing_set_or_peer_is_skipped_by_name(tmp_path, generated, monkeypatch, capsys):
    monkeypatch.setenv("JAXML_DATA", str(tmp_path))
    tables = tables_of(tmp_path, "linear", "scale", "--sets", "rcv1subset2", generated)
    printed = capsys.readouterr().out
    assert "Skipped rcv1subset2: " in printed
    assert "Skipped PECOS: " in printed
    assert len(tables["linear-scale"]["rows"]) == 2


@pytest.mark.slow
def test_yeast_needs_no_data_folder_and_its_traces_name_the_phases(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXML_DATA", str(tmp_path))
    tables = tables_of(tmp_path, "--sets", "yeast", "--profile", str(tmp_path / "traces"))
    assert min(row["f1"] for row in tables["learners-defaults"]["rows"]) > 0.55
    names = set()
    for path in tmp_path.rglob("*.trace.json.gz"):
        names |= {
            event.get("name") for event in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
        }
    assert names >= {"kernel_matrix", "svm_solve", "ridge_factor", "linear_solve", "elm_update", "stacking"}


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_the_manuals_tables_are_those_of_the_published_results(page):
    assert manual.filled(text := page.read_text("utf-8")) == text


def test_a_published_table_keeps_what_it_shows_and_the_machine(tmp_path, monkeypatch):
    table = {
        "columns": {"Set": "{set}", "F1": "{f1:.2f}", "Peer": "{peer}"},
        "rows": [{"set": "a", "f1": 0.5, "x": 1}],
    }
    result = {"command": "run", "machine": {"cores": 2}, "tables": {"fit-large": table, "unused": table}}
    (tmp_path / "result").write_text(json.dumps(result))
    monkeypatch.setattr(manual, "PUBLISHED", tmp_path)
    manual.publish(tmp_path / "result")
    assert [path.stem for path in tmp_path.glob("*.json")] == ["fit-large"]
    assert manual.published("fit-large")["rows"] == [{"set": "a", "f1": 0.5}]
    assert manual.markdown(["fit-large"]) == "\n| Set | F1 |\n| --- | --- |\n| a | 0.50 |\n\nFrom `run`.\n"


@pytest.mark.parametrize("name", plots.PLOTS)
def test_a_plot_is_drawn_from_its_published_table(name, tmp_path):
    key, draw = plots.PLOTS[name]
    draw(manual.published(key)["rows"]).savefig(tmp_path / name)
    assert imread(tmp_path / name).std() > 0
