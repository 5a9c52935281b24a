"""Features to predict on, as a stream of batches, so that memory doesn't grow with the input."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from zsl_jax.data import arrays
from zsl_jax.data.benchmark import find_features, one_row_each, read_samples
from zsl_jax.data.cells import TABLE_SUFFIXES, cell_text
from zsl_jax.data.columns import Names, check_feature_names, match_columns
from zsl_jax.data.folder import find_array, find_table, read_settings, require_features, rows_beside
from zsl_jax.data.glyphs import draw_glyphs
from zsl_jax.data.npy import Archive, map_npy
from zsl_jax.data.npz import feature_names, id_texts
from zsl_jax.data.samples import SampleTable, open_samples
from zsl_jax.data.sources import GLYPHS, form, locate
from zsl_jax.errors import ZslError
from zsl_jax.files import PathLike

Batch = tuple[list[str], Float32[np.ndarray, "batch features"]]
_Parts = Iterable[tuple[Iterable[str] | None, np.ndarray]]
_SUFFIXES = (".npy", ".npz", ".mat", *TABLE_SUFFIXES)
_MOST_ROWS = 4096


@dataclasses.dataclass(frozen=True)
class FeatureStream:
    """Yields `(ids, features)`. Where the file has no ids, a sample's is its row, from 0."""

    name: str
    width: int
    rows: int | None
    encoder: str | None
    read: Callable[[int], _Parts]
    feature_names: Names = None

    def with_features(self, wanted: Names) -> "FeatureStream":
        """With the wanted columns, in that order, where both sides have names."""
        check_feature_names(self.feature_names, self.width, f"{self.name}: feature_names")
        order = match_columns(self.feature_names, wanted, self.name)
        if order is None:
            return self

        def read(size: int) -> _Parts:
            return ((ids, values[:, order]) for ids, values in self.read(size))

        return dataclasses.replace(self, width=len(order), read=read, feature_names=wanted)

    def __iter__(self) -> Iterator[Batch]:
        return self.batches(min(_MOST_ROWS, arrays.rows_per_batch(self.width)))

    def batches(self, size: int) -> Iterator[Batch]:
        """All batches but the last have `size` rows."""
        start = 0
        for ids, values in self.read(size):
            batch = arrays.as_float32(values)
            arrays.check_finite(batch, f"{self.name}: features", start)
            yield list(ids or map(str, range(start, start + len(batch)))), batch
            start += len(batch)
        if not start:
            raise ZslError(f"{self.name} has a header but no samples. Add a row for each.")


def holds_features(source: PathLike) -> bool:
    """Whether `open_features` is the reader for it, as it isn't for images."""
    path = locate(source)
    return path is None or bool(form(path) if path.is_dir() else path.suffix.lower() in _SUFFIXES)


def open_features(
    source: PathLike,
    *,
    width: int | None = None,
    names: Names = None,
    class_column: str | None = None,
) -> FeatureStream:
    """A `.npy`, `.npz`, `.mat`, `.csv` or `.xlsx` file of features, or any DATA.

    `width` is the number of features expected, which tells which way round a `.mat` is.
    `names` are the columns to give, in order, from a file that names its own.
    """
    path = locate(source)
    if path is None:
        return _of_matrix(GLYPHS, draw_glyphs().features)
    if not holds_features(path):
        raise ZslError(f"{path} holds no features. Give DATA, or one of {', '.join(_SUFFIXES)}.")
    return _open(path, width, names, class_column).with_features(names)


def _open(path: Path, width: int | None, names: Names, class_column: str | None) -> FeatureStream:
    if path.is_dir():
        return _of_folder(path, width, names, class_column)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = map_npy(path)
        return _of_matrix(str(path), array[None] if array.ndim == 1 else array)
    if suffix == ".npz":
        return _of_archive(Archive(path))
    if suffix == ".mat":
        return _of_mat(path, width)
    return _of_table(open_samples(path, class_column, labelled=False, expected=names), names)


def _of_matrix(
    name: str,
    matrix: np.ndarray,
    ids: Callable[[], Iterable[str]] | None = None,
    encoder: str | None = None,
    names: Names = None,
) -> FeatureStream:
    def read(size: int) -> _Parts:
        remaining = iter(ids() if ids else ())
        for _, batch in arrays.batches(matrix, size):
            yield list(itertools.islice(remaining, len(batch))), batch
        next(remaining, None)  # a table of ids checks its length at its end

    arrays.check_matrix(matrix.shape, matrix.dtype, f"{name}: features")
    return FeatureStream(name, matrix.shape[1], len(matrix), encoder, read, names)


def _of_archive(archive: Archive) -> FeatureStream:
    def read(size: int) -> _Parts:
        ids = map(id_texts, archive.batches("ids", size)) if has_ids else itertools.repeat(None)
        return zip(ids, archive.batches(key, size), strict=False)

    key = "arr_0" if archive.keys == ["arr_0"] else "features"
    shape, _, dtype = archive.header(key)
    arrays.check_matrix(shape, dtype, f"{archive.path}: features")
    if has_ids := "ids" in archive.keys:
        ids = range((*archive.header("ids").shape, 0)[0])
        arrays.check_length(ids, f"{archive.path}: ids", shape[0], "features")
    encoder, names = archive.text("encoder"), feature_names(archive)
    return FeatureStream(str(archive.path), shape[1], shape[0], encoder, read, names)


def _of_mat(path: Path, width: int | None) -> FeatureStream:
    matrix, labels, ids, encoder, names = read_samples(path, labelled=False)
    if labels is not None:
        matrix = one_row_each(matrix, labels.size, f"{path}: features")
    elif matrix.shape[0] == width or matrix.shape[-1] != width:
        matrix = matrix.T
    ids = ids if len(ids) == len(matrix) else ()
    return _of_matrix(str(path), matrix, lambda: ids, encoder, names)


def _of_table(samples: SampleTable, names: Names, encoder: str | None = None) -> FeatureStream:
    def read(size: int) -> _Parts:
        for rows, batch in samples.batches(size):
            yield None if place is None else [cell_text(row.cells[place]) for row in rows], batch

    require_features(samples)
    samples = samples.with_features(names)
    place, name = samples.id, str(samples.table.path)
    return FeatureStream(name, len(samples.features), None, encoder, read)


def _of_folder(
    folder: Path, width: int | None, names: Names, class_column: str | None
) -> FeatureStream:
    table = find_table(folder, "samples")
    if table is None:
        return _of_mat(find_features(folder), width)
    samples = open_samples(table, class_column, labelled=False)
    settings, array, place = read_settings(folder), find_array(folder), samples.id
    if array is None:
        return _of_table(samples, names, settings.encoder)
    matrix = map_npy(array)

    def ids() -> Iterator[str]:
        for number, row in enumerate(rows_beside(samples, array, len(matrix))):
            yield str(number) if place is None else cell_text(row.cells[place])

    return _of_matrix(str(array), matrix, ids, settings.encoder, settings.feature_names or None)
