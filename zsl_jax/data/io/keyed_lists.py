"""Classes in JSON, in YAML, or as a Python list or dict, which is YAML too."""

import functools
import json
import re
from pathlib import Path
from typing import Any

from zsl_jax.data.faults import reading
from zsl_jax.data.io.name_lists import Entry
from zsl_jax.data.limits import MAX_ROW, too_long
from zsl_jax.data.names import name_key, tidy
from zsl_jax.data.spelling import is_code
from zsl_jax.data.tables.records import too_deep
from zsl_jax.data.text_files import open_text
from zsl_jax.errors import ZslError

LISTS = {"names", "classes", "class names", "labels", "categories", "intents", "id2label"}
_FORM = 'Write {"class": ["a phrase", "another"], ...}, or a list of names.'
_LITERAL = re.compile(r"""\s*(\[\s*["'].*\]|\{\s*["'\d].*\})\s*""", re.DOTALL)
_COLOUR = re.compile(r"#([\da-fA-F]{3}){1,2}")


def keyed_entries(path: Path, charset: str | None) -> list[Entry] | None:
    """None for a file of another form, and for a list of records, which is a table."""
    if (given := _parsed(path, charset)) is None:
        return None
    if isinstance(given, tuple):  # the names may stand under a key, as in a model's config.json
        keyed = (part for key, part in given if name_key(key).replace("_", " ") in LISTS)
        given = next((part for part in keyed if isinstance(part, list | tuple)), given)
    if isinstance(given, list) and given and all(isinstance(item, tuple) for item in given):
        if (listed := _palette(list(map(dict, given)))) or path.suffix.lower() == ".json":
            return listed
    elif isinstance(given, list) and all(isinstance(name, str | int) for name in given):
        return [Entry(tidy(name)) for name in given]
    if not (given and isinstance(given, tuple)):
        raise ZslError(f"{path} names no class. {_FORM}")
    if all(type(value) is int for _, value in given):
        return [Entry(tidy(name), str(code)) for name, code in given]
    listed = []
    for key, value in given:
        texts = [value] if isinstance(value, str) else [] if value is None else value
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise ZslError(f"{path}: the phrases of {key!r} are not texts. {_FORM}")
        words = [text for text in texts if not is_code(text)]
        if key.lstrip("-").isdecimal() and len(words) == 1 and _is_name(words[0]):
            codes = [key, *filter(is_code, texts)]  # as in {"0": ["n01440764", "tench"]}
            listed.append(Entry(tidy(words[0]), "\n".join(codes)))
        else:
            listed += [Entry(tidy(key), None, text) for text in texts or [""]]
    return listed


def _is_name(text: str) -> bool:
    """ImageNet's names are followed by their synonyms."""
    return len(text.partition(",")[0].split()) < 4


def _palette(records: list[dict[str, Any]]) -> list[Entry] | None:
    """A labelling tool's list, whose colours and shortcut keys are no traits."""
    key = next((key for key in ("name", "text") if all(key in one for one in records)), None)
    texts = [value for value in records[0].values() if isinstance(value, str)]
    if key is None or not any(map(_COLOUR.fullmatch, texts)):
        return None
    return [Entry(tidy(one[key]), str(one.get("id", ""))) for one in records]


def _parsed(path: Path, charset: str | None) -> Any:
    """Objects are read as tuples of pairs, so that a repeated key is not lost."""
    if (suffix := path.suffix.lower()) not in (".json", ".yaml", ".yml", ".txt"):
        return None
    form = {".json": "JSON from each class to its phrases", ".txt": "a list of class names"}
    with reading(path, form.get(suffix, "YAML")), open_text(path, charset) as file:
        if len(text := file.read(MAX_ROW + 1)) > MAX_ROW and suffix != ".txt":
            raise too_long(path, "row")
        try:
            if suffix == ".json":
                return json.loads(text, object_pairs_hook=tuple) or []
            return _yaml(text) if suffix != ".txt" or _LITERAL.fullmatch(text) else None
        except RecursionError:
            raise too_deep(path) from None


def _yaml(text: str) -> Any:
    """No tag is obeyed, and `no` and `1.10` stay as they are written."""
    import yaml  # slow to import, and seldom needed

    @functools.cache  # an alias is a node that stands in several places
    def plain(node: Any) -> Any:
        if isinstance(node, yaml.MappingNode):
            return tuple((key.value, plain(value)) for key, value in node.value)
        if isinstance(node, yaml.SequenceNode):
            return list(map(plain, node.value))
        is_number = not node.style and re.fullmatch(r"0|-?[1-9]\d*", node.value)
        return int(node.value) if is_number else node.value

    root = yaml.compose(text, yaml.BaseLoader)
    return [] if root is None else plain(root)
