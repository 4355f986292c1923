"""From a file of Debian packages to automatic tagging: fit, review, correct, refit, and cut for precision.

    python examples/tagger.py debtags-train.csv.xz debtags-test.csv.xz [SECONDS]

The files have the columns source, text, section, size and tags. The tags are the Debtags contributors' work.
"""

import sys
from dataclasses import replace

import jaxml
from jaxml import datasets, review

train_file, test_file, *seconds = sys.argv[1:]
data = datasets.read(train_file, labels="tags", ids="source")
model = jaxml.fit(data, groups="source", time_limit=float(seconds[0]) if seconds else 60)
print(f"micro F1 to expect: {model.estimate:.3f}")

doubts = review.doubts(model, data)
doubts["text"] = data.X["text"].str[:60].to_numpy()[doubts["row"]]
print(doubts.head(10).to_string(index=False))

# You would read the list and decide. Here the model's word is taken where it is nearly sure of a missing tag.
accepted, Y = doubts[(doubts["given"] == 0) & (doubts["probability"] > 0.98)], data.Y.copy()
Y[accepted["row"], [data.label_names.index(label) for label in accepted["label"]]] = 1
model = jaxml.fit(replace(data, Y=Y), groups="source", like=model)
print(f"refitted with {len(accepted)} model-labelled tags added")

jaxml.save(jaxml.with_target(model, precision=0.9), "tagger.jaxml")
tagger = jaxml.load("tagger.jaxml")
test = datasets.read(test_file, like=tagger)
given = jaxml.predict(tagger, test.X)
right = (given * (test.Y == 1)).sum()
print(f"expected: precision {tagger.target.precision:.3f}, recall {tagger.target.recall:.3f}")
print(f"on new packages: precision {right / given.sum():.3f}, recall {right / (test.Y == 1).sum():.3f}")

row = test.X.iloc[[given.any(axis=1).argmax()]]
tag = jaxml.predict_tags(tagger, row)[0][0]
print(f"why {tag}:", ", ".join(review.explain(tagger, row, tag).features["name"].head(3)))
