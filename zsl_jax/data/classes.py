"""Files about classes alone: descriptions for a trained model, and lists of names."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Int

from zsl_jax.data.benchmark import read_mat_classes
from zsl_jax.data.cells import cell_text, open_text
from zsl_jax.data.class_table import read_class_table
from zsl_jax.data.encoding import Encoding, encode, plain_encoding
from zsl_jax.data.faults import reading
from zsl_jax.data.names import fold, match_classes, name_finder, split_list, tidy
from zsl_jax.errors import ZslError

Described = tuple[tuple[str, ...], Float32[np.ndarray, "classes attributes"]]

_NUMBERING = re.compile(r"^\d+ ")


def read_classes(
    path: str | Path,
    encoding: Encoding | None,
    *,
    class_column: str | None = None,
    ignore_columns: str | Iterable[str] | None = None,
    fill_blanks: bool = False,
    known_names: Iterable[str] = (),
) -> Described:
    """Names and descriptions, in the file's order, for a model that has this encoding.

    A model that was trained on arrays has none: the columns are then taken in order, unscaled.
    """
    if Path(path).suffix.lower() == ".mat":
        if encoding and encoding["scaled"]:
            raise ZslError(f"{path}: the model was trained on a table. Give a .csv or .xlsx file.")
        return read_mat_classes(Path(path))
    class_column = class_column or (encoding["class_column"] if encoding else None)
    table = read_class_table(path, class_column, ignore_columns, known_names)
    table = dataclasses.replace(table, fill_blanks=fill_blanks)
    return table.names, encode(table, encoding or plain_encoding(table))


def read_class_list(path: str | Path, class_names: Sequence[str]) -> Int[np.ndarray, " listed"]:
    """The sorted ids of the classes that a text file names, one on each line."""
    with reading(Path(path), "a list of class names"), open_text(Path(path)) as file:
        lines = [(number, tidy(line)) for number, line in enumerate(file, 1)]
    find = name_finder(class_names)
    ids: list[int] = []
    for number, line in lines:
        spellings = (line, cell_text(line.rstrip(",;").strip('"')), _NUMBERING.sub("", line))
        name = next(filter(find, spellings), None)
        if name is None and (line.startswith("#") or (not ids and fold(line) == "class")):
            continue
        names = [name] if name else split_list(line, class_names)
        ids += match_classes(names, class_names, f"{path}, line {number}").tolist()
    if not ids:
        raise ZslError(f"{path} names no class. Write one name on each line.")
    return np.unique(ids)
