"""One column of a class table as numbers: what is learnt from the seen classes, and its use."""

import collections
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float64, Int

from zsl_jax.data.cells import ERRORS
from zsl_jax.data.limits import check_description_size
from zsl_jax.data.names import name_key, some_of
from zsl_jax.data.tables.class_table import ClassTable
from zsl_jax.data.tables.numerals import readings
from zsl_jax.errors import ZslError, argument, did_you_mean, warn

_BLANKS = {"", "na", "n/a", "n.a", "#n/a", "<na>", "nan", "null", "?", "-", "--"}
MARKED_MISSING = "-1 (missing)"
_BLANKS |= {MARKED_MISSING, *map(name_key, ERRORS)}
_ANSWERS = dict.fromkeys(["yes", "true", "y", "t", "✓", "✔"], 1.0)
_ANSWERS |= dict.fromkeys(["no", "false", "n", "f", "✗", "✘"], 0.0)
_TICKS = {"x", "1", "yes", "y", "true", "✓", "✔"}
_STARTS_AS_NUMBER = re.compile(r"[-+~<>≈$€£(\s.,]*\d")
_FEWEST_NOTES = 8


def fit_trait(table: ClassTable, header: str, seen: Int[np.ndarray, " seen"]) -> dict[str, Any]:
    """How to turn a column into numbers. No value of an unseen class plays a part."""
    numbers = table.numbers(header)
    if not np.isnan(numbers[seen]).any():
        return _fit_number(header, numbers[seen], table.scaled)
    words = _words(table, header)
    given = [place for place in seen if words[place]]
    if not given:
        raise ZslError(
            f"{table.path}, column {header!r}: no seen class has a value, so nothing can be "
            f"learnt from it. Fill it in, or {_leave_out(header)}."
        )
    counts = collections.Counter(words[place] for place in given)
    if _is_yes_no(counts) and not (np.abs(numbers[given] - 0.5) > 0.5).any():
        values = _with_answers(numbers, words)[given]
    elif _is_numeric(counts) and not _is_notes(header, counts):
        values = numbers[given]
    else:
        return _fit_category(table, header, counts)
    # A cell that is neither blank nor a number is refused when the column is encoded.
    return _fit_number(header, values[~np.isnan(values)], table.scaled)


def encode_trait(
    table: ClassTable, trait: Mapping[str, Any]
) -> Float64[np.ndarray, "classes values"]:
    header = table.header(trait["name"])
    if "categories" in trait:
        values = _one_hot(table, header, trait["categories"])
    else:
        values = trait_numbers(table, trait)[:, None]
    blank = np.isnan(values[:, 0])
    if blank.any():
        _check_blanks(table, header, blank)
        values[blank] = trait["fill"]
    return values if trait.get("scale") is None else _scaled(values, trait["scale"])


def trait_numbers(table: ClassTable, trait: Mapping[str, Any]) -> Float64[np.ndarray, " classes"]:
    """A column of numbers or of yes and no, in its own units, with NaN where it is blank."""
    header = table.header(trait["name"])
    values = table.numbers(header)
    if not np.isnan(values).any():
        return values
    words = _words(table, header)
    values = _with_answers(values, words) if trait["yes_no"] else values
    for place in np.flatnonzero(np.isnan(values)).tolist():
        if words[place]:
            kind = "a number, yes or no" if trait["yes_no"] else "a number"
            raise ZslError(
                f"{table.where(place, header)}: {table.columns[header][place]!r} is not {kind}, "
                f"as this column needs. Correct it (units belong in the header), or "
                f"{_leave_out(header)}."
            )
    return values


def _words(table: ClassTable, header: str) -> list[str]:
    words = (name_key(cell).rstrip(".") for cell in table.columns[header])
    return ["" if word in _BLANKS else word for word in words]


def _leave_out(header: str) -> str:
    return f"leave the column out with {argument('--ignore-columns')} {header!r}"


def _with_answers(
    numbers: Float64[np.ndarray, " classes"], words: list[str]
) -> Float64[np.ndarray, " classes"]:
    return np.where(np.isnan(numbers), [_ANSWERS.get(word, np.nan) for word in words], numbers)


def _is_yes_no(counts: collections.Counter[str]) -> bool:
    """A third word that occurs once is a typo; one that recurs, such as 'sometimes', is not."""
    others = [count for word, count in counts.items() if not (word in _ANSWERS or readings(word))]
    spelt_out = sum(counts[word] for word in _ANSWERS if len(word) > 1)
    return not others or (max(others) == 1 and spelt_out > len(others))


def _is_numeric(counts: collections.Counter[str]) -> bool:
    like_numbers = sum(count for word, count in counts.items() if _STARTS_AS_NUMBER.match(word))
    return any(map(readings, counts)) or 2 * like_numbers > counts.total()


def _is_notes(header: str, counts: collections.Counter[str]) -> bool:
    if 2 * sum(count for word, count in counts.items() if readings(word)) >= counts.total():
        return False
    has_sentences = any(word.count(" ") >= 3 for word in counts)
    never_repeats = max(counts.values()) == 1 and (len(counts) >= _FEWEST_NOTES or has_sentences)
    return name_key(header) == "text" or (
        never_repeats and not all(map(_STARTS_AS_NUMBER.match, counts))
    )


def _fit_number(header: str, values: Float64[np.ndarray, " given"], scaled: bool) -> dict[str, Any]:
    return {
        "name": header,
        "scale": float(np.abs(values).max(initial=0)) if scaled else None,
        "fill": float(np.sort(values).sum() / max(len(values), 1)),
        "yes_no": bool(values.size and np.abs(values - 0.5).max() <= 0.5),
    }


def _fit_category(
    table: ClassTable, header: str, counts: collections.Counter[str]
) -> dict[str, Any]:
    if _is_notes(header, counts):
        raise ZslError(
            f"{table.path}, column {header!r} holds notes or names, not categories that classes "
            f"share. Either {_leave_out(header)}, or turn texts into descriptions with "
            "`zsl embed text`."
        )
    categories = sorted(counts)
    shares = [counts[category] / counts.total() for category in categories]
    return {"name": header, "categories": categories, "fill": shares}


def _one_hot(
    table: ClassTable, header: str, categories: list[str]
) -> Float64[np.ndarray, "classes categories"]:
    words = np.array(_words(table, header))
    check_description_size(table.path, len(words), len(categories))
    if new := sorted(set(words.tolist()) - {"", *categories}):
        message = (
            f"{table.where(int((words == new[0]).argmax()), header)}: no seen class has "
            f"{some_of(new)}, so it counts as none of {some_of(categories)}."
        )
        warn(message + did_you_mean(new[0], categories))
    return np.where(words[:, None] == "", np.nan, words[:, None] == np.array(categories))


def _check_blanks(table: ClassTable, header: str, blank: Bool[np.ndarray, " classes"]) -> None:
    place = int(blank.argmax())
    cell = table.columns[header][place]
    fault = f"{table.where(place, header)}: the cell is empty{f' ({cell!r})' if cell else ''}."
    given = set(_words(table, header)) - {""}
    if len(given) == 1 and given <= _TICKS and blank.sum() > 1:
        raise ZslError(f"{fault} In a column of ticks that may mean no: write yes or no in each.")
    if not table.fill_blanks:
        raise ZslError(
            f"{fault} Fill it in, let {argument('--fill-blanks')} take the seen classes' mean, or "
            f"{_leave_out(header)}."
        )
    for place in np.flatnonzero(blank).tolist():
        if len(table.columns) > 1 and not any(cells[place] for cells in table.columns.values()):
            raise ZslError(
                f"{table.where(place, header)}: the whole row is empty, so filling would not "
                "describe this class. Describe it, or remove the row."
            )


def _scaled(
    values: Float64[np.ndarray, "classes 1"], scale: float
) -> Float64[np.ndarray, "classes 1"]:
    """Seen classes lie within ±1. Beyond, a logarithm keeps one trait from drowning the rest."""
    if scale == 0:
        return np.zeros_like(values)  # no seen class has the trait, so its unit is unknown
    size = np.abs(values) / scale
    return np.sign(values) * (np.minimum(size, 1) + np.log(np.maximum(size, 1)))


def unscaled(
    values: Float64[np.ndarray, " classes"], scale: float
) -> Float64[np.ndarray, " classes"]:
    size = np.abs(values)
    return np.sign(values) * scale * np.where(size > 1, np.exp(size - 1), size)
