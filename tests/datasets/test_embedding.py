import contextlib
import json
import pickle
import shutil
import socket
import sys
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from scipy import special

import jaxml
from jaxml.datasets import Preparation, prepare, read
from jaxml.embedding import hub

WORDS = ["[UNK]", "[CLS]", "[SEP]", "red", "fox", "blue", "bird", "the"]
WIDTH, HEADS, LONGEST = 8, 2, 12


def build(folder, seed=0):
    """A BERT of one layer with random weights, which are returned."""
    rng, shapes = np.random.default_rng(seed), {}
    for name, count in {"word": len(WORDS), "position": LONGEST, "token_type": 2}.items():
        shapes[f"embeddings.{name}_embeddings.weight"] = (count, WIDTH)
    dense = [f"attention.self.{name}" for name in ("query", "key", "value")]
    for name in (*dense, "attention.output.dense", "intermediate.dense", "output.dense"):
        shapes |= {f"encoder.layer.0.{name}.weight": (WIDTH, WIDTH), f"encoder.layer.0.{name}.bias": WIDTH}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        shapes |= {f"{name}.LayerNorm.weight": WIDTH, f"{name}.LayerNorm.bias": WIDTH}
    weights = {name: rng.normal(0, 0.7, shape).astype(np.float32) for name, shape in shapes.items()}
    config = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12}
    config |= {"num_hidden_layers": 1, "num_attention_heads": HEADS}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: i for i, word in enumerate(WORDS)},
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return weights


def oracle(weights, text):
    """One text, one head at a time, in float64."""

    def part(name):
        return next(v for key, v in weights.items() if key in (name, f"encoder.layer.0.{name}")).astype(float)

    def dense(name, x):
        return x @ part(f"{name}.weight").T + part(f"{name}.bias")

    def norm(name, x):
        standard = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return standard * part(f"{name}.LayerNorm.weight") + part(f"{name}.LayerNorm.bias")

    ids = [1, *map(WORDS.index, text.split()), 2]
    word, position, kind = (
        part(f"embeddings.{n}_embeddings.weight") for n in ("word", "position", "token_type")
    )
    x = norm("embeddings", word[ids] + position[: len(ids)] + kind[0])
    q, k, v = (np.hsplit(dense(f"attention.self.{n}", x), HEADS) for n in ("query", "key", "value"))
    heads = [special.softmax(q[h] @ k[h].T / np.sqrt(WIDTH / HEADS), axis=1) @ v[h] for h in range(HEADS)]
    x = norm("attention.output", x + dense("attention.output.dense", np.hstack(heads)))
    wide = dense("intermediate.dense", x)
    mean = norm("output", x + dense("output.dense", wide * special.ndtr(wide))).mean(axis=0)
    return mean / np.linalg.norm(mean)


@pytest.fixture
def folder(tmp_path):
    build(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.fixture
def embedding(folder):
    return prepare(read(["red fox"]), terms="none", embedder=folder)


def test_texts_that_share_a_row_get_what_each_would_alone(folder, embedding):
    rng, weights = np.random.default_rng(0), build(folder)
    texts = [" ".join(rng.choice(WORDS[3:], rng.integers(1, LONGEST - 1))) for _ in range(250)]
    np.testing.assert_allclose(embedding.transform(texts), [oracle(weights, t) for t in texts], atol=2e-5)


def test_the_end_of_a_long_text_counts_and_a_blank_one_is_zeros(embedding):
    with pytest.warns(UserWarning, match="In 1 row"):
        X = embedding.transform(["the " * 600 + "red fox", "the " * 600 + "blue bird", " "])
    assert np.abs(X[0] - X[1]).max() > 1e-4
    assert not X[2].any()


def test_embeddings_follow_the_terms_and_survive_saving(folder, embedding):
    preparation = prepare(read(["red fox"]), embedder=folder)
    assert preparation.feature_names[:3] == ("text:fox", "text:red", "text#0")
    for again in (Preparation.from_data(*preparation.to_data()), pickle.loads(pickle.dumps(preparation))):
        np.testing.assert_allclose(again.transform("fox").toarray()[:, 2:], embedding.transform("fox"))


def test_a_changed_or_lost_embedder_is_refused_and_a_moved_one_is_found(folder, embedding, monkeypatch):
    saved, expected = embedding.to_data(), embedding.transform("fox")
    shutil.copytree(folder, folder.parent / "elsewhere" / "tiny")
    build(folder, seed=1)
    with pytest.raises(ValueError, match=r"has changed.*train again"):
        Preparation.from_data(*saved).transform("fox")
    shutil.rmtree(folder)
    with pytest.raises(ValueError, match=r"does not exist.*working directory"):
        Preparation.from_data(*saved).transform("fox")
    monkeypatch.chdir(folder.parent / "elsewhere")
    np.testing.assert_array_equal(Preparation.from_data(*saved).transform("fox"), expected)


def test_what_keeps_an_embedder_from_running_is_named(folder, monkeypatch):
    def unreachable(*arguments, **options):
        raise OSError

    data = read(["red fox"])
    monkeypatch.setattr(huggingface_hub, "snapshot_download", unreachable)
    with pytest.raises(ValueError, match=r"cannot be fetched.*pass its folder"):
        prepare(data, embedder="someone/model")
    with pytest.raises(ValueError, match="No column is text"):
        prepare(read(np.eye(2)), embedder=folder)
    (folder / "modules.json").write_text('[{"type": "sentence_transformers.models.Dense"}]')
    with pytest.raises(ValueError, match="ends with Dense"):
        prepare(data, embedder=folder)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"has no model\.safetensors"):
        prepare(data, embedder=folder)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ValueError, match=r"pip install.*embeddings"):
        prepare(data, embedder=folder)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Two commits of someone/tiny in the hub's cache, and a hub on loopback that never answers."""
    repository = tmp_path / "models--someone--tiny"
    for seed, letter in enumerate("ab"):
        build(repository / "snapshots" / (40 * letter), seed)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(40 * "a")
    import huggingface_hub.constants

    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for name, value in {
            "HF_HUB_CACHE": str(tmp_path),
            "ENDPOINT": address,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi(address).model_info)
        monkeypatch.setattr(hub, "_PATIENCE_SECONDS", 0.05)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        silent.setblocking(False)
        yield SimpleNamespace(repository=repository, silent=silent)
        huggingface_hub.close_session()


def test_a_saved_model_keeps_its_commit_and_does_not_contact_the_hub(cache, tmp_path):
    texts = [f"{a} {b} {c}" for a in WORDS[3:] for b in WORDS[3:] for c in WORDS[3:5]]
    tags = [["fox"] * ("fox" in text) for text in texts]
    preparation = prepare(data := read(texts, labels=tags), terms="none", embedder="someone/tiny")
    model = preparation.attach(jaxml.svm.train(preparation.transform(data), data.Y))
    jaxml.save(model, tmp_path / "model")
    with contextlib.suppress(BlockingIOError):  # training asked for the settings files, and did not wait
        while True:
            cache.silent.accept()[0].close()
    (cache.repository / "refs" / "main").write_text(40 * "b")
    scores = jaxml.decision_function(jaxml.load(tmp_path / "model"), texts)
    np.testing.assert_array_equal(scores, jaxml.decision_function(model, texts))
    with pytest.raises(BlockingIOError):
        cache.silent.accept()


def test_a_whole_snapshot_trains_without_the_hub_at_the_commit_that_is_named(cache):
    weights = build(snapshot := cache.repository / "snapshots" / (40 * "b"), seed=1)
    (snapshot / "1_Pooling").mkdir()
    for name in hub.OPTIONAL_FILES:
        (snapshot / name).write_text("{}")
    preparation = prepare(read(["red fox"]), terms="none", embedder=f"someone/tiny@{40 * 'b'}")
    np.testing.assert_allclose(preparation.transform("the fox")[0], oracle(weights, "the fox"), atol=2e-5)
    with pytest.raises(BlockingIOError):
        cache.silent.accept()


def test_settings_that_another_library_left_on_the_hub_are_fetched(cache, monkeypatch):
    snapshot, fetched = cache.repository / "snapshots" / (40 * "a"), []

    def downloaded(name):
        fetched.append(name)
        (snapshot / "1_Pooling").mkdir(exist_ok=True)
        (snapshot / "1_Pooling" / "config.json").write_text('{"pooling_mode": "cls"}')
        return snapshot

    listing = SimpleNamespace(siblings=[SimpleNamespace(rfilename="1_Pooling/config.json")])
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *arguments, **options: listing)
    monkeypatch.setattr(hub, "downloaded", downloaded)
    preparation = prepare(read(["red fox"]), terms="none", embedder="someone/tiny")
    shutil.rmtree(snapshot / "1_Pooling")  # as on a machine where transformers filled the cache
    again = Preparation.from_data(*preparation.to_data())
    np.testing.assert_array_equal(again.transform("fox"), preparation.transform("fox"))
    assert fetched == 2 * [f"someone/tiny@{40 * 'a'}"]


def test_the_window_comes_from_either_layout_and_an_earlier_model_keeps_its_own(folder, embedding):
    def prepared():
        return prepare(read(["red fox"]), terms="none", embedder=folder)

    text, weights, (settings, arrays) = "red fox the blue bird the", build(folder), embedding.to_data()
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 1e30}')
    np.testing.assert_allclose(prepared().transform(text)[0], oracle(weights, text), atol=2e-5)
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 5}')
    windowed = prepared().transform(text)
    assert np.abs(windowed - embedding.transform(text)).max() > 1e-3
    for step in settings["steps"]:
        step.pop("window", None)
    np.testing.assert_array_equal(
        Preparation.from_data(settings, arrays).transform(text), embedding.transform(text)
    )
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 9}')
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 5}')
    np.testing.assert_array_equal(prepared().transform(text), windowed)


def test_padding_and_truncation_in_the_tokenizers_file_change_nothing(folder, embedding):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["truncation"] = {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    tokenizer["padding"] = {"strategy": {"Fixed": 8}, "direction": "Right", "pad_to_multiple_of": None}
    tokenizer["padding"] |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    again, text = Preparation.from_data(*embedding.to_data()), "red fox the blue bird"
    np.testing.assert_array_equal(again.transform(text), embedding.transform(text))


def test_a_real_model_agrees_with_sentence_transformers():
    try:
        preparation = prepare(read(["a"]), terms="none", embedder="sentence-transformers/all-MiniLM-L6-v2")
    except ValueError as error:
        if "cannot be fetched" not in str(error):
            raise
        pytest.skip("the model cannot be fetched")
    found = preparation.transform(["Please refund my last invoice.", "O\u00f9 est la cl\u00e9?"])
    expected = [  # the first values that sentence-transformers 5.3 gives
        [-0.07169, 0.06178, 0.07405, -0.03935, -0.05359, -0.07193],
        [-0.0155, -0.00134, 0.0333, -0.08788, 0.00346, 0.05853],
    ]
    np.testing.assert_allclose(found[:, :6], expected, atol=2e-5)
