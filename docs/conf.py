"""Sphinx's settings for `make docs`. The site's root is the repository's, so all links hold."""

import re

from sphinx.application import Sphinx

project = "ordbench"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "reports/**.md"]
exclude_patterns = [".*", "data", "shards", "site", "ordbench*", "tests"]  # Not worth walking.
myst_heading_anchors = 3
smartquotes = False  # It would turn the two hyphens of a flag into a dash.
highlight_language = "text"

html_theme = "furo"
html_title = project
html_copy_source = False
html_show_copyright = False
html_use_index = False


def add_sidebar(app: Sphinx, name: str, source: list[str]) -> None:
    """Make the sidebar from the README's table of pages, which a code host can show too."""
    if name == root_doc:
        for part, links in re.findall(r"(?m)^\| (\w+) \| (\[.*) \|$", source[0]):
            pages = "\n".join(re.findall(r"\]\((.*?)\.md\)", links))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {part}\n\n{pages}\n```\n"
    elif name.startswith("reports/") and name != "reports/README":  # The findings link to these.
        source[0] = "---\norphan: true\nnosearch: true\n---\n" + source[0]


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_sidebar)
