"""What a reader is asked, what it finds in its files, and what every writer needs."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float32, Int, Num

from zsl_jax.data.columns import Names
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.labels import SPLIT_WORDS, TEST, TRAIN, UNUSED
from zsl_jax.data.trait_coding import pack_table

Described = tuple[tuple[str, ...], Float32[np.ndarray, "_classes _attributes"]]


class Request(NamedTuple):
    """`width` and `names` are those of the features that a trained model expects."""

    features: Path | None = None
    classes: Path | None = None
    class_column: str | None = None
    width: int | None = None
    names: Names = None
    wants_labels: bool = True


@dataclasses.dataclass(frozen=True, eq=False)
class Contents:
    """`labels` are places in `class_names`, and so are the rows of `descriptions`."""

    features: Num[np.ndarray, "samples features"]
    labels: Int[np.ndarray, " samples"]
    class_names: tuple[str, ...]
    descriptions: Num[np.ndarray, "classes attributes"] | None = None
    split: Int[np.ndarray, " samples"] | None = None
    validation_classes: tuple[str, ...] = ()
    ids: tuple[str, ...] | None = None
    encoder: str | None = None
    feature_names: tuple[str, ...] | None = None
    has_numeric_labels: bool = False
    is_benchmark: bool = False
    # Where the file has no names and only numbers its classes, the first class's number.
    first_number: int | None = None
    # The classes whose order the file fixes, where those aren't `class_names`.
    class_order: tuple[str, ...] | None = None
    # The table that `descriptions` were made from, as `zsl data convert` packs it.
    packed_table: str | None = None
    class_table: Path | None = None
    has_read_classes: bool = False
    describer: str | None = None
    name_vectors: Described | None = None
    name_vector_table: Path | None = None
    # Where each name first stands in a table of samples, for messages.
    places: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Images' paths or texts. Until an encoder has read them, `features` has no columns.
    sources: tuple[str, ...] | None = None
    modality: Literal["image", "text"] | None = None
    # The file says that the features' encoder has a text side.
    reads_names: bool = False
    phrases: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    prompt: str | None = None

    def of_rows(self, rows: Int[np.ndarray, " rows"]) -> "Contents":
        """These samples alone. One that had no id keeps its former place as that."""
        ids = self.ids or range(len(self.labels))
        return dataclasses.replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            split=None if self.split is None else self.split[rows],
            ids=tuple(str(ids[row]) for row in rows.tolist()),
            sources=self.sources and tuple(self.sources[row] for row in rows.tolist()),
        )


def given(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part is not None}


def split_words(dataset: Dataset) -> Sequence[str] | None:
    if len(dataset.train_rows) + len(dataset.unlabelled_rows) == len(dataset.labels):
        return None
    codes = np.full(len(dataset.labels), UNUSED)
    codes[dataset.train_rows], codes[dataset.test_rows] = TRAIN, TEST
    codes[dataset.unlabelled_rows] = -1
    words = (*SPLIT_WORDS, "")
    return [words[code] for code in codes.tolist()]


def validation_names(dataset: Dataset) -> tuple[str, ...]:
    ids = dataset.validation_classes
    return () if ids is None else tuple(dataset.class_names[label] for label in ids)


def own_descriptions(dataset: Dataset) -> np.ndarray | None:
    return dataset.descriptions if dataset.has_traits else None


def packed_table(dataset: Dataset) -> str | None:
    table, encoding = dataset.table, dataset.encoding
    return pack_table(table, encoding, dataset.class_names) if table and encoding else None
