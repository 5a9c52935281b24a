"""Writing a Dataset in each form, so that reading it back gives the same data."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zsl_jax.data import benchmark, folder
from zsl_jax.data.cells import write_csv
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.encoding import pack_table, plain_cells
from zsl_jax.data.labels import SPLIT_WORDS, TEST, TRAIN, UNUSED
from zsl_jax.data.names import fold
from zsl_jax.errors import ZslError
from zsl_jax.files import PathLike, replacing

_MAX_MAT_BYTES = 2**31


def save(dataset: Dataset, out: PathLike, *, as_benchmark: bool = False) -> None:
    """Write an `.npz` file where `out` ends so, and otherwise a table or benchmark folder."""
    path = Path(out)
    is_npz = path.suffix.lower() == ".npz"
    if path.suffix.lower() in (".csv", ".xlsx", ".mat", ".npy") or (is_npz and as_benchmark):
        wanted = "a folder" if as_benchmark else "a folder or an .npz file"
        raise ZslError(f"{path}: the data can't be written as one {path.suffix}. Name {wanted}.")
    write = _write_npz if is_npz else _write_benchmark if as_benchmark else _write_tables
    with replacing(path) as scratch:
        if path.exists() and (is_npz or not path.is_dir() or any(path.iterdir())):
            raise ZslError(f"{path} exists already. Remove it, or choose another name.")
        write(dataset, scratch)


def _write_npz(dataset: Dataset, path: Path) -> None:
    arrays = {
        "features": dataset.features,
        "labels": dataset.labels,
        "descriptions": dataset.descriptions,
        "class_names": dataset.class_names,
        "split": _split_words(dataset),
        "validation_classes": _validation_names(dataset) or None,
        "ids": dataset.ids,
        "feature_names": dataset.feature_names,
        "encoder": dataset.encoder,
        "traits": _packed_table(dataset),
    }
    with path.open("wb") as file:
        np.savez(file, **_given(arrays))


def _write_tables(dataset: Dataset, path: Path) -> None:
    path.mkdir()
    np.save(path / folder.FEATURES_FILE, dataset.features)
    names = [*dataset.class_names, ""]
    labels = [names[label] for label in dataset.labels.tolist()]
    samples = {"id": dataset.ids, "class": labels, "split": _split_words(dataset)}
    _write_columns(path / "samples.csv", _given(samples))
    table, encoding = dataset.table, dataset.encoding
    if table and encoding:
        columns = plain_cells(table, encoding, dataset.class_names)
    else:
        columns = {f"a{n}": list(column) for n, column in enumerate(dataset.descriptions.T, 1)}
    # A trait may be headed 'class' too, as the taxonomic rank is.
    key = table.class_column if table and "class" in map(fold, columns) else None
    _write_columns(path / "classes.csv", {key or "class": dataset.class_names, **columns})
    settings = folder.Settings(
        class_order=dataset.class_names,
        validation_classes=_validation_names(dataset),
        encoder=dataset.encoder,
        feature_names=dataset.feature_names or (),
        class_column=key,
        scaled=bool(table and table.scaled),
        fill_blanks=bool(table and table.fill_blanks),
    )
    text = json.dumps(dataclasses.asdict(settings), indent=1, ensure_ascii=False)
    (path / folder.SETTINGS_FILE).write_text(text + "\n", encoding="utf-8")


def _write_benchmark(dataset: Dataset, path: Path) -> None:
    import scipy.io  # slow to import, and needed here alone

    if dataset.unlabelled_rows.size or dataset.features.nbytes >= _MAX_MAT_BYTES:
        raise ZslError(
            "A benchmark folder can hold neither unlabelled samples nor 2 GiB of features. "
            "Convert to a table folder or an .npz file."
        )
    train, test = dataset.train_rows, dataset.test_rows
    is_seen = np.isin(dataset.labels[test], dataset.seen)
    rows = {"trainval": train, "test_seen": test[is_seen], "test_unseen": test[~is_seen]}
    if dataset.validation_classes is not None:
        validates = np.isin(dataset.labels[train], dataset.validation_classes)
        rows |= {"train": train[~validates], "val": train[validates]}
    splits = {f"{name}_loc": part + 1 for name, part in rows.items()} | {
        "att": dataset.descriptions.T,
        "allclasses_names": _cell_array(dataset.class_names),
        "traits": _packed_table(dataset),
    }
    samples = {
        "features": dataset.features.T,
        "labels": dataset.labels + 1,
        "image_files": _cell_array(dataset.ids),
        "feature_names": _cell_array(dataset.feature_names),
        "encoder": dataset.encoder,
    }
    path.mkdir()
    for name, variables in ((benchmark.SPLITS_FILE, splits), ("features.mat", samples)):
        scipy.io.savemat(path / name, _given(variables), oned_as="column")


def _cell_array(texts: Sequence[str] | None) -> np.ndarray | None:
    return None if texts is None else np.array(texts, dtype=object)


def _given(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part is not None}


def _write_columns(path: Path, columns: dict[str, Iterable[object]]) -> None:
    write_csv(path, itertools.chain([list(columns)], zip(*columns.values(), strict=True)))


def _split_words(dataset: Dataset) -> Sequence[str] | None:
    if len(dataset.train_rows) + len(dataset.unlabelled_rows) == len(dataset.labels):
        return None
    codes = np.full(len(dataset.labels), UNUSED)
    codes[dataset.train_rows], codes[dataset.test_rows] = TRAIN, TEST
    codes[dataset.unlabelled_rows] = -1
    words = (*SPLIT_WORDS, "")
    return [words[code] for code in codes.tolist()]


def _validation_names(dataset: Dataset) -> tuple[str, ...]:
    ids = dataset.validation_classes
    return () if ids is None else tuple(dataset.class_names[label] for label in ids)


def _packed_table(dataset: Dataset) -> str | None:
    table, encoding = dataset.table, dataset.encoding
    return pack_table(table, encoding, dataset.class_names) if table and encoding else None
