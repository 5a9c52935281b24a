"""Labelled samples in any form that a model is taught by, the review page's corrections too."""

import collections
import dataclasses
from pathlib import Path

import numpy as np

from zsl_jax.data.io.cells import TABLE_SUFFIXES
from zsl_jax.data.io.contents import Contents, Request
from zsl_jax.data.io.dispatch import open_features, read_contents
from zsl_jax.data.io.folder import read_table
from zsl_jax.data.io.sheet import Sheet
from zsl_jax.data.io.texts import (
    open_texts,
    open_with_column,
    read_sources,
    require_feature_columns,
)
from zsl_jax.data.names import some_of
from zsl_jax.errors import ZslError


def read_labelled(path: Path | None, request: Request, takes_raw: bool) -> Contents:
    """Any DATA; or one table of features, of texts, of images' paths or of a file's ids.

    `takes_raw` says that the model has an encoder, so that a table is likelier not of features.
    """
    if path is None or path.is_dir() or path.suffix.lower() not in TABLE_SUFFIXES:
        return read_contents(path, request)
    if request.names is None and open_texts(path, request):
        return read_contents(path, request)
    if request.names is None and (table := open_with_column(path, "image", request)):
        contents = read_sources(table, "image", request)
        paths = tuple(str(_found(cell, path).absolute()) for cell in contents.sources or ())
        return dataclasses.replace(contents, sources=paths, modality="image")
    table = open_with_column(path, "source", request)
    if table and table.find("id") is not None and not set(request.names or ()) & {*table.header}:
        return _by_ids(table, request)
    if takes_raw:
        require_feature_columns(path, request)
    return read_table(path, request)


def _found(cell: str, table: Path) -> Path:
    """The page writes whole paths. One that was typed starts at the table, or else from here."""
    path = Path(cell).expanduser()
    return table.parent / path if (table.parent / path).exists() else path


def _by_ids(table: Sheet, request: Request) -> Contents:
    """The features of each row are those with its id, in the file that it names."""
    contents = read_sources(table, "source", request)
    wanted = list(zip(contents.sources or (), contents.ids or (), strict=True))
    found, keys, encoders = collections.defaultdict(list), set(wanted), set()
    for source in dict.fromkeys(contents.sources or ()):
        stream = open_features(str(_found(source, table.path)), request)
        encoders.add(stream.encoder)
        for ids, batch in stream:
            for name, row in zip(ids, batch, strict=True):
                if (source, name.strip()) in keys:
                    found[source, name.strip()].append(row.copy())
    for source, name in wanted:
        if len(found[source, name]) != 1:
            raise ZslError(
                f"{table.path}: {source} has {len(found[source, name])} samples with the id "
                f"{name!r}, and must have one. Give each sample its own id, and predict again."
            )
    rows = [found[key][0] for key in wanted]
    if len(encoders - {None}) > 1 or len(set(map(len, rows))) > 1:
        sources = some_of(sorted(set(contents.sources or ())))
        raise ZslError(f"{table.path}: the features of {sources} are not of one kind.")
    encoder = next(filter(None, encoders), None)
    return dataclasses.replace(contents, features=np.stack(rows), sources=None, encoder=encoder)
