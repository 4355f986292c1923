"""The public surface as data. At a release, `python tests/surface.py > tests/released.json` records it."""

import importlib
import inspect
import json

MODULES = [
    "jaxml",
    *(f"jaxml.{name}" for name in ("datasets", "elm", "kernels", "metrics", "svm", "thresholds")),
]


def parameters(function):
    """Each one's kind, its position if it has one, and its default."""
    found = {}
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if not one.name.startswith("_"):
            default = "required" if one.default is one.empty else repr(one.default)
            found[one.name] = f"{place if one.kind <= one.POSITIONAL_OR_KEYWORD else one.kind.name} {default}"
    return found


def described():
    from jaxml.cli.commands import jaxml as command_line

    surface = {}
    for module in map(importlib.import_module, MODULES):
        surface[module.__name__] = dict.fromkeys(module.__all__, "name")
        for name in module.__all__:
            value, key = getattr(module, name), f"{module.__name__}.{name}"
            if callable(value):
                surface[f"{key}()"] = parameters(value)
            if inspect.isclass(value):
                ours = [vars(base) for base in value.__mro__ if base.__module__.startswith("jaxml")]
                members = {m for names in ours for m in names if m[0] != "_" and not m.endswith("_request")}
                surface[key] = dict.fromkeys(members, "attribute")
                for member in members:
                    if inspect.isfunction(method := getattr(value, member)):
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


if __name__ == "__main__":
    lines = (
        f"{json.dumps(key)}: {json.dumps(entry, sort_keys=True)}"
        for key, entry in sorted(described().items())
    )
    print("{\n" + ",\n".join(lines) + "\n}")
