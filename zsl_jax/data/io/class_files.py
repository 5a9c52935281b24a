"""The one reader of files that describe classes: lists, tables, matrices and word vectors."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.io.attributes import read_attributes
from zsl_jax.data.io.class_lists import read_class_list_file
from zsl_jax.data.io.matrix import read_matrix, read_names
from zsl_jax.data.io.word_vectors import describe_by_words
from zsl_jax.data.names import name_finder
from zsl_jax.data.samples import Samples
from zsl_jax.data.settings import DataSettings
from zsl_jax.data.tables.class_table import read_class_table, unnamed_rows
from zsl_jax.data.trait_coding import TraitCoding, encode, marks_missing, plain_coding
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike


def read_class_files(
    settings: DataSettings,
    labels: Sequence[str] = (),
    *,
    known: ClassSet | None = None,
    samples: Samples | None = None,
    reads_phrases: bool = False,
) -> ClassSet | None:
    """The classes of `settings.describer`, in its order. A table's traits are still to be coded.

    They are for data that has these `labels` and `samples`, or for a model that has the `known`
    classes. Without `reads_phrases`, a table's column `text` is a trait.
    """
    check_class_files(settings)
    path, words = settings.classes, settings.word_vectors
    is_list = not (words or (path and settings.class_names))
    if is_list and (listed := settings.describer) and listed.suffix.lower() not in (".mat", ".npy"):
        return read_class_list_file(
            listed, settings, [*labels, *(known.names if known else ())], reads_phrases
        )
    if settings.describer and known and known.coding and known.coding["scaled"]:
        raise ZslError(
            f"{settings.describer}: the model was trained on a table. Give a .csv or .xlsx file "
            "with the same columns."
        )
    names = listed_names(settings)
    if words:
        for name in labels:
            names += () if name_finder(names)(name) else (name,)
        if not names:
            raise ZslError(f"List the classes to describe, with {argument('--class-names FILE')}.")
        return ClassSet.of(names, describe_by_words(words, names, known))
    if path and settings.class_names:
        classes = ClassSet.of(names, read_matrix(path, settings.class_names, len(names)))
        return (
            with_missing_filled(classes, known.traits[known.has_traits], path) if known else classes
        )
    width = known.descriptions.shape[1] if known else None
    return ClassSet.of(*read_attributes(path, samples, width)) if path else None


def check_class_files(settings: DataSettings) -> None:
    classes, names, words = map(argument, ("--classes", "--class-names", "--word-vectors"))
    suffix = settings.classes.suffix.lower() if settings.classes else None
    if settings.word_vectors and suffix and (suffix in (".mat", ".npy") or settings.class_names):
        raise ZslError(f"Both {classes} and {words} describe the classes. Leave one out.")
    if settings.class_names and suffix == ".mat":
        raise ZslError(f"{names} names the rows of a bare matrix, and a .mat has its own names.")
    if settings.classes and suffix == ".npy" and not settings.class_names:
        raise unnamed_rows(settings.classes)


def listed_names(settings: DataSettings) -> tuple[str, ...]:
    """The names of a bare matrix's rows, or those that word vectors are to describe."""
    path = settings.class_names or (settings.classes if settings.word_vectors else None)
    return read_names(path, settings) if path else ()


def with_missing_filled(classes: ClassSet, seen: np.ndarray, path: Path) -> ClassSet:
    """Where -1 marks a matrix's missing values, with the mean of the `seen` rows in their place."""
    if not marks_missing(classes.traits) or seen.shape[1:] != classes.traits.shape[1:]:
        return classes
    is_missing, is_given = classes.traits == -1, seen != -1
    warn(
        f"{path} has no negative value but -1, which is taken for a missing one. Its "
        f"{is_missing.sum():,} cells get the mean of the seen classes."
    )
    means = np.sum(seen, axis=0, where=is_given) / np.maximum(is_given.sum(axis=0), 1)
    traits = np.where(is_missing, means, classes.traits).astype(np.float32)
    return dataclasses.replace(classes, traits=traits)


def read_name_vectors(path: Path, settings: DataSettings, labels: Sequence[str]) -> ClassSet:
    table = read_class_table(path, settings.class_column, None, labels, charset=settings.charset)
    return ClassSet.of(table.names, None, encode(table, plain_coding(table)))


def read_classes(
    path: PathLike | None, encoding: TraitCoding | None, **settings: Any
) -> tuple[tuple[str, ...], Float32[np.ndarray, "classes attributes"]]:
    """Names and descriptions, in the file's order, for a model that has this encoding.

    A model that was trained on arrays has none: the columns are then taken in order, unscaled.
    The keywords are those of `zsl_jax.load`.
    """
    own: dict[str, Any] = {"classes": path, "class_column": encoding and encoding["class_column"]}
    classes = read_class_files(DataSettings(**own | settings))
    if classes is None or not (classes.table or classes.has_traits.any()):
        raise ZslError(f"{path} has only class names. Add columns that describe the classes.")
    return classes.names, classes.coded(encoding).traits
