import json

import pandas as pd
import pytest

import jaxml
from jaxml import elm

POSTS = {"refund": "我想申请退款", "billing": "账单金额有问题"}


@pytest.fixture
def posts(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"id": i, "text": f"{text}{i}号", "tags": [tag]} for i in range(8) for tag, text in POSTS.items()]
    pd.DataFrame(rows).to_json("posts.jsonl", orient="records", lines=True)
    command("train posts.jsonl --labels tags --terms pairs,characters --elm --n-hidden 64 -o posts.jaxml")
    return pd.DataFrame(rows)


def test_predict_writes_tags_as_lists_that_can_be_read_again(command, posts):
    posts.to_parquet("posts.parquet")
    command("predict posts.jaxml posts.parquet --scores -o answers.parquet")
    lines = command("predict posts.jaxml posts.parquet --jsonl").stdout.splitlines()
    answers = pd.read_parquet("answers.parquet")
    assert list(answers) == ["row", "id", "labels", "score:billing", "score:refund"]
    assert (
        list(map(list, answers["labels"])) == [json.loads(x)["labels"] for x in lines] == list(posts["tags"])
    )
    assert elm.predict(jaxml.load("posts.jaxml"), POSTS["refund"]).tolist() == [[0, 1]]


def test_texts_with_no_known_word_get_one_warning_for_the_whole_file(command, posts, monkeypatch):
    monkeypatch.setattr("jaxml.cli.models._BLOCK_ROWS", 2)
    result = command(
        "predict posts.jaxml - -q", input='{"text": ""}\n{"text": "退款"}\n{"text": "hello"}\n' * 2
    )
    assert [line[:18] for line in result.stderr.splitlines()] == ["Warning: In 4 rows"]
