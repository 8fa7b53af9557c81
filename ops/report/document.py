"""The page as one HTML file that needs no other: its style, its scripts and any data."""

import base64
import json
import secrets
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, Template
from markupsafe import Markup

# These share one scope, so they are joined in this order, as the module `#scripts`.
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
    "exports",
)


def document(title: str, **blocks: str) -> str:
    """Each of `blocks` is JSON, which the script finds under that name."""
    # No file's or cluster's name can then close the element that holds it.
    safe = {name: Markup(text.replace("<", "\\u003c")) for name, text in blocks.items()}
    template, parts = _parts()
    return template.render(title=title, blocks=safe, nonce=secrets.token_hex(16), **parts)


@cache
def _parts() -> tuple[Template, dict[str, Any]]:
    static = files("covey.ops.report") / "static"

    def read(name: str) -> str:
        return (static / name).read_text(encoding="utf-8")

    modules = {"scripts": "\n".join(read(f"{name}.js") for name in SCRIPTS)}
    styles = [read("page.css")]
    for name in sorted(file.name for file in (static / "modules").iterdir()):
        if name.endswith(".js"):
            modules[name.removesuffix(".js")] = read(f"modules/{name}")
        elif name.endswith(".css"):
            styles.append(read(f"modules/{name}"))
    imports = {f"#{name}": _as_url(name, source) for name, source in modules.items()}
    parts = {"style": Markup("\n".join(styles)), "imports": Markup(json.dumps(imports))}
    return Environment(autoescape=True).from_string(read("page.html")), parts


def _as_url(name: str, source: str) -> str:
    """A page opened from disk may import no file. The last line names it in stack traces."""
    named = f"{source}\n//# sourceURL={name}.js"
    return f"data:text/javascript;base64,{base64.b64encode(named.encode()).decode()}"
