"""DATA as a table whose column `text` stands in place of features."""

import dataclasses
from pathlib import Path

import numpy as np

from zsl_jax.data.io.cells import TABLE_SUFFIXES, cell_text
from zsl_jax.data.io.contents import Contents, Request
from zsl_jax.data.io.folder import SampleColumns, find_array, find_table, own_class_file
from zsl_jax.data.io.sample_table import SampleTable
from zsl_jax.data.io.sheet import Sheet, open_table
from zsl_jax.data.names import some_of
from zsl_jax.errors import ZslError, argument, warn


def open_texts(path: Path, request: Request) -> Sheet | None:
    """The table of texts that this file is, or that this folder has as its samples."""
    if path.is_dir():
        file = None if find_array(path) else find_table(path, "samples")
    else:
        file = path if path.suffix.lower() in TABLE_SUFFIXES else None
    return open_with_column(file, "text", request) if file else None


def open_with_column(path: Path, header: str, request: Request) -> Sheet | None:
    """The table, if it has this column, and words in it."""
    table = open_table(path, (request.class_column, "class", "id", header))
    place = table.find(header)
    return table if place is not None and table.holds_words(place) else None


def require_feature_columns(path: Path, request: Request) -> None:
    """For a model with an encoder, a narrow table is one of samples under another header."""
    table = open_table(path, (request.class_column, "class", "id"))
    if len(table.header) < (request.width or 0):
        raise ZslError(
            f"{path} has the columns {some_of(table.header)}, and not the model's "
            f"{request.width:,} features. Texts go in a column 'text' and, for teaching, the paths "
            "of photographs in a column 'image'."
        )


def read_texts(path: Path, table: Sheet, request: Request) -> Contents:
    """The texts, their classes and their split. Their features are still to be made."""
    own = own_class_file(path) if path.is_dir() and not request.classes else None
    contents = read_sources(table, "text", request)
    return dataclasses.replace(contents, class_order=(), class_table=own, modality="text")


def read_sources(table: Sheet, header: str, request: Request) -> Contents:
    """Samples that are each one cell, in the column `header`."""
    named = (table.find(name) for name in (request.class_column, "class") if name)
    label = next((place for place in named if place is not None), None)
    source, split, named_id = table.find(header) or 0, table.find("split"), table.find("id")
    id_place = table.row_labels() if named_id is None else named_id
    others = set(range(len(table.header))) - {source, label, split, id_place, table.row_labels()}
    extra = [table.header[place] for place in sorted(others) if table.header[place]]
    if extra and label is None and request.wants_labels:
        warn(
            f"{table.path} has no column 'class', so no sample is labelled. If one of "
            f"{some_of(extra)} holds the classes, name it with {argument('--class-column')}."
        )
    elif extra and request.wants_labels:
        warn(
            f"{table.path}: the samples are the column {header!r}, so {some_of(extra)} is left out."
        )
    if not request.wants_labels:
        label = split = None
    columns, sources = SampleColumns(SampleTable(table, label, id_place, split, [])), []
    for row in table.rows(unread=others):
        columns.add(row)
        sources.append(cell_text(row.cells[source]))
    if not sources:
        raise ZslError(f"{table.path} has a header but no samples. Add a row for each.")
    contents = columns.contents(np.empty((len(sources), 0), np.float32))
    return dataclasses.replace(contents, sources=tuple(sources))
