"""`jaxml train`"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxml import elm, linear, ridge, svm
from jaxml.auto.inputs import groups_of
from jaxml.cli import large, models
from jaxml.cli.destinations import claim_model, save_model
from jaxml.cli.facts import model_facts
from jaxml.cli.files import need_labels, noted, options_of, say_size
from jaxml.cli.flags import given
from jaxml.cli.messages import flag, say, warn
from jaxml.cli.tables import print_facts
from jaxml.datasets import prepare, reader
from jaxml.errors import InputError, counted
from jaxml.kernels.base import NAMED
from jaxml.runtime import memory
from jaxml.storage import kernel

_PARAMETERS = ("gamma", "degree", "coef0")
_COSTS = ("dec", "dec_alpha", "balanced")
_SIZES = ("keep", "epsilon", "max_rows")
_REDUCTION = (*_SIZES, "group_size", "block_size", "polish")
_TUNING = ("metric", "cv", "groups")
_SOLVER = ("tol", "max_steps", "memory_budget")
_RIDGE = ("alpha", "landmarks", "for_serving")
_ELM = ("n_hidden", "ridge", "activation", "forgetting", "threshold")
# Scaling would make features negative for the first, and spoil the values of the second.
_UNSCALED_KERNELS = ("chi_squared", "precomputed")


def run(flags: dict[str, Any]) -> None:
    options = options_of(flags)
    claim_model(flags["output"], flags["file"], *flags["labels"])
    models.check_device(flags)
    streams = flags["ridge_regression"] and flags["groups"] is None and large.is_large(flags["file"])
    fit: Callable[..., Any]
    if flags["linear"]:
        fit = _linear(flags)
    elif flags["tree"] is not None:
        raise InputError(
            "--tree and --no-tree belong to the linear learner. Add --linear, or leave them out."
        )
    elif flags["ridge_regression"]:
        fit = functools.partial(ridge.train_blocks if streams else ridge.train, **_ridge(flags))
    else:
        _refuse(flags, _RIDGE, "belongs to kernel ridge. Add --ridge-regression, or leave it out.")
        fit = _elm(flags) if flags["elm"] else _svm(flags)
    if streams:
        data, rows = large.sampled(flags["file"], options, flags["seed"] or 0)
    else:
        rows = len(data := noted(reader.whole(flags["file"], options, None)))
    labels = need_labels(data, flags["file"])
    say_size(rows, data)
    scale = flags["scale"] or ("none" if flags["kernel"] in _UNSCALED_KERNELS else "auto")
    terms = {"terms": "pairs"} if flags["linear"] and data._schema.text_columns else {}
    preparation = prepare(data, scale=scale, **terms | given(flags, "terms", "embedder"))
    if len(data) < rows:
        say(f"The preparation is fitted to a sample of {counted(len(data), 'row')}.")
    say(*preparation.describe())
    if flags["elm"] and (skipped := int(np.count_nonzero(np.diff(labels.unknown.indptr)))):
        warn([f"The ELM leaves out {counted(skipped, 'row')} with an unknown label. The SVM would not."])
    started = time.monotonic()
    inputs: list[Any]
    if streams:
        inputs = [functools.partial(large.prepared, flags["file"], options, preparation)]
    else:
        inputs = [preparation.transform(data._table), labels]
    if flags["groups"] is not None:
        fit = functools.partial(fit, groups=groups_of(data, flags["groups"]))
    del data
    model = preparation.attach(fit(*inputs))
    model = ridge.for_serving(model) if flags["for_serving"] else model
    facts, note = model_facts(model), f"Trained in {time.monotonic() - started:.1f} s"
    if not flags["as_json"]:
        del facts["preparation"]  # it was said above
    save_model(model, flags["output"], show=lambda: print_facts(facts, flags["as_json"]), note=note)


def _refuse(flags: dict[str, Any], names: tuple[str, ...], reason: str) -> None:
    """A flag that would do nothing is a mistake to point out."""
    if idle := given(flags, *names):
        raise InputError(f"{flag(next(iter(idle)))} {reason}")


def _elm(flags: dict[str, Any]) -> Callable[..., Any]:
    others = ("kernel", "C", "tune", *_PARAMETERS, *_COSTS, *_REDUCTION, *_TUNING, *_SOLVER)
    _refuse(flags, others, "belongs to the SVM. Leave out either it or --elm.")
    settings = given(flags, *_ELM, "min_labels", "seed", "dtype")
    return functools.partial(elm.train, devices=flags["device"], unknown="skip", **settings)


def _linear(flags: dict[str, Any]) -> Callable[..., Any]:
    others = (
        "elm",
        "ridge_regression",
        "kernel",
        "tune",
        "max_steps",
        *_PARAMETERS,
        *_COSTS,
        *_REDUCTION,
        *_TUNING,
    )
    _refuse(flags, (*others, *_RIDGE, *_ELM), "belongs to another learner. Leave out either it or --linear.")
    if len(flags["C"] or ()) > 1:
        raise InputError("-C has several values. Pass one.")
    memory.parse(flags["memory_budget"])
    settings = given(flags, "tol", "tree", "min_labels", "seed", "dtype", "memory_budget")
    settings |= {"devices": flags["device"], "progress": False if flags["quiet"] else None}
    return functools.partial(linear.train, C=(flags["C"] or [1.0])[0], **settings)


def _svm(flags: dict[str, Any]) -> Callable[..., Any]:
    _refuse(flags, _ELM, "belongs to the ELM. Add --elm, or leave it out.")
    memory.parse(flags["memory_budget"])
    settings = given(flags, *_SOLVER, "min_labels", "dtype") | _costs(flags) | _reduction(flags)
    settings |= {"devices": flags["device"], "progress": False if flags["quiet"] else None}
    if not flags["tune"]:
        _refuse(flags, _TUNING, "belongs to the search. Add --tune, or leave it out.")
    parameters = given(flags, *_PARAMETERS, "C")
    for name, values in given(flags, "gamma", "C").items():
        if len(values) == 1:
            parameters[name] = values[0]
        elif flags["tune"]:
            settings[name] = list(parameters.pop(name))
        else:
            raise InputError(f"{flag(name)} has several values. Add --tune to search them, or pass one.")
    settings |= {"C": parameters.pop("C")} if "C" in parameters else {}
    kind = _kernel_type(flags)
    if flags["tune"]:
        return functools.partial(
            svm.tune, kernel=kind(**parameters), **settings, **given(flags, "metric", "cv", "seed")
        )
    return functools.partial(svm.train, kernel=kind(**parameters), **settings)


def _ridge(flags: dict[str, Any]) -> dict[str, Any]:
    _refuse(
        flags, ("ridge",), "belongs to the ELM. The regularisation strength of --ridge-regression is --alpha."
    )
    others = ("elm", "C", "tune", "cv", "tol", "max_steps", *_COSTS, *_REDUCTION, *_ELM)
    _refuse(flags, others, "belongs to another learner. Leave out either it or --ridge-regression.")
    memory.parse(flags["memory_budget"])
    settings = given(flags, "alpha", "landmarks", "metric", "min_labels", "seed", "dtype", "memory_budget")
    if (landmarks := flags["landmarks"]) == "none":
        settings["landmarks"] = None
    elif isinstance(landmarks, float) and landmarks.is_integer():
        settings["landmarks"] = int(landmarks)
    if (parameters := given(flags, *_PARAMETERS)) or flags["kernel"]:
        if len(flags["gamma"] or ()) > 1:
            raise InputError("--gamma has several values. Pass one, or leave out it and --kernel to search.")
        if flags["gamma"]:
            parameters["gamma"] = flags["gamma"][0]
        settings["kernel"] = _kernel_type(flags)(**parameters)
    return settings | {"devices": flags["device"], "progress": False if flags["quiet"] else None}


def _kernel_type(flags: dict[str, Any]) -> Any:
    name = flags["kernel"] or "rbf"
    kind = NAMED[name]
    idle = tuple(parameter for parameter in _PARAMETERS if parameter not in kernel.parameters(kind))
    _refuse(flags, idle, f"does nothing in the {name} kernel. Leave it out.")
    return kind


def _costs(flags: dict[str, Any]) -> dict[str, Any]:
    if flags["balanced"]:
        _refuse(flags, ("dec", "dec_alpha"), "and --balanced both set the costs. Pass one of them.")
        return {"class_weight": "balanced"}
    alpha = flags["dec_alpha"]
    if alpha is not None and alpha <= 0:
        raise InputError(f"--dec-alpha is {alpha:g}. Pass a number above 0.")
    return {"class_weight": svm.DEC(alpha=alpha or 1.0)} if flags["dec"] or alpha else {}


def _reduction(flags: dict[str, Any]) -> dict[str, Any]:
    settings = given(flags, *_REDUCTION)
    if settings and len(given(flags, *_SIZES)) != 1:
        raise InputError(
            "A reduction needs exactly one of --keep, --epsilon and --max-rows, such as --keep 0.1."
        )
    return {"reduction": svm.ExtremePoints(**settings)} if settings else {}
