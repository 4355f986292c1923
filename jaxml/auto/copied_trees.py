"""Copying LightGBM's trees into a `Forest`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxml.model.forest import WORD, Forest, Trees


class Split(NamedTuple):
    feature: int = 0
    threshold: float = 0.0
    missing_left: bool = False
    left_leaves: int = 0
    categories: int = 0  # a bit for each category that goes left


class Tree(NamedTuple):
    splits: list[Split]
    leaves: list[float]  # from left to right


def copied(booster: Any, rounds: int, share: float = 1.0) -> Iterator[Tree]:
    """Yield a booster's first trees, with their values multiplied by `share`."""
    for described in booster.dump_model(num_iteration=rounds)["tree_info"] if rounds else ():
        _add(described["tree_structure"], tree := Tree([], []), share)
        yield tree


def _add(node: dict[str, Any], tree: Tree, share: float) -> None:
    if "leaf_value" in node:
        return tree.leaves.append(share * node["leaf_value"])
    first = len(tree.leaves)
    _add(node["left_child"], tree, share)
    left_leaves, feature, threshold = (
        2 ** len(tree.leaves) - 2**first,
        node["split_feature"],
        node["threshold"],
    )
    if node["decision_type"] == "==":
        codes = list(map(int, str(threshold).split("||")))
        tree.splits.append(Split(feature, max(codes), False, left_leaves, sum(1 << code for code in codes)))
    else:
        # In a column that had no missing value in training, LightGBM takes one as 0.
        missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        tree.splits.append(Split(feature, threshold, missing_left, left_leaves))
    return _add(node["right_child"], tree, share)


def forest(by_label: Iterable[list[Tree]], bias: np.ndarray, n_features: int) -> Forest:
    """Return the forest of each label's trees, in the precision of `bias`."""
    labelled = [(label, tree) for label, trees in enumerate(by_label) for tree in trees]
    width = max([1, *(len(tree.splits) for _, tree in labelled)])
    splits = [s for _, tree in labelled for s in (*tree.splits, *[Split()] * (width - len(tree.splits)))]
    words, starts = bytearray(), {0: -1}
    for split in splits:
        if split.categories not in starts:
            starts[split.categories] = 8 * len(words) // WORD
            words += split.categories.to_bytes((int(split.threshold) // WORD + 1) * WORD // 8, "little")

    def column(values: Iterable[Any], dtype: Any) -> np.ndarray:
        return np.fromiter(values, dtype).reshape(-1, width)

    leaves = [[*tree.leaves, *[0.0] * (width + 1 - len(tree.leaves))] for _, tree in labelled]
    trees = Trees(
        features=column((split.feature for split in splits), np.int32),
        thresholds=_rounded_down(column((split.threshold for split in splits), np.float64), bias.dtype),
        missing_left=column((split.missing_left for split in splits), bool),
        sets=column((starts[split.categories] for split in splits), np.int32),
        left_leaves=column((split.left_leaves for split in splits), np.uint32),
        leaves=np.array(leaves, bias.dtype).reshape(-1, width + 1),
        labels=np.array([label for label, _ in labelled], np.int32),
    )
    return Forest(n_features, trees, np.frombuffer(words, "<u4").astype(np.uint32), bias)


def _rounded_down(thresholds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return thresholds that split the values of this precision as the float64 ones do."""
    rounded = np.clip(thresholds, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    return np.nextafter(rounded, np.finfo(dtype).min, out=rounded, where=rounded > thresholds)
