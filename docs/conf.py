"""Sphinx's settings, for `make docs`."""

from typing import Any

project = "jaxml"
root_doc = "contents"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_default_options = {
    "members": True,
    "inherited-members": "object, tuple, BaseException, BaseEstimator",
}
autodoc_typehints = "none"
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
html_theme = "nature"


def _is_foreign(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Leave out the methods that other libraries add to our classes."""
    return skip or (callable(member) and not getattr(member, "__module__", "").startswith("jaxml"))


def _without_private_constructors(
    app: Any, what: str, name: str, member: Any, options: Any, signature: Any, _: Any
) -> Any:
    return ("", None) if what == "class" and signature and signature.lstrip("(*, ").startswith("_") else None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _is_foreign)
    app.connect("autodoc-process-signature", _without_private_constructors)
