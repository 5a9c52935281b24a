"""Files about classes alone: descriptions for data or for a trained model, and lists of names."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from zsl_jax.data.io.attributes import read_attributes
from zsl_jax.data.io.class_table import read_class_table, unnamed_rows
from zsl_jax.data.io.contents import Contents, Described
from zsl_jax.data.io.matrix import read_matrix, read_names
from zsl_jax.data.io.word_vectors import describe_by_words
from zsl_jax.data.labels import renumber
from zsl_jax.data.names import name_finder, only_place, read_list, some_of
from zsl_jax.data.trait_coding import TraitCoding, encode, plain_coding
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike


class ClassFiles(NamedTuple):
    """The files that the user gave to describe classes, by their flags."""

    classes: Path | None = None
    class_names: Path | None = None
    word_vectors: Path | None = None

    @property
    def describer(self) -> Path | None:
        return self.word_vectors or self.classes

    @property
    def is_table(self) -> bool:
        if self.classes is None or self.class_names or self.word_vectors:
            return False
        return self.classes.suffix.lower() not in (".mat", ".npy")

    def check(self) -> None:
        classes, names, words = map(argument, ("--classes", "--class-names", "--word-vectors"))
        suffix = self.classes.suffix.lower() if self.classes else None
        if self.word_vectors and (suffix in (".mat", ".npy") or all(self)):
            raise ZslError(f"Both {classes} and {words} describe the classes. Leave one out.")
        if self.class_names and (not self.describer or suffix == ".mat"):
            raise ZslError(
                f"{names} names the rows of a bare matrix. Give that, as .txt, .csv or .npy, with "
                f"{classes}; or describe the names with {words}."
            )
        if self.classes and suffix == ".npy" and not self.class_names:
            raise unnamed_rows(self.classes)

    def listed(self, class_column: str | None) -> tuple[str, ...]:
        """The names of a bare matrix's rows, or those that word vectors are to describe."""
        path = self.class_names or (self.classes if self.word_vectors else None)
        return read_names(path, class_column) if path else ()


def read_classes(
    path: PathLike | None,
    encoding: TraitCoding | None,
    *,
    class_names: PathLike | None = None,
    word_vectors: PathLike | None = None,
    class_column: str | None = None,
    ignore_columns: str | Iterable[str] | None = None,
    fill_blanks: bool = False,
    known_names: Iterable[str] = (),
    known_classes: Described | None = None,
) -> Described:
    """Names and descriptions, in the file's order, for a model that has this encoding.

    A model that was trained on arrays has none: the columns are then taken in order, unscaled.
    Word vectors are checked against `known_classes`, the model's names and descriptions.
    """
    files = ClassFiles(
        *(Path(file) if file else None for file in (path, class_names, word_vectors))
    )
    files.check()
    class_column = class_column or (encoding["class_column"] if encoding else None)
    if not (files.classes and files.is_table):
        return read_arrays(files, files.listed(class_column), encoding, known_classes)
    known_names = known_classes[0] if known_classes else known_names
    table = read_class_table(files.classes, class_column, ignore_columns, known_names)
    table = dataclasses.replace(table, fill_blanks=fill_blanks)
    return table.names, encode(table, encoding or plain_coding(table))


def read_arrays(
    files: ClassFiles,
    names: tuple[str, ...],
    encoding: TraitCoding | None,
    known: Described | None,
    samples: Contents | None = None,
) -> Described:
    """Descriptions that are no table, and so are used as they stand."""
    if encoding and encoding["scaled"]:
        raise ZslError(
            f"{files.describer}: the model was trained on a table. Give a .csv or .xlsx file "
            "with the same columns."
        )
    if files.word_vectors and names:
        return names, describe_by_words(files.word_vectors, names, known)
    if not files.classes:
        raise ZslError(f"List the classes to describe, with {argument('--class-names FILE')}.")
    if files.class_names:
        return names, read_matrix(files.classes, files.class_names, len(names))
    return read_attributes(files.classes, samples, known[1].shape[1] if known else None)


def with_listed_names(
    path: Path | None, contents: Contents, files: ClassFiles, class_column: str | None
) -> tuple[Contents, tuple[str, ...]]:
    """The names that a bare matrix or word vectors describe, and contents that use them."""
    names = files.listed(class_column)
    find, first = name_finder(names), contents.first_number
    if names and first is not None and not any(map(find, contents.class_names)):
        contents = _named(f"{path}: labels", contents, names, first)
    if files.word_vectors:
        own = read_names(contents.class_table, class_column) if contents.class_table else ()
        for more in (own, contents.class_names):
            find = name_finder(names)
            names += tuple(name for name in more if not find(name))
    return contents, names


def _named(what: str, contents: Contents, names: tuple[str, ...], first: int) -> Contents:
    """Classes that the data only numbers take the list's names, in order."""
    labels = renumber(contents.labels, np.array(contents.class_names, dtype=np.int64) - first)
    if labels.max() >= len(names):
        raise ZslError(
            f"{what} go up to {labels.max() + first:,}, but here labels count from {first}, and "
            f"the list has {len(names):,} names. Renumber the labels, or complete the list."
        )
    return dataclasses.replace(
        contents,
        labels=labels,
        class_names=names,
        class_order=None,
        validation_classes=tuple(names[int(n) - first] for n in contents.validation_classes),
        has_numeric_labels=first == 0,
    )


def with_known_classes(describer: str, given: Described | None, known: Described) -> Described:
    """With the model's classes that the file lacks, so that it need hold only new ones."""
    if given is None:
        return known
    compare_classes(describer, given, known)  # which refuses another width
    (names, descriptions), _ = compare_classes("the model", known, given)
    return (*given[0], *names), np.concatenate([given[1], descriptions])


def new_classes(path: Path, given: Described, known: Described) -> Described:
    """Those of a file's classes that a model doesn't know. The others keep their descriptions."""
    added, changed = compare_classes(str(path), given, known)
    if changed:
        warn(
            f"{path} describes {some_of(changed)} otherwise than the model does, and the model's "
            "description is kept. To change one, train again."
        )
    _warn_of_twins(path, added, known)
    return added


def compare_classes(source: str, given: Described, known: Described) -> tuple[Described, list[str]]:
    """The classes that a model doesn't know, and the names of those that it describes otherwise."""
    (names, descriptions), (known_names, known_descriptions) = given, known
    if descriptions.shape[1] != known_descriptions.shape[1]:
        raise ZslError(
            f"{source} describes a class by {descriptions.shape[1]:,} numbers, but the model by "
            f"{known_descriptions.shape[1]:,}. Give the columns that it was trained on."
        )
    find, new, changed = name_finder(known_names), [], []
    for row, name in enumerate(names):
        if not (places := find(name)):
            new.append(row)
            continue
        kept = known_descriptions[only_place(name, places, known_names, source)]
        if np.isfinite(kept).all() and not np.allclose(
            descriptions[row], kept, rtol=1e-4, atol=1e-6
        ):
            changed.append(name)
    return (tuple(names[row] for row in new), descriptions[new]), changed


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
