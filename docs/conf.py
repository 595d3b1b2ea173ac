"""Build the manual with ``sphinx-build -W docs docs/_build``. It runs the vignettes and needs no network."""

import os
from pathlib import Path

import jupytext

import adrstats

DOCS_DIRECTORY = Path(__file__).resolve().parent

project = "adrstats"
release = adrstats.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx-mathjax-offline"]
exclude_patterns = ["_build", "jupyter_execute"]

myst_enable_extensions = ["deflist", "dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_timeout = 600  # seconds for one cell, with a margin for a loaded machine
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_merge_streams = True
nb_output_stderr = "remove"  # such as matplotlib's notice that it is building its font cache
os.environ["TQDM_DISABLE"] = "1"  # a page would show every frame of a progress bar

smartquotes = False  # quotes in docstrings are Python's
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False  # keeps parameters that share a description together
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"adrstats {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False


def write_notebooks(app):
    """Sphinx reads only this directory, so each vignette is copied into it as a notebook."""
    notebook_directory = DOCS_DIRECTORY / "vignettes"
    notebook_directory.mkdir(exist_ok=True)
    for stale_path in notebook_directory.glob("*.ipynb"):
        stale_path.unlink()
    for source in (DOCS_DIRECTORY.parent / "vignettes").glob("[0-9]*.py"):
        text = source.read_text(encoding="utf-8")
        text = text.replace("](../docs/", "](../").replace(".py)", ".ipynb)")  # the site's link targets
        notebook = jupytext.reads(text, "py:percent")
        notebook.metadata["language_info"] = {"name": "python"}  # for a build that does not execute it
        jupytext.write(notebook, notebook_directory / f"{source.stem}.ipynb")


def setup(app):
    app.connect("builder-inited", write_notebooks)
