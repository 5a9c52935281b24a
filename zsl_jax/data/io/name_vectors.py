"""The classes' names as vectors in the features' own space, from a table or the data's file."""

import dataclasses
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.dataset import check_name_width
from zsl_jax.data.io.class_table import read_class_table
from zsl_jax.data.io.contents import Contents
from zsl_jax.data.names import match_classes, some_of
from zsl_jax.data.trait_coding import encode, plain_coding
from zsl_jax.errors import warn


def with_name_vectors(contents: Contents, file: Path | None, class_column: str | None) -> Contents:
    """With those of this table, or else of the folder's own."""
    if not (file := file or contents.name_vector_table):
        return contents
    known = (*contents.class_names, *(contents.class_order or ()))
    table = read_class_table(file, class_column, known_names=known)
    vectors = (table.names, encode(table, plain_coding(table)))
    return dataclasses.replace(contents, name_vectors=vectors, name_vector_table=file)


def name_vector_source(contents: Contents) -> str:
    return str(contents.name_vector_table or "'name_vectors'")


def matched_name_vectors(contents: Contents) -> Float32[np.ndarray, "classes width"] | None:
    """In the classes' order. Every class needs one."""
    if contents.name_vectors is None:
        return None
    (names, vectors), source = contents.name_vectors, name_vector_source(contents)
    check_name_width(vectors, contents.features.shape[1], source)
    rows = match_classes(contents.class_names, names, f"{source} needs a row for each class")
    if extra := [names[row] for row in np.setdiff1d(np.arange(len(names)), rows)]:
        warn(f"{source}: {some_of(extra)} lacks the description that other classes have: left out.")
    return vectors[rows]
