"""DATA as one `.npz` file."""

import itertools
from pathlib import Path

import numpy as np
from jaxtyping import Int

from zsl_jax.data.arrays import as_indices, as_matrix, as_vector, check_length, check_matrix
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.faults import blaming
from zsl_jax.data.io.contents import (
    Contents,
    Request,
    given,
    own_descriptions,
    packed_table,
    split_words,
    validation_names,
)
from zsl_jax.data.io.npy import Archive
from zsl_jax.data.io.stream import FeatureStream, Parts
from zsl_jax.data.labels import (
    UNLABELLED,
    are_numbers,
    as_names,
    distinct_names,
    label_ids,
    split_codes,
)
from zsl_jax.errors import did_you_mean, warn

_OPTIONAL_KEYS = (
    "descriptions",
    "class_names",
    "split",
    "ids",
    "validation_classes",
    "name_vectors",
)


def read_npz(path: Path, request: Request) -> Contents:
    archive = Archive(path)
    _warn_of_misspelt_keys(archive)
    labels, features = archive.read("labels"), archive.read("features")
    descriptions, class_names, split, ids, validation, vectors = map(
        archive.optional, _OPTIONAL_KEYS
    )
    encoder, headers, traits = (
        archive.text("encoder"),
        feature_names(archive),
        archive.text("traits"),
    )
    prompt = archive.text("prompt") if vectors is not None else None
    with blaming(path):
        features = as_matrix(features, "features")
        descriptions = None if descriptions is None else as_matrix(descriptions, "descriptions")
        check_length(as_vector(labels, "labels"), "labels", len(features), "features")
        vectors = None if vectors is None else as_matrix(vectors, "name_vectors")
        class_rows = vectors if descriptions is None else descriptions
        is_listed = class_names is not None or class_rows is not None
        are_rows = is_listed and are_numbers(labels)
        first_number = 0 if are_numbers(labels) and class_names is None else None
        labels, names = _labels(labels, class_names, class_rows)
        if vectors is not None:
            check_length(vectors, "name_vectors", len(names), "descriptions")
        return Contents(
            features=features,
            labels=labels,
            class_names=names,
            descriptions=descriptions,
            split=None if split is None else split_codes(split),
            validation_classes=() if validation is None else as_names(validation, "validation"),
            ids=None if ids is None else id_texts(ids),
            encoder=encoder,
            feature_names=headers,
            has_numeric_labels=are_rows,
            first_number=first_number,
            class_order=None if is_listed else (),
            name_vectors=None if vectors is None else (names, vectors),
            packed_table=traits,
            reads_names="reads_names" in archive.keys,
            prompt=prompt,
        )


def feature_names(archive: Archive) -> tuple[str, ...] | None:
    names = archive.optional("feature_names")
    return None if names is None else as_names(names, f"{archive.path}: feature_names")


def id_texts(ids: np.ndarray) -> tuple[str, ...]:
    values = as_vector(ids, "ids").tolist()
    return tuple(v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values)


def _labels(
    labels: np.ndarray, class_names: np.ndarray | None, descriptions: np.ndarray | None
) -> tuple[Int[np.ndarray, " samples"], tuple[str, ...]]:
    if descriptions is not None:
        return label_ids(labels, class_names, len(descriptions))
    if class_names is not None:
        return label_ids(labels, class_names, class_names.size)
    if labels.dtype.kind in "iuf":  # with no rows to point at, a number is a class's name
        numbers = as_indices(labels, "labels", UNLABELLED, 2**53)
        labels = np.where(numbers == UNLABELLED, "", numbers.astype(str))
    return distinct_names(as_vector(labels, "labels"))


def _warn_of_misspelt_keys(archive: Archive) -> None:
    """A split that is passed over would put test samples into training."""
    absent = [key for key in _OPTIONAL_KEYS if key not in archive.keys]
    for key in set(archive.keys) - {
        "features",
        "labels",
        "feature_names",
        "reads_names",
        *_OPTIONAL_KEYS,
    }:
        if hint := did_you_mean(key, absent):
            warn(f"{archive.path}: {key!r} is left out.{hint}")


def stream_npz(path: Path, request: Request) -> FeatureStream:
    def read(size: int) -> Parts:
        ids = map(id_texts, archive.batches("ids", size)) if has_ids else itertools.repeat(None)
        return zip(ids, archive.batches(key, size), strict=False)

    archive = Archive(path)
    key = "arr_0" if archive.keys == ["arr_0"] else "features"
    shape, _, dtype = archive.header(key)
    check_matrix(shape, dtype, f"{archive.path}: features")
    if has_ids := "ids" in archive.keys:
        ids = range((*archive.header("ids").shape, 0)[0])
        check_length(ids, f"{archive.path}: ids", shape[0], "features")
    encoder, names = archive.text("encoder"), feature_names(archive)
    return FeatureStream(str(archive.path), shape[1], shape[0], encoder, read, names)


def write_npz(dataset: Dataset, path: Path) -> None:
    arrays = {
        "features": dataset.features,
        "labels": dataset.labels,
        "descriptions": own_descriptions(dataset),
        "name_vectors": dataset.name_vectors,
        "class_names": dataset.class_names,
        "split": split_words(dataset),
        "validation_classes": validation_names(dataset) or None,
        "ids": dataset.ids,
        "feature_names": dataset.feature_names,
        "encoder": dataset.encoder,
        "prompt": dataset.prompt,
        "traits": packed_table(dataset),
    }
    with path.open("wb") as file:
        np.savez(file, **given(arrays))
