"""The HTML of the live page and of the offline one, which have the same style and modules."""

import base64
import functools
from importlib import resources
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

SOURCE_COLUMNS = {"image": "image", "text": "text", "features": "source"}


@functools.cache
def static_files() -> dict[str, str]:
    folder = resources.files("zsl_jax.app") / "static"
    return {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir()}


def live_page() -> str:
    return _template().render(offline=None)


def offline_page(**parts: Any) -> str:
    """A file can't import its neighbours, so an import map holds each module as a data URL."""
    modules = {
        name: "data:text/javascript;charset=utf-8;base64,"
        + base64.b64encode(text.replace('from "./', 'from "').encode()).decode()
        for name, text in sorted(static_files().items())
        if name.endswith(".js")
    }
    return _template().render(offline=parts | {"modules": as_json({"imports": modules})})


def as_json(value: object) -> str:
    """In ASCII and with no `<`, so that no text can end its script element."""
    return htmlsafe_json_dumps(value, separators=(",", ":"), allow_nan=False)


def _template() -> jinja2.Template:
    loader = jinja2.DictLoader(static_files())
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.get_template("page.html")
