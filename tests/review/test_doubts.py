import csv
import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from jaxml import kernels, review, ridge, svm
from jaxml.cli.commands import jaxml as command


def test_the_spoilt_cells_lead_the_list_and_the_rare_label_is_named(tagger, spoilt):
    _, tags, missing, wrong = spoilt
    with pytest.warns(UserWarning, match="Too rare.*'lonely'"):
        found = review.doubts(tagger, tags)
    leading = set(found.head(6)[["row", "label", "given"]].itertuples(index=False, name=None))
    assert {(missing, "pets", 0), (wrong, "food", 1)} <= leading
    assert found["given"][:2].tolist() == [0, 1]
    assert found.query("given == 1")["probability"].max() <= 0.5
    assert (found.attrs["too_rare"], "lonely" in set(found["label"])) == (["lonely"], False)
    assert found[found["differs_from"] >= 0][["row", "label", "differs_from"]].to_numpy().tolist() == [
        [240, "rain", 9]
    ]
    columns = [tagger.label_names.index(label) for label in found["label"]]
    np.testing.assert_array_equal(found["probability"], tagger.held_out[found["row"], columns])


def test_labels_are_matched_by_name_and_unknown_or_absent_ones_raise_no_doubt():
    X = np.random.default_rng(0).normal(size=(200, 2))
    Y = pd.DataFrame({"never": 0.0, "up": X[:, 0] > 0, "far": X[:, 1] > 1}).astype(float)
    clear, other = np.argsort(-X[:, 0])[5:7]
    Y.loc[clear, "up"], Y.loc[other, "up"] = 0, np.nan
    with pytest.warns(UserWarning, match="never"):
        model = ridge.train(X, Y, kernel=kernels.RBF(0.5), alpha=1)
    with pytest.warns(UserWarning, match="Too rare.*'never'"):
        found = review.doubts(model, Y[["far", "never", "up"]], limit=50)
    assert found.iloc[0].tolist()[:3] == [clear, "up", 0]
    assert np.isfinite(found["probability"]).all()
    assert found.query(f"label == 'never' or (label == 'up' and row == {other})").empty
    for faulty, labels, cause in [
        (model, Y[:50], "the very Y"),
        (ridge.for_serving(model), Y, "not saved"),
        (svm.train(X, Y[["up"]]), Y, "no held-out"),
    ]:
        with pytest.raises(ValueError, match=cause):
            review.doubts(faulty, labels)


def test_the_command_lists_rows_with_their_ids_as_text(posts, spoilt, tmp_path):
    texts, tags, missing, _ = spoilt
    ids = [f"=A{i}" for i in range(len(texts))]
    table = pd.DataFrame({"id": ids, "post": [f"@me {text}" for text in texts], "tags": map("|".join, tags)})
    table.to_csv(tmp_path / "posts.csv", index=False)
    words = ["review", str(tmp_path / "posts.csv"), "--labels", "tags", "--ids", "id"]
    result = CliRunner().invoke(command, words, catch_exceptions=False)
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    own = next(row for row in rows[:20] if row["label"] == "pets" and "pets" in posts[1][int(row["row"]) - 1])
    assert [own[key] for key in ("row", "id", "doubt")] == [str(missing + 1), f"'=A{missing}", "missing"]
    assert own["text"] == f"'@me {texts[missing]}"
    assert [(row["row"], row["differs_from_row"]) for row in rows if row["differs_from_row"]] == [
        ("241", "10")
    ]
    assert "'lonely'" in result.stderr
