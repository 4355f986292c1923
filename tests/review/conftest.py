import re
import warnings

import numpy as np
import pytest

import jaxml

TOPICS = {
    "pets": ["cat", "dog", "hamster"],
    "food": ["soup", "bread", "cheese"],
    "rain": ["storm", "drizzle"],
}
FILLERS = re.findall(r"\w+", "the a very old new my your small red blue today here good bad said saw likes")


@pytest.fixture(scope="session")
def posts():
    """Texts in which one word decides each tag."""
    rng, texts, tags = np.random.default_rng(0), [], []
    for _ in range(240):
        tags.append([topic for topic in TOPICS if rng.random() < 0.4])
        words = [*rng.choice(FILLERS, 6), *(rng.choice(TOPICS[topic]) for topic in tags[-1])]
        texts.append(" ".join(rng.permutation(words)))
    return texts, tags


@pytest.fixture(scope="session")
def spoilt(posts):
    """The posts with one tag removed, one added, a copy that differs, and a tag that only one row has."""
    texts, tags = [*posts[0], posts[0][9]], [[*row] for row in (*posts[1], [])]
    tags[-1] = sorted(set(tags[9]) ^ {"rain"})
    missing = next(i for i, row in enumerate(tags) if "pets" in row and i > 9)
    wrong = next(i for i, row in enumerate(tags) if "food" not in row and i > missing)
    tags[missing].remove("pets")
    tags[wrong].append("food")
    tags[0].append("lonely")
    return texts, tags, missing, wrong


@pytest.fixture(scope="session")
def tagger(spoilt):
    with warnings.catch_warnings(action="ignore"):
        return jaxml.fit(
            *spoilt[:2], hierarchy={"pets": "home", "food": ["home"], "home": None}, keep_rows=True
        )
