"""Numbers as people write them: decimal commas, thousands in groups, percentages."""

import contextlib
import re
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float64

from zsl_jax.errors import ZslError

_PLAIN_SIGNS = str.maketrans("−－．", "--.")
_GROUP_MARKS = {".": ",", ",": "."}
_NUMERALS = {
    mark: re.compile(
        rf"(?P<sign>[+-]?)(?P<whole>[1-9]\d{{0,2}}(?:[{group}\s'’]\d{{3}})+|\d*)"
        rf"(?:[{mark}](?P<part>\d*))?(?:[eE](?P<power>[+-]?\d{{1,4}}))?\s?(?P<percent>%?)"
    )
    for mark, group in _GROUP_MARKS.items()
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it can be read with."""
    text = cell.strip().lstrip("'").translate(_PLAIN_SIGNS)
    values = {}
    for mark, numeral in _NUMERALS.items():
        if (match := numeral.fullmatch(text)) and (match["whole"] or match["part"]):
            whole = re.sub(r"\D", "", match["whole"])
            power = int(match["power"] or 0) - 2 * bool(match["percent"])
            values[mark] = float(f"{match['sign']}0{whole}.{match['part'] or 0}e{power}")
    return values


def decimal_marks(cells: Sequence[str]) -> frozenset[str]:
    """The marks that some cell proves: 0,5 proves a comma, and 1,500 proves nothing."""
    return frozenset(
        mark
        for mark in _NUMERALS
        if any(list(readings(cell)) == [mark] for cell in cells if mark in cell)
    )


def read_numbers(
    cells: Sequence[str],
    delimiter: str | None,
    marks_nearby: frozenset[str],
    where: Callable[[int], str],
) -> Float64[np.ndarray, " cells"]:
    """The cells' values, with NaN where there is no number. A workbook has no delimiter."""
    text = "".join(cells)
    marks = decimal_marks(cells) or marks_nearby
    if "," not in text and (delimiter is None or (not marks and delimiter != ";")):
        marks = frozenset(".")
    elif delimiter is None and "." in text:
        marks |= {"."}  # a workbook's own numbers always come with a point
    mark = next(iter(marks)) if len(marks) == 1 else None
    values = None
    if mark and _GROUP_MARKS[mark] not in text and "_" not in text:
        with contextlib.suppress(ValueError):
            values = np.array(cells if mark == "." else [c.replace(",", ".") for c in cells], float)
    if values is None:
        values = np.array([_value(cell, mark, where, place) for place, cell in enumerate(cells)])
    return np.where(np.isfinite(values), values, np.nan)


def _value(cell: str, mark: str | None, where: Callable[[int], str], place: int) -> float:
    values = readings(cell)
    if mark in values:
        return values[mark]
    if len(set(values.values())) > 1:
        low, high = sorted(values.values(), key=abs)
        raise ZslError(
            f"{where(place)}: {cell.strip()!r} could be {low:g} or {high:g}. Write thousands "
            "without a separator, or give this number one more decimal."
        )
    return next(iter(values.values()), np.nan)
