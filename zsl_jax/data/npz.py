"""DATA as one `.npz` file."""

from pathlib import Path

import numpy as np
from jaxtyping import Int

from zsl_jax.data.arrays import as_indices, as_matrix, as_vector, check_length
from zsl_jax.data.contents import Contents
from zsl_jax.data.faults import blaming, warn
from zsl_jax.data.labels import UNLABELLED, as_names, distinct_names, label_ids, split_codes
from zsl_jax.data.npy import Archive
from zsl_jax.errors import did_you_mean

_OPTIONAL_KEYS = ("descriptions", "class_names", "split", "ids", "validation_classes")


def read_npz(path: Path) -> Contents:
    archive = Archive(path)
    _warn_of_misspelt_keys(archive)
    labels, features = archive.read("labels"), archive.read("features")
    descriptions, class_names, split, ids, validation = map(archive.optional, _OPTIONAL_KEYS)
    with blaming(path):
        features = as_matrix(features, "features")
        descriptions = None if descriptions is None else as_matrix(descriptions, "descriptions")
        check_length(as_vector(labels, "labels"), "labels", len(features), "features")
        labels, names = _labels(labels, class_names, descriptions)
        return Contents(
            features=features,
            labels=labels,
            class_names=names,
            descriptions=descriptions,
            split=None if split is None else split_codes(split),
            validation_classes=() if validation is None else as_names(validation, "validation"),
            ids=None if ids is None else id_texts(ids),
            encoder=archive.text("encoder"),
            feature_names=feature_names(archive),
            class_order=() if class_names is None and descriptions is None else None,
            packed_table=archive.text("traits"),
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
    for key in set(archive.keys) - {"features", "labels", "feature_names", *_OPTIONAL_KEYS}:
        if hint := did_you_mean(key, absent):
            warn(f"{archive.path}: {key!r} is left out.{hint}")
