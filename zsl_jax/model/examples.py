"""The few labelled samples that a model keeps, to show why it predicts what it does."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from zsl_jax.core.regression import Matrix, unit_rows
from zsl_jax.encoders.pixels import thumbnail
from zsl_jax.errors import ZslError

_MOST_IN_A_CLASS, _MOST = 8, 2000
_LONGEST_TEXT = 500

Preview = bytes | str | None


class Examples(NamedTuple):
    """`labels` are places in the model's classes. A preview is a small JPEG, a text, or None."""

    features: Float[np.ndarray, "examples features"]
    labels: Int[np.ndarray, " examples"]
    ids: Sequence[str]
    previews: Sequence[Preview]

    def joined(self, newer: "Examples") -> "Examples":
        """The newer ones go first, where a class has too many."""
        arrays = (np.concatenate(parts) for parts in zip(newer[:2], self[:2], strict=True))
        features, labels = arrays
        ids, previews = [*newer.ids, *self.ids], [*newer.previews, *self.previews]
        kept = worth_keeping(labels)
        return Examples(
            features[kept], labels[kept], [ids[i] for i in kept], [previews[i] for i in kept]
        )

    def nearest(
        self, features: Matrix, count: int, factor: np.ndarray | float
    ) -> Int[np.ndarray, "samples count"]:
        """By the cosine about the examples' middle, with each feature times `factor`."""
        middle = self.features.mean(axis=0) if len(self.labels) > 2 else 0
        ours, theirs = (unit_rows((rows - middle) * factor) for rows in (self.features, features))
        return np.argsort(-theirs @ ours.T, axis=1, kind="stable")[:, :count]


def worth_keeping(labels: Int[np.ndarray, " samples"]) -> Int[np.ndarray, " kept"]:
    """The places of the first few samples of each class."""
    order = np.argsort(labels, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    first = np.argsort(ranks, kind="stable")[:_MOST]
    return np.sort(order[first[ranks[first] < _MOST_IN_A_CLASS]])


@functools.lru_cache(maxsize=_MOST)  # every seed of a run keeps much the same samples
def preview(source: str | None) -> Preview:
    """Of an image's absolute path, or of a text."""
    with contextlib.suppress(ZslError, OSError, ValueError):
        if source and Path(source).is_absolute() and Path(source).is_file():
            return thumbnail(source)
    return source and source[:_LONGEST_TEXT]
