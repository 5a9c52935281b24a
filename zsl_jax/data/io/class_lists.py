"""A list of classes: bare names, JSON from class to phrases, or a table of phrases and traits."""

import collections
import dataclasses
import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.faults import reading
from zsl_jax.data.io.cells import cell_text, open_text
from zsl_jax.data.io.class_table import (
    class_table_of,
    ignored_columns,
    names_column,
)
from zsl_jax.data.io.matrix import read_names
from zsl_jax.data.io.numerals import readings
from zsl_jax.data.io.sheet import Row, Sheet, open_table
from zsl_jax.data.names import name_finder, name_key, some_of, tidy
from zsl_jax.data.settings import DataSettings
from zsl_jax.errors import ZslError, warn

_HEADINGS = {"name", "names", "classes", "class name", "class names", "species", "label", "labels"}
_HEADINGS |= {"category", "categories", "intent", "intents"}
_NO_PHRASE = ("", "na", "n/a", "nan", "null", "none", "-", "?")
_BULLET = re.compile(r"^[-*•–] +")
_ROWS_TO_JUDGE = 50


def read_class_list_file(
    path: Path, settings: DataSettings, labels: Iterable[str], reads_phrases: bool
) -> ClassSet:
    """A class with no phrase goes by its name. Any traits are in the `table`, still as text."""
    if path.suffix.lower() == ".json":
        return ClassSet.of(list(phrases := _read_json(path)), phrases=phrases)
    column, known = settings.class_column, set(labels)
    table = open_table(path, (column, "class"))
    if table.first_of(column, "class") is None and table.row_labels() is None and _is_list(table):
        return ClassSet.of(names := _bare_names(table), phrases=dict.fromkeys(names, ()))
    key = names_column(table, column, known)
    ignored = ignored_columns(table, settings.ignore_columns, [key])
    unread = {key, table.find("id"), table.row_labels(), *ignored}
    text = table.find("text") if reads_phrases else None
    if text is not None and (text in unread or not table.holds_words(text)):
        text = None
    traits = [place for place in range(len(table.header)) if place not in {*unread, text}]
    rows, own = _one_row_each(table, key, text, traits, known)
    classes = class_table_of(table, rows, key, ignored, known, text)
    classes = dataclasses.replace(classes, fill_blanks=settings.fill_blanks)
    phrases = dict(zip(classes.names, own, strict=True))
    return ClassSet.of(classes.names, phrases=phrases, table=classes if classes.columns else None)


def _is_list(table: Sheet) -> bool:
    """Names may hold commas and numbers, but not as a table's or a matrix's rows do."""
    lines = itertools.islice(table.read(), table.header_row - 1, None)
    filled = ([cell for cell in cells if cell.strip()] for cells in lines)
    rows = list(itertools.islice(filter(None, filled), _ROWS_TO_JUDGE))
    words = [" ".join(cells).split() for cells in rows]
    if all(len(row) > 1 and all(map(readings, row)) for row in words):
        return False
    if len(rows) == 1 and len(rows[0]) > 1:
        raise ZslError(
            f"{table.path} has just one line, with {some_of(rows[0])}. Write one name on each "
            "line, and put quotes around a name that holds a comma."
        )
    if all(len(cells) == 2 and cells[0].strip(" .").isdigit() for cells in rows):
        return table.delimiter is not None
    return 2 * sum(len(cells) > 1 for cells in rows) <= len(rows) or _has_prose_commas(table)


def _has_prose_commas(table: Sheet) -> bool:
    """As in `hare, arctic`."""
    if table.delimiter != "," or table.path.suffix.lower() != ".txt":
        return False
    with open_text(table.path) as file:
        text = file.read()
    return text.count(",") == text.count(", ") and not any(map(readings, text.split(", ")))


def _bare_names(table: Sheet) -> tuple[str, ...]:
    if table.delimiter is None:
        cells = (tidy(cell_text("".join(cells))) for cells in table.read())
        names = tuple(dict.fromkeys(filter(None, cells)))
    else:
        names = read_names(table.path)
    is_heading = name_key(names[0]).replace("_", " ") in _HEADINGS or names[0].endswith(":")
    if is_heading and len(names) > 1:
        warn(f"{table.path}: {names[0]!r} is taken for a header, and not for a class.")
        names = names[1:]
    return (
        tuple(_BULLET.sub("", name) for name in names) if all(map(_BULLET.match, names)) else names
    )


def _one_row_each(
    table: Sheet, key: int, text: int | None, traits: list[int], known: set[str]
) -> tuple[list[Row], list[tuple[str, ...]]]:
    """A class's rows as one, and its phrases. Its traits may stand in any of them, or in all."""
    groups, find = collections.defaultdict(list), name_finder(sorted(known))
    for row in table.rows(unread=set(range(len(table.header))) - {key, text, *traits}):
        name = cell_text(row.cells[key])
        spelling = (name_key(name).rstrip("."), *find(name.rstrip(".")))
        groups[row.number if text is None else spelling].append(row)
    merged, phrases = [], []
    for rows in groups.values():
        cells = list(rows[0].cells)
        for place, row in itertools.product(traits, rows[1:]):
            cell, first = row.cells[place].strip(), cells[place].strip()
            if cell and first and name_key(cell) != name_key(first):
                raise ZslError(
                    f"{table.where(row.number, place)}: {cell!r} differs from {first!r} in an "
                    "earlier row of this class. Give a class's trait one value."
                )
            cells[place] = first or cell
        merged.append(rows[0]._replace(cells=cells))
        phrases.append(_phrases(cell_text(row.cells[text]) for row in rows if text is not None))
    return merged, phrases


def _phrases(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(tidy(text) for text in texts if name_key(text) not in _NO_PHRASE)


def _read_json(path: Path) -> dict[str, tuple[str, ...]]:
    with reading(path, "JSON from each class to its phrases"), open_text(path) as file:
        given: Any = json.load(file, object_pairs_hook=tuple)
    form = 'Write {"class": ["a phrase", "another"], ...}, or a list of names.'
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        given = tuple((name, None) for name in given)
    if not (given and isinstance(given, tuple)):
        raise ZslError(f"{path} names no class. {form}")
    if all(name.isdigit() and isinstance(value, str) for name, value in given):
        warn(f"{path}: the classes are named by the keys, such as {given[0][0]!r}. {form}")
    classes: dict[str, tuple[str, ...]] = {}
    for name, value in given:
        texts = [value] if isinstance(value, str) else [] if value is None else value
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise ZslError(f"{path}: the phrases of {name!r} are not texts. {form}")
        if not tidy(name) or tidy(name) in classes:
            fault = "is given twice" if tidy(name) else "has no name"
            raise ZslError(f"{path}: the class {name!r} {fault}. Give each class its own name.")
        classes[tidy(name)] = _phrases(texts)
    return classes
