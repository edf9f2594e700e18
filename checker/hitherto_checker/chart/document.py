"""The page's text: markup, style, script and data in one file."""

import base64
import hashlib
import html
import json
from collections.abc import Iterable
from importlib import resources
from string import Template

# They are joined into one script, so each may use what those before it define.
_SCRIPTS = ("dom", "run", "symbols", "drawing", "parts", "details", "findings", "main")


def data_line(data: object) -> str:
    """JSON in ASCII, on one line. With no `<`, nothing in it can end its element."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def document(title: str, data_lines: Iterable[str]) -> str:
    style = _asset("style.css")
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        policy=policy,
        style=style,
        script=script,
        data="\n".join(data_lines),
    )


def _asset(name: str) -> str:
    return resources.files("hitherto_checker.chart").joinpath("assets", name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
