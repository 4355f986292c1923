import json

import pytest
from matplotlib.image import imread

from bench.svm import command, medians

PROBLEM = str(command.usual("bibtex"))


def run(contender, train, **more):
    return {
        "problem": PROBLEM,
        "contender": contender,
        "train": train,
        "peak_gib": 1,
        "sampled": False,
    } | more


@pytest.fixture
def files(tmp_path):
    rounds = [
        [run("jaxml", 2, train_warm=1), run("libsvm", 100), run("precomputed", 6, train_warm=7)],
        [run("jaxml", 9, train_warm=3), run("libsvm", 100, reused=True), run("precomputed", 8, train_warm=4)],
        [run("jaxml", 4, train_warm=2), run("libsvm", 60), {"problem": PROBLEM, "contender": "precomputed"}],
    ]
    for number, rows in enumerate(rounds):
        (tmp_path / f"{number}.json").write_text(json.dumps({"times": rows}))
    return sorted(tmp_path.glob("*.json"))


def test_ratios_are_of_medians_without_failed_or_reused_runs(files):
    (cold,), (warm,) = (medians.rows(medians.read(files), measure) for measure in ("train", "train_warm"))
    assert (cold["time"], cold["libsvm_ratio"], cold["fastest_ratio"]) == (4, 20, 7 / 4)
    assert (warm["time"], warm["libsvm_ratio"], warm["fastest_ratio"]) == (2, 40, 5 / 2)
    assert cold["runs"] == "jaxml 3, libsvm 2, precomputed 2"


def test_the_command_prints_the_ratios_and_draws_the_plot(files, tmp_path, capsys):
    medians.main([*map(str, files), "--plot", str(tmp_path / "plot.png")])
    assert "80 (20.0x)" in capsys.readouterr().out
    assert imread(tmp_path / "plot.png").std() > 0
