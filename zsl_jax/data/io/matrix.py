"""Descriptions as a bare matrix, with a list of its rows' names, as AwA and CUB ship theirs."""

import functools
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Float64

from zsl_jax.data.arrays import as_float32, as_matrix
from zsl_jax.data.cells import cell_text
from zsl_jax.data.io.name_lists import entries
from zsl_jax.data.io.npy import map_npy
from zsl_jax.data.limits import check_description_size
from zsl_jax.data.names import read_lines, tidy
from zsl_jax.data.settings import DataSettings
from zsl_jax.data.tables.class_table import names_column
from zsl_jax.data.tables.numerals import decimal_marks, read_numbers
from zsl_jax.data.tables.sheet import open_table
from zsl_jax.errors import ZslError, argument


def read_names(path: Path, settings: DataSettings) -> tuple[str, ...]:
    """A list with a name on each line, in the order of any numbers; or a table's class column."""
    column = settings.class_column
    table = open_table(path, (column, "class"), settings.charset)
    has_key = table.first_of(column, "class") is not None
    if table.delimiter is None or has_key or table.row_labels() is not None:
        key = names_column(table, column, ())
        listed = [(row.number, tidy(cell_text(row.cells[key]))) for row in table.rows()]
    else:
        lines = read_lines(path, "a list of class names", settings.charset)
        lines = [(number, line) for number, line in lines if not line.startswith("#")]
        found = list(zip(lines, entries([line for _, line in lines]), strict=True))
        found.sort(key=lambda item: int(code) if (code := item[1].code or "").isdecimal() else 0)
        listed = [(line[0], entry.name) for line, entry in found]
    first_lines: dict[str, int] = {}
    for number, name in listed:
        if name and (first := first_lines.setdefault(name, number)) != number:
            raise ZslError(
                f"{path}, line {number}: the class {name!r} is given twice, here and in line "
                f"{first}. Give each class its own name."
            )
    if not first_lines:
        raise ZslError(f"{path} names no class. Write one name on each line.")
    return tuple(first_lines)


def read_matrix(path: Path, list_path: Path, count: int) -> Float32[np.ndarray, "classes values"]:
    """A `.npy` file, or lines of numbers, with a row for each of the list's `count` names."""
    values = map_npy(path) if path.suffix.lower() == ".npy" else _read_text(path)
    matrix = as_matrix(values, f"{path}: the descriptions")
    check_description_size(path, *matrix.shape)
    if len(matrix) != count:
        remedy = "transpose the matrix" if matrix.shape[1] == count else "give each row one name"
        raise ZslError(
            f"{path} has {len(matrix):,} rows of {matrix.shape[1]:,} numbers, but {list_path} has "
            f"{count:,} names. Check that it lists the classes; if so, {remedy}."
        )
    return as_float32(np.array(matrix))


def _read_text(path: Path) -> Float64[np.ndarray, "classes values"]:
    lines = [(n, line) for n, line in read_lines(path, "a matrix") if not line.startswith("# ")]
    if not lines:
        raise ZslError(f"{path} is empty. It needs a row of numbers for each class.")
    delimiter = _delimiter(lines[0][1])
    rows = {
        number: [cell.strip(' "') for cell in line.rstrip(delimiter).split(delimiter)]
        for number, line in lines
        if line.strip(delimiter)
    }
    marks = decimal_marks([cell for cells in rows.values() for cell in cells])
    matrix: list[np.ndarray] = []
    for number, cells in rows.items():
        where = functools.partial(_where, path, number)
        values = read_numbers(cells, delimiter or " ", marks, where)
        if np.isnan(values).any():
            place = int(np.isnan(values).argmax())
            raise ZslError(
                f"{where(place)}: {cells[place]!r} is not a number. A matrix that goes with "
                f"{argument('--class-names')} has numbers alone, with no header and no names."
            )
        if matrix and len(values) != len(matrix[0]):
            raise ZslError(
                f"{path}, line {number} has {len(values):,} numbers, but the first row has "
                f"{len(matrix[0]):,}. Give every class as many."
            )
        matrix.append(values)
    return np.array(matrix)


def _delimiter(line: str) -> str | None:
    """None stands for spaces and tabs. Between those, a comma is a decimal mark."""
    for mark in ";|":
        if mark in line:
            return mark
    words = line.split()
    return "," if len(words) == 1 or words[0].endswith(",") or "," in words else None


def _where(path: Path, line: int, place: int) -> str:
    return f"{path}, line {line}, column {place + 1}"
