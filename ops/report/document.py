"""The page as one HTML file that needs no other: its style, its script and any data."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, Template
from markupsafe import Markup

# Joined into one script in this order: a page opened from disk may not import modules.
SCRIPTS = (
    "elements",
    "data",
    "cards",
    "gallery",
    "map",
    "image",
    "editing",
    "search",
    "views",
    "app",
)


def document(title: str, **blocks: str) -> str:
    """Each of `blocks` is JSON, which the script finds under that name."""
    # No file's or cluster's name can then close the element that holds it.
    safe = {name: Markup(text.replace("<", "\\u003c")) for name, text in blocks.items()}
    template, parts = _parts()
    return template.render(title=title, blocks=safe, **parts)


@cache
def _parts() -> tuple[Template, dict[str, Any]]:
    def read(name: str) -> str:
        return (files("covey.ops.report") / "static" / name).read_text(encoding="utf-8")

    script = "\n".join(read(f"{name}.js") for name in SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {"style": Markup(read("page.css")), "script": Markup(script), "digest": digest}
    return Environment(autoescape=True).from_string(read("page.html")), parts
