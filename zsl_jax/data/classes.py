"""Files about classes alone: descriptions for a trained model, and lists of names."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Int

from zsl_jax.data.formats.benchmark import read_mat_classes
from zsl_jax.data.names import (
    name_finder,
    only_place,
    read_list,
    some_of,
)
from zsl_jax.data.tables.class_table import read_class_table
from zsl_jax.data.tables.trait_coding import TraitCoding, encode, plain_coding
from zsl_jax.errors import ZslError, warn

Described = tuple[tuple[str, ...], Float32[np.ndarray, "classes attributes"]]


def read_classes(
    path: str | Path,
    encoding: TraitCoding | None,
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
    return table.names, encode(table, encoding or plain_coding(table))


def new_classes(path: Path, given: Described, known: Described) -> Described:
    """Those of a file's classes that a model doesn't know. The others keep their descriptions."""
    (names, descriptions), (known_names, known_descriptions) = given, known
    if descriptions.shape[1] != known_descriptions.shape[1]:
        raise ZslError(
            f"{path} describes a class by {descriptions.shape[1]:,} numbers, but the model by "
            f"{known_descriptions.shape[1]:,}. Give the columns that it was trained on."
        )
    find, new, changed = name_finder(known_names), [], []
    for row, name in enumerate(names):
        if not (places := find(name)):
            new.append(row)
            continue
        kept = known_descriptions[only_place(name, places, known_names, str(path))]
        if not np.allclose(descriptions[row], kept, rtol=1e-4, atol=1e-6):
            changed.append(name)
    if changed:
        warn(
            f"{path} describes {some_of(changed)} otherwise than the model does, and the model's "
            "description is kept. To change one, train again."
        )
    added = tuple(names[row] for row in new), descriptions[new]
    _warn_of_twins(path, added, known)
    return added


def _warn_of_twins(path: Path, added: Described, known: Described) -> None:
    """A known class that is misspelt would otherwise become its own rival."""
    owners = {row.tobytes(): name for name, row in zip(*known, strict=True)}
    twins = {}
    for name, row in zip(*added, strict=True):
        if (owner := owners.setdefault(row.tobytes(), name)) != name:
            twins[name] = owner
    if twins:
        warn(
            f"{path}: the new {some_of(list(twins))} can't be told from "
            f"{some_of(list(twins.values()))}, since the descriptions are the same."
        )


def read_class_list(path: str | Path, class_names: Sequence[str]) -> Int[np.ndarray, " listed"]:
    """The sorted ids of the classes that a text file names, one on each line."""
    path = Path(path if Path(path).exists() else str(path).removeprefix("@")).expanduser()
    find = name_finder(class_names)
    return np.unique(
        [
            only_place(name, find(name), class_names, f"{path}, line {number}")
            for number, name in read_list(path, class_names)
        ]
    )
