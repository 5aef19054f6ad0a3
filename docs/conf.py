"""The manual. Its reference is written here, from the public names and from the commands."""

import inspect
import re
import shutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

import unbraid
from unbraid.cli.app import app

project, release, copyright = "unbraid", unbraid.__version__, "2026 The unbraid developers"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_design"]
html_theme, html_title, html_show_sourcelink = "furo", "unbraid", False
html_static_path, html_css_files = ["_static"], ["manual.css"]
exclude_patterns = ["results/runs"]
default_role = "py:obj"
myst_heading_anchors = 3
myst_enable_extensions = ["colon_fence", "deflist"]
nb_execution_mode = "off"  # run_tutorials.py has kept their output
autodoc_typehints = "none"  # the docstrings give the types, with shapes and units
strip_signature_backslash = True  # or a fitted attribute loses its last underscore
napoleon_use_ivar, napoleon_use_rtype, napoleon_use_param = True, False, False

MODULES = ["unbraid", *(f"unbraid.{n}" for n in ("losses", "metrics", "plots", "datasets", "rl"))]
FIRST = ("ContrastiveICA", "Diagnosis", "Recordings", "diagnose", "load", "read")
GENERATED = Path(__file__).parent / "reference" / "generated"


def heading(title: str, line: str) -> str:
    return f"{title}\n{line * len(title)}\n"


def own_members(kind: type) -> list[str]:
    """Without what it inherits from scikit-learn, torch and Stable-Baselines3."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("unbraid")]
    names = {
        name
        for base in bases
        for name, member in vars(base).items()
        if callable(member) and member.__doc__ and not name.startswith(("_", "set_"))
    }
    return sorted(names - {"train"}, key=lambda name: (not name.startswith("fit"), name))


def module_page(name: str) -> Iterator[str]:
    module = import_module(name)
    yield f"{heading(name, '=')}\n{inspect.getdoc(module)}\n\n.. currentmodule:: {name}\n"
    for member in sorted(module.__all__, key=lambda one: one not in FIRST):
        public = getattr(module, member)
        if inspect.isclass(public):
            members = ", ".join(own_members(public))
            yield f".. autoclass:: {member}" + (f"\n   :members: {members}\n" if members else "\n")
        elif callable(public):
            yield f".. autofunction:: {member}\n"


def command_page(command: Any, name: str) -> Iterator[str]:
    def plain(text: str) -> str:
        return re.sub(r"([*|_])", r"\\\1", " ".join(text.split()))

    if name != "unbraid":
        yield f"{heading(name, '-')}\n{plain(command.help or '')}\n"
    for one in command.params:
        is_flag = one.param_type_name == "option"
        spelling = ", ".join(one.opts + one.secondary_opts) if is_flag else one.name.upper()
        shown = one.show_default if isinstance(one.show_default, str) else one.default
        default = "" if shown is None or shown is False else f" Default: {shown}."
        yield f"``{spelling}``\n   {plain((one.help or '') + default) or 'Optional.'}\n"
    for own, inner in getattr(command, "commands", {}).items():
        yield from command_page(inner, f"{name} {own}")


shutil.rmtree(GENERATED, ignore_errors=True)
GENERATED.mkdir()
pages = {name: module_page(name) for name in MODULES}
pages["commands"] = iter(
    [heading("Commands and flags", "="), *command_page(typer.main.get_command(app), "unbraid")]
)
for page, parts in pages.items():
    (GENERATED / f"{page}.rst").write_text("\n".join(parts), encoding="utf-8")
