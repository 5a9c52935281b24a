"""From DATA and the options that go with it to a Dataset."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

from zsl_jax.data.benchmark import SPLITS_FILE, holds_splits, read_benchmark, read_mat_classes
from zsl_jax.data.class_table import ClassTable, read_class_table
from zsl_jax.data.classes import Described
from zsl_jax.data.contents import Contents
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.encoding import Encoding, encode, fit_encoding, unpack_table
from zsl_jax.data.faults import blaming, warn
from zsl_jax.data.folder import find_table, read_folder, read_settings
from zsl_jax.data.glyphs import draw_glyphs
from zsl_jax.data.labels import UNLABELLED, renumber, split_rows
from zsl_jax.data.names import fold, name_finder, only_place, some_of
from zsl_jax.data.npz import read_npz
from zsl_jax.data.sources import GLYPHS, Form, form, locate, not_data
from zsl_jax.errors import ZslError, did_you_mean
from zsl_jax.files import PathLike

Split = tuple[Int[np.ndarray, " train"], Int[np.ndarray, " test"]]


def load(
    source: PathLike | None = None,
    *,
    features: PathLike | None = None,
    classes: PathLike | None = None,
    unseen: str | Iterable[str] | None = None,
    class_column: str | None = None,
    ignore_columns: str | Iterable[str] | None = None,
    fill_blanks: bool = False,
    encoding: Encoding | None = None,
    known_classes: Described | None = None,
) -> Dataset:
    """Read a benchmark folder, an `.npz` file, a table folder, or the built-in `glyphs`.

    Args:
        source: A path, `"glyphs"` (the default), or the name of a downloaded benchmark.
        features: Another `.mat` for a benchmark folder, or another `.npy` for a table folder.
        classes: Other descriptions, as a table or a `.mat`. Classes are matched by name.
        unseen: Classes to hold out of training, as a list or as `"A,B"`.
        class_column: The header of the class names in tables, where that isn't `class`.
        ignore_columns: Columns of the class table to leave out.
        fill_blanks: Fill empty cells of the class table with the seen classes' mean.
        encoding: A trained model's encoding, to use on the class table in place of a new one.
        known_classes: A trained model's names and descriptions, for data that brings none.
    """
    path, classes = locate(source), Path(classes) if classes else None
    class_column = class_column or (encoding["class_column"] if encoding else None)
    contents, classes = _read(path, Path(features) if features else None, classes, class_column)
    table = _class_table(path, contents, classes, class_column, ignore_columns)
    if table:
        table = dataclasses.replace(table, fill_blanks=fill_blanks or table.fill_blanks)
        return _from_table(path, contents, table, unseen, encoding)
    if ignore_columns or fill_blanks:
        warn("--ignore-columns and --fill-blanks do nothing here: the descriptions are no table.")
    described = read_mat_classes(classes) if classes else None
    if described := described or (known_classes if contents.descriptions is None else None):
        contents, rows = _matched(path, contents, described[0], str(classes or "the model"))
        contents = dataclasses.replace(contents, descriptions=described[1][rows])
    return _dataset(path, contents, _split(path, contents, unseen))


def _read(
    path: Path | None, features: Path | None, classes: Path | None, class_column: str | None
) -> tuple[Contents, Path | None]:
    """The contents, and `classes` unless the reader has used it."""
    kind = form(path) if path else None
    if features and (path is None or kind is Form.NPZ):
        raise ZslError(f"--features is for folders: {path or GLYPHS} holds its own. Leave it out.")
    if path is None:
        return draw_glyphs(), classes
    if kind is None:
        raise not_data(path)
    if kind is Form.NPZ:
        return read_npz(path), classes
    features, classes = _inside(path, features), _inside(path, classes)
    if samples := find_table(path, "samples"):
        return read_folder(samples, features, class_column), classes
    if classes and holds_splits(classes):
        return read_benchmark(path, features, classes), None
    return read_benchmark(path, features, path / SPLITS_FILE), classes


def _inside(folder: Path, file: Path | None) -> Path | None:
    """A file that isn't in the working directory may be meant as one of the folder's."""
    return folder / file if file and not file.exists() and (folder / file).exists() else file


def _class_table(
    path: Path | None,
    contents: Contents,
    classes: Path | None,
    class_column: str | None,
    ignore_columns: str | Iterable[str] | None,
) -> ClassTable | None:
    known = (*contents.class_names, *(contents.class_order or ()))
    if classes:
        is_table = classes.suffix.lower() != ".mat"
        return read_class_table(classes, class_column, ignore_columns, known) if is_table else None
    if path and contents.packed_table and contents.descriptions is not None:
        if ignore_columns:
            raise ZslError(f"--ignore-columns needs a table: convert {path} to a table folder.")
        packed = contents.packed_table
        return unpack_table(path, packed, contents.class_names, contents.descriptions)
    if path and form(path) is Form.TABLES and (own := find_table(path, "classes")):
        settings = read_settings(path)
        table = read_class_table(own, class_column or settings.class_column, ignore_columns, known)
        return dataclasses.replace(table, scaled=settings.scaled, fill_blanks=settings.fill_blanks)
    return None


def _from_table(
    path: Path | None,
    contents: Contents,
    table: ClassTable,
    unseen: str | Iterable[str] | None,
    encoding: Encoding | None,
) -> Dataset:
    contents, rows = _matched(path, contents, table.names, str(table.path))
    split = _split(path, contents, unseen)
    seen = rows[np.unique(contents.labels[split[0]])]
    encoding = encoding or fit_encoding(table, seen if seen.size else rows)
    contents = dataclasses.replace(contents, descriptions=encode(table, encoding)[rows])
    return _dataset(path, contents, split, encoding, table)


def _matched(
    path: Path | None, contents: Contents, names: Sequence[str], describer: str
) -> tuple[Contents, Int[np.ndarray, " classes"]]:
    """The contents with the described classes as their own, and each one's place in `names`.

    Classes keep the order that the data gives them, and others follow by name, so the order of
    the describing file's rows changes nothing.
    """
    find = name_finder(names)
    row_of_class = np.zeros(len(contents.class_names), dtype=np.int64)
    for label in np.setdiff1d(contents.labels, [UNLABELLED]):
        name = contents.class_names[label]
        where = contents.places.get(name, str(path or GLYPHS))
        places = find(name)
        if not places:
            raise ZslError(
                f"{where}: the class {name!r} has no description in {describer}."
                f"{did_you_mean(name, names)} Correct the name, or add a row for the class."
            )
        row_of_class[label] = only_place(name, places, names, where)
    order = contents.class_names if contents.class_order is None else contents.class_order
    fixed = [places[0] for places in map(find, order) if places]
    if len(set(fixed)) < len(fixed):
        shared = names[next(row for row in fixed if fixed.count(row) > 1)]
        raise ZslError(f"{describer}: {shared!r} fits two classes of the data. Give each a row.")
    rest = sorted(set(range(len(names))) - set(fixed), key=lambda i: (fold(names[i]), names[i]))
    rows = np.array(fixed + rest, dtype=np.int64)
    labels = renumber(contents.labels, np.argsort(rows)[row_of_class])
    class_names = tuple(names[row] for row in rows)
    return dataclasses.replace(contents, labels=labels, class_names=class_names), rows


def _split(path: Path | None, contents: Contents, unseen: str | Iterable[str] | None) -> Split:
    with blaming(path or GLYPHS):
        return split_rows(contents.labels, contents.split, unseen, contents.class_names)


def _dataset(
    path: Path | None,
    contents: Contents,
    split: Split,
    encoding: Encoding | None = None,
    table: ClassTable | None = None,
) -> Dataset:
    if contents.descriptions is None:
        lacks = "classes.csv" if path and path.is_dir() else "'descriptions'"
        raise ZslError(f"{path} has no {lacks}. Add that, or give a table with --classes FILE.")
    find = name_finder(contents.class_names)
    validation = [place for name in contents.validation_classes for place in find(name)]
    with blaming(path or GLYPHS):
        dataset = Dataset(
            GLYPHS if path is None else path.resolve().name.removesuffix(".npz"),
            contents.features,
            contents.labels,
            contents.descriptions,
            contents.class_names,
            *split,
            validation_classes=np.array(validation, dtype=np.int64),
            encoder=contents.encoder,
            encoding=encoding,
            ids=contents.ids,
            table=table,
            feature_names=contents.feature_names,
        )
    _warn_of_shared_ids(path, dataset)
    return dataset


def _warn_of_shared_ids(path: Path | None, dataset: Dataset) -> None:
    if dataset.ids and dataset.test_rows.size:
        tested = {dataset.ids[row] for row in dataset.test_rows.tolist()} - {""}
        shared = [dataset.ids[r] for r in dataset.train_rows.tolist() if dataset.ids[r] in tested]
        if shared:
            warn(
                f"{path}: the training and test samples overlap in the ids {some_of(shared)}. "
                "If those are the same samples, the test figures are too high: remove one of each."
            )
