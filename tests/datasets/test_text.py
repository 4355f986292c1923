import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from jaxml.datasets import Preparation, prepare, read

# The first two of each share one word, and the third shares none with the first.
SCRIPTS = {
    "hindi": ("मुझे किताबें पसंद हैं", "वह किताबें पढ़ता था", "आज मौसम अच्छा रहा"),
    "tamil": ("நான் புத்தகம் படித்தேன்", "அவள் புத்தகம் வாங்கினாள்", "இன்று மழை பெய்தது"),
    "chinese": ("我想申请退款谢谢", "退款什么时候到账", "今天天气非常好啊"),
    "japanese": ("返金をお願いします", "返金はいつですか", "東京タワーへ行った"),
    "thai": ("ฉันต้องการคืนเงิน", "ขอคืนเงินหน่อยครับ", "แมวสีดำวิ่งเร็วมาก"),
    "arabic": ("قرأت كِتَاب جميل أمس", "هذا كتـاب مفيد جدا", "الطقس حار اليوم هنا"),
    "korean": ("환불을 요청하고 싶습니다", "환불은 언제 되나요", "오늘 날씨가 좋네"),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_texts_that_share_a_word_share_a_feature(file, script):
    data = read(file("post,tags\n" + "".join(f"{text},a\n" for text in SCRIPTS[script])), labels="tags")
    assert 'Took "post" as text' in data.notes[0]
    X = prepare(data).transform(data.X)
    similarity = (X @ X.T).toarray()[0]
    assert similarity[1] > 0.1 > similarity[2]


def test_a_word_keeps_its_marks():
    assert prepare(read(["किताबें पसंद हैं"])).feature_names == ("text:किताबें", "text:पसंद", "text:हैं")


def test_a_format_1_preparation_keeps_cutting_words_at_marks():
    old = {
        "version": 1,
        "n_features": 1,
        "columns": ["text"],
        "vocabularies": [["cat", "कमल"]],
        "scale": "auto",
    }
    old |= {"words": [{"name": "text", "kind": "text", "categories": []}], "header": ["text"]}
    old |= {"named": True, "sparse": True, "has_tag_column": False}
    old |= {name: [] for name in ("id_columns", "label_columns", "label_names")}
    old |= dict.fromkeys(["tag_separator", "decimal", "index_base"])
    restored = Preparation.from_data(old, {"idf.0": np.ones(2)})
    for preparation in (restored, Preparation.from_data(*restored.to_data())):
        assert preparation.transform("कमला").toarray().tolist() == [[0, 1]]


def test_pairs_and_characters_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdeFG!"), rng.integers(1, 7))) for _ in range(150)]
    texts = [" ".join(rng.choice(words, 8)) for _ in range(160)]
    oracles = (
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=3, sublinear_tf=True),
    )
    expected = normalize(sparse.hstack([each.fit(texts[:120]).transform(texts) for each in oracles]))
    preparation = prepare(read(texts[:120]), terms=["words", "pairs", "characters"])
    np.testing.assert_allclose(preparation.transform(texts).toarray(), expected.toarray(), atol=1e-12)
    assert Preparation.from_data(*preparation.to_data()) == preparation
    assert len(set(preparation.feature_names)) == expected.shape[1]


def test_texts_with_no_known_word_get_one_warning_that_counts_them():
    data = read(["red fox", "", "blue bird"])
    preparation = prepare(data, terms="words,characters")
    preparation.transform(data._table)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        preparation.transform(["fox", "", None, "redder"])
    assert [str(each.message)[:9] for each in caught] == ["In 3 rows"]


@pytest.mark.parametrize("terms", ["letters", "none", [], 3])
def test_terms_that_mean_nothing_are_refused(terms):
    with pytest.raises(ValueError, match=r'terms is.*"characters"'):
        prepare(read(["red fox"]), terms=terms)
