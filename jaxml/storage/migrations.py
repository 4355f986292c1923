"""Every migration from an earlier file format, as functions from plain data to plain data.

They use none of the package's classes, so they stay right when those change. They need not check much:
what they return is checked like any file of the current format.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxml.runtime.fields import Damaged, require

Settings = dict[str, Any]
Arrays = dict[str, np.ndarray]


def model(version: int, settings: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    """Return the content of a model file in the current format."""
    with _faults():
        if version < 3:  # format 2 only added to format 1, and its files may lack any of those additions
            settings, arrays = _model_from_2(*_model_from_1(settings, arrays))
    return settings, arrays


def preparation(settings: Settings, arrays: Arrays) -> tuple[Settings, Arrays]:
    """Return the result of any release's `Preparation.to_data` in the current format."""
    if settings["version"] >= 3:
        return settings, arrays
    with _faults():
        new = _Format3()
        schema, blocks, output = _preparation_from_2(_Part(_preparation_from_1(settings), arrays), new)
        features = _features(blocks, [output])
    return {
        "version": 3,
        "schema": schema | _ARROW_COUNTS,
        "features": features,
        "steps": new.steps,
    }, new.arrays


@contextlib.contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except Damaged:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise Damaged(f"a part is missing or has the wrong form ({error!r})") from None


# From format 1 to 2


def _model_from_1(settings: Settings, arrays: Arrays) -> tuple[Settings, Arrays]:
    settings, arrays = {**settings}, dict(arrays)
    if settings["preparation"] is not None:
        settings["preparation"] = _preparation_from_1(settings["preparation"])
    if "columns" in arrays and "centre" in arrays:  # it had the centre of the unused features too
        require(arrays["centre"].shape == (settings["n_features"],), "centre has the wrong shape")
        arrays["columns.centre"] = arrays.pop("centre")[arrays["columns"]]
    if (
        settings["kind"] == "elm" and "errors" not in arrays
    ):  # the steps of waiting rows were part of the carry
        coef, carry = arrays["coef"], arrays["carry"]
        require((coef.shape, coef.dtype) == (carry.shape, carry.dtype), "carry does not match coef")
        with np.errstate(all="ignore"):
            arrays["coef"] = total = coef + carry
            arrays["carry"] = (coef - (total - (total - coef))) + (carry - (total - coef))
        arrays["errors"] = np.zeros((len(arrays["gains"]), coef.shape[1]), coef.dtype)
    return settings, arrays


def _preparation_from_1(settings: Settings) -> Settings:
    if settings["version"] != 1:
        return settings
    return {"missing": [], "terms": ["unmarked words"], "embedder": None} | settings | {"version": 2}


# From format 2 to 3

_SPARSE = (".data", ".indices", ".indptr")
_ARROW_COUNTS = {"durations_in_seconds": False}
_SCHEMA = (
    *("n_features", "columns", "named", "id_columns", "header", "label_columns", "label_names"),
    *("has_tag_column", "tag_separator", "decimal", "index_base", "missing"),
)
# For each learner of `fit`: its new name, and the old and new names of its own hyperparameters.
_KERNEL = {"kernel": "kernel", "width": "gamma"}
_LEARNERS = {
    "linear": ("linear_svm", {"passes": "passes", "learnt": "relevance"}),
    "ridge": ("kernel_ridge", _KERNEL | {"landmarks": "landmarks", "learnt": "relevance"}),
    "svm": ("kernel_svm", _KERNEL),
}


class _Part:
    """Old settings and arrays that have not been taken yet."""

    def __init__(self, settings: Settings, arrays: Arrays) -> None:
        self.settings, self.arrays = {**settings}, dict(arrays)

    def take(self, *names: str) -> Settings:
        return {name: self.settings.pop(name) for name in names}

    def group(self, prefix: str) -> Arrays:
        names = [name for name in self.arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.arrays.pop(name) for name in names}

    def present(self, *names: str) -> Arrays:
        return {name: self.arrays.pop(name) for name in names if name in self.arrays}

    def finish(self) -> None:
        left = [*self.settings, *self.arrays]
        require(not left, f"it has parts that do not belong: {left[:5]!a}")


class _Format3:
    def __init__(self) -> None:
        self.steps: list[Settings] = []
        self.arrays: Arrays = {}

    def add(self, prefix: str, arrays: Arrays) -> None:
        self.arrays |= {prefix + name: array for name, array in arrays.items()}

    def step(self, kind: str, arrays: Arrays | None = None, **settings: Any) -> int:
        self.add(f"steps.{len(self.steps)}.", arrays or {})
        self.steps.append({"type": kind, **settings})
        return len(self.steps) - 1


def _model_from_2(settings: Settings, arrays: Arrays) -> tuple[Settings, Arrays]:
    old, new = _Part(settings, arrays), _Format3()
    top: Settings = old.take("written_by", "dtype") | {"stream": None}
    kind, n_features, n_labels = old.take("kind", "n_features", "n_labels").values()
    columns, labels, prepared = old.take("feature_names", "label_names", "preparation").values()
    schema = {"type": "schema", "n_features": n_features, "columns": columns, "named": columns is not None}
    model: Settings = {"type": kind}
    blocks: list[int] = []
    if prepared is not None:
        require(columns is None, "it has feature_names beside a preparation")
        schema, blocks, output = _preparation_from_2(_Part(prepared, old.group("preparation.")), new)
        require(
            n_features == sum(_width(new, block) for block in blocks), "its preparation has another width"
        )
        model["features"] = _features(blocks, [output])
    model["schema"] = schema | {"label_names": [] if labels is None else labels} | _ARROW_COUNTS
    if kind == "elm":
        model |= _elm_from_2(old, new, n_labels, top["dtype"])
        top |= old.take("stream")
    else:
        require(old.arrays["thresholds"].shape == (n_labels,), "thresholds has the wrong shape")
        new.add("rule.", old.present("thresholds", "calibration", "curve", "target", "sets", "bonuses"))
        new.add("results.", old.group("results."))
        if kind == "fit":
            model |= _fit_from_2(old, new, blocks)
        else:
            model["rule"] = {"type": "rule"} | old.take("min_labels", "metric")
            model["scorer"] = _expansion_from_2(old, new, "scorer.", n_features, top["dtype"])
            model |= _svm_from_2(old, new) if kind == "svm" else _ridge_from_2(old, new)
    old.finish()
    return top | {"model": model, "steps": new.steps}, new.arrays


def _preparation_from_2(old: _Part, new: _Format3) -> tuple[Settings, list[int], int]:
    """Return the schema, the positions of the feature blocks among the steps, and that of the output."""
    require(old.take("version") == {"version": 2}, "its preparation has an unknown version")
    columns, analysers, embedder, vocabularies = old.take(
        "words", "terms", "embedder", "vocabularies"
    ).values()
    schema = {
        "type": "schema",
        "non_numeric": [{"type": "column", **c} for c in columns],
        **old.take(*_SCHEMA),
    }
    scaling, probe = old.present("fill", "offset", "divisor"), old.present("probe")
    blocks = [new.step("numbers", scaling, count=schema["n_features"] - len(columns), **old.take("scale"))]
    parts, used = list(blocks), 0
    for column in columns:
        if column["kind"] == "category":
            blocks.append(new.step("one_hot", column=column["name"], categories=column["categories"]))
            parts.append(blocks[-1])
            continue
        normaliser = "lower" if analysers == ["unmarked words"] else "fold"
        tokens, counted = new.step("tokenize", column=column["name"], normaliser=normaliser), []
        for analyser in analysers:
            idf, vocabulary, used = old.arrays.pop(f"idf.{used}"), vocabularies[used], used + 1
            counted.append(
                new.step("tf_idf", {"idf": idf}, tokens=tokens, analyser=analyser, vocabulary=vocabulary)
            )
        embedded = (
            [] if embedder is None else [new.step("embed", probe, column=column["name"], embedder=embedder)]
        )
        blocks += counted + embedded
        if len(counted) > 1:
            counted = [new.step("unit_rows", source=new.step("concatenate", sources=counted, is_sparse=True))]
        parts += counted + embedded
    require(used == len(vocabularies) and bool(probe) == (embedder is not None), "its text features differ")
    output = new.step("concatenate", sources=parts, is_sparse=old.settings.pop("sparse"))
    old.finish()
    return schema, blocks, output


def _features(blocks: list[int], outputs: list[int]) -> Settings:
    return {"type": "features", "blocks": blocks, "outputs": outputs}


def _width(new: _Format3, block: int) -> int:
    step = new.steps[block]
    if step["type"] == "embed":
        return len(new.arrays[f"steps.{block}.probe"])
    return (
        step["count"]
        if "count" in step
        else len(step["categories" if "categories" in step else "vocabulary"])
    )


def _expansion_from_2(old: _Part, new: _Format3, at: str, n_features: int, dtype: str) -> Settings:
    name = old.settings.pop("kernel")
    kernel = {"type": name} | old.take(*(p for p in ("gamma", "degree", "coef0") if p in old.settings))
    own = old.present(
        "norms", "support", "coef", "bias", "origins", "vectors", *(f"vectors{s}" for s in _SPARSE)
    )
    own |= {f"centring.{name}": array for name, array in old.present("centre", "columns").items()}
    for before, after in ("columns.centre", "centring.centre"), ("coef.labels", "labels"):
        if before in old.arrays:
            own[after] = old.arrays.pop(before)
    if name == "precomputed":
        own["vectors"] = np.zeros((len(own["support"]), 0), dtype)
    new.add(at, own)
    new.add("", old.present("probe"))
    kind = "no_centring" if name == "precomputed" else "centring"
    return {
        "type": "expansion",
        "kernel": kernel,
        "centring": {"type": kind, "dtype": dtype, "n_features": n_features},
    }


def _svm_from_2(old: _Part, new: _Format3) -> Settings:
    C, device = old.take("C", "device").values()
    name = np.frombuffer(device.encode(errors="replace")[:64].ljust(64, b"\0"), np.uint8)
    new.add("report.columns.", old.group("report."))
    new.add("", {"C": np.array(C), "report.device": name})
    return {"report": {"type": "report"}}


def _ridge_from_2(old: _Part, new: _Format3) -> Settings:
    update = old.group("update.")
    for name in ("positive", "unknown") if update else ():
        update[f"{name}.data"] = np.ones(len(update[f"{name}.indices"]), bool)
    new.add("update.", update)
    new.add("", {"alpha": np.array(old.settings.pop("alpha"))})
    return old.take("exact", "chose_min_labels")


def _fit_from_2(old: _Part, new: _Format3, blocks: list[int]) -> Settings:
    scorers, outputs, hyperparameters = [], [], []
    for i, settings in enumerate(old.settings.pop("members")):
        member, at = _Part(settings, old.group(f"member.{i}.")), f"scorer.scorers.{i}."
        hyperparameters.append(_hyperparameters_from_2(member.settings.pop("recipe")))
        n_features = len(member.arrays["view.columns"])
        outputs.append(_transform_from_2(member, new, blocks))
        if hyperparameters[-1]["learner"] == "linear_svm":
            new.add(at, member.present("bias", *(f"weights{s}" for s in _SPARSE)))
            scorers.append({"type": "linear"})
        else:
            scorers.append(_expansion_from_2(member, new, at, n_features, member.settings.pop("dtype")))
        member.finish()
    stack = old.group("context.")
    stack["frequent"] = stack.pop("informants")
    new.add("scorer.stack.", stack)
    new.add("scorer.stack.blend.", old.group("blend."))
    thresholds, decoder = new.arrays["rule.thresholds"], old.settings.pop("rule")
    # A constant label had a threshold of plus or minus 1e6, and now has 1e9.
    new.arrays["rule.thresholds"] = np.where(np.abs(thresholds) == 1e6, 1000 * thresholds, thresholds)
    new.arrays["rule.calibration"] = np.repeat([[1.0], [0.0]], len(thresholds), axis=1)
    new.arrays["estimate"] = np.array(old.settings.pop("estimate"))
    rule = {
        "type": "rule",
        "decoder": "threshold" if decoder in ("micro_f1", "macro_f1", "hamming_loss") else decoder,
        "hierarchy": {"type": "hierarchy", "pairs": old.arrays.pop("hierarchy", np.zeros(0)).tolist()},
    }
    return old.take("tried") | {
        "features": _features(blocks, outputs),
        "scorer": {
            "type": "ensemble",
            "scorers": scorers,
            "stack": {"type": "stack", "blend": {"type": "blend"}},
        },
        "rule": rule | old.take("metric"),
        "hyperparameters": hyperparameters,
    }


def _hyperparameters_from_2(recipe: Settings) -> Settings:
    learner, names = _LEARNERS[recipe["learner"]]
    names = names | {"sources": "analysers", "evened": "quantiles", "penalty": "regularisation"}
    weights = [list(pair) for pair in recipe["weights"].items()]
    return {"learner": learner, "block_weights": weights} | {
        after: recipe[name] for name, after in names.items()
    }


def _transform_from_2(member: _Part, new: _Format3, blocks: list[int]) -> int:
    parts, is_sparse, unit_rows = member.take("parts", "sparse", "unit_rows").values()
    arrays = member.group("view.")
    require(min(parts) >= 0, "a base model's parts are out of range")
    sources = [blocks[part] for part in parts]
    if "quantiles" in arrays:
        sources[parts.index(0)] = new.step("rank", {"quantiles": arrays.pop("quantiles")}, source=blocks[0])
    selected = new.step(
        "select", arrays, source=new.step("concatenate", sources=sources, is_sparse=is_sparse)
    )
    require(isinstance(unit_rows, bool), "the setting unit_rows is not valid")
    return new.step("unit_rows", source=selected) if unit_rows else selected


def _elm_from_2(old: _Part, new: _Format3, n_labels: int, dtype: str) -> Settings:
    new.add("layer.", old.group("layer."))
    new.add("", old.present("ridge"))
    new.add("learnt.", old.present("threshold", "histogram", "totals", "recent", "ridge_floor"))
    for name, count in old.take("rows_seen", "skipped_blocks").items():
        new.arrays[f"learnt.{name}"] = np.array([count & (2**32 - 1), count >> 32], np.uint32)
    regression = old.present("root", "coef", "carry", "gains", "shrinks", "errors")
    waiting, width = len(regression["gains"]), regression["coef"].shape[1]
    require(width > n_labels, "coef lacks a column")
    for name in "gains", "shrinks", "errors":  # only the slots in use were saved
        require(len(regression[name]) == waiting, f"{name} has the wrong shape")
        regression[name] = np.pad(regression[name], ((0, 32 - waiting), (0, 0)))
    for name in "coef", "carry", "errors":  # spare columns are alike, so there could be any number of them
        require(regression[name].shape[1:] == (width,), f"{name} has the wrong shape")
        regression[name] = regression[name].take(np.arange((n_labels // 16 + 1) * 16), axis=1, mode="clip")
    new.add("learnt.regression.", regression | {"waiting": np.array(waiting, np.int32)})
    settings = old.take("forgetting", "restore_every", "min_labels") | {
        "rule": old.settings.pop("threshold_rule")
    }
    return {
        "layer": {"type": "layer"} | old.take("activation", "output_scale", "intercept"),
        "learnt": {"type": "learnt", "regression": {"type": "regression"}},
        "settings": {"type": "stream_settings"} | settings,
        "n_labels": n_labels,
        "dtype": dtype,
        "skips_unknown": {"skip": True, "refuse": False}[old.settings.pop("unknown")],
    }
