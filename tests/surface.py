"""The public surface as data.

At a release, `python tests/surface.py > tests/released.json` records the part that the manual shows.
"""

import dataclasses
import importlib
import inspect
import json
import re
from pathlib import Path

import jaxml

SUBMODULES = ("datasets", "elm", "kernels", "linear", "metrics", "review", "ridge", "svm", "thresholds")
# Users make these themselves. Other types come from functions, and their constructors are private.
CONSTRUCTED = re.compile(
    r"jaxml\.(\w+Classifier|MultiLabelSVC\w*|\w+KFold|kernels\.\w+|svm\.(DEC|ExtremePoints))"
)


def parameters(function):
    """Return each parameter's position or kind, and its default."""
    found = {}
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if not one.name.startswith("_") and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            default = "required" if one.default is one.empty else repr(one.default)
            found[one.name] = f"{place if one.kind <= one.POSITIONAL_OR_KEYWORD else one.kind.name} {default}"
    return found


def members(cls):
    """Return the public methods, properties and fields that jaxml defines on a class."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("jaxml")]
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    names = {name for base in ours for name in vars(base)} | {field.name for field in fields}
    return {name for name in names if not name.startswith("_")}


def described():
    """Return all the names, parameters and flags that the code has, whether documented or not."""
    from jaxml.cli.commands import jaxml as command_line

    surface = {}
    for module in (jaxml, *(importlib.import_module(f"jaxml.{name}") for name in SUBMODULES)):
        surface[module.__name__] = dict.fromkeys(module.__all__, "name")
        for name in module.__all__:
            value, key = getattr(module, name), f"{module.__name__}.{name}"
            if CONSTRUCTED.fullmatch(key) if inspect.isclass(value) else callable(value):
                surface[f"{key}()"] = parameters(value)
            if inspect.isclass(value):
                surface[key] = dict.fromkeys(members(value), "attribute")
                for member in surface[key]:
                    if inspect.isfunction(method := getattr(value, member, None)):
                        surface[f"{key}.{member}()"] = parameters(method)
    for name, command in command_line.commands.items():
        surface[f"jaxml {name}"] = {
            spelling: "required" if one.required else "optional"
            for one in command.params
            for spelling in (*one.opts, *one.secondary_opts)
        }
        for one in command.params:
            if choices := getattr(one.type, "choices", None):
                surface[f"jaxml {name} {one.opts[-1]}"] = dict.fromkeys(choices, "choice")
    return surface


def documented(surface):
    """Return the part of `surface` whose names are in the manual's code, with choices and required parts."""
    root = Path(jaxml.__file__).parents[1]
    manual = "\n".join(page.read_text("utf-8") for page in (root / "README.md", *root.glob("docs/**/*.md")))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    words = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*|\w+", code))
    words |= {"learn_one", "predict_one", "predict_proba_one"}  # it promises river's interface as a whole
    # The manual says that each option of `datasets.read` is a flag.
    for option in surface["jaxml info"]:
        if option.removeprefix("--").removeprefix("no-").replace("-", "_") in words:
            words.add(option)
    shown = {
        key: {
            name: kind for name, kind in entry.items() if name in words or re.search("required|choice", kind)
        }
        for key, entry in surface.items()
        if re.split(r"[. ]", key.removesuffix("()"))[-1] in words
    }
    return {key: entry for key, entry in shown.items() if entry}


if __name__ == "__main__":
    entries = sorted(documented(described()).items())
    lines = (f"{json.dumps(key)}: {json.dumps(entry, sort_keys=True)}" for key, entry in entries)
    print("{\n" + ",\n".join(lines) + "\n}")
