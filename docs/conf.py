"""Sphinx's settings for `make docs`. The sources are under the project's root."""

project = "cuconv"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"  # The docstrings give each type in the user's words.
autodoc_member_order = "bysource"
