"""Features, labels, class descriptions and splits, checked once when they are put together."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float32, Int, Num

UNLABELLED = -1


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Everything that a run may use. A class is its row in `descriptions`."""

    name: str
    features: Num[np.ndarray, "samples features"]
    labels: Int[np.ndarray, " samples"]
    descriptions: Float32[np.ndarray, "classes attributes"]
    class_names: tuple[str, ...]
    train_rows: Int[np.ndarray, " train"]
    test_rows: Int[np.ndarray, " test"]
    validation_classes: Int[np.ndarray, " validation"] | None = None
    encoder: str | None = None
    encoding: Mapping[str, Any] | None = None

    @functools.cached_property
    def seen(self) -> Int[np.ndarray, " seen"]:
        return np.unique(self.labels[self.train_rows])

    @functools.cached_property
    def unseen(self) -> Int[np.ndarray, " unseen"]:
        return np.setdiff1d(np.arange(len(self.class_names)), self.seen)

    @functools.cached_property
    def unlabelled_rows(self) -> Int[np.ndarray, " unlabelled"]:
        return np.flatnonzero(self.labels == UNLABELLED)

    def pool_rows(self, pool: str) -> Int[np.ndarray, " pool"]:
        """The rows that a transductive method may see, without their labels."""
        if pool == "unseen":
            return self.test_rows[np.isin(self.labels[self.test_rows], self.unseen)]
        return np.union1d(self.test_rows, self.unlabelled_rows)

    @functools.cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for part in (self.features, self.labels, self.descriptions, self.train_rows):
            digest.update(np.ascontiguousarray(part))
        return digest.hexdigest()
