"""Features to predict on, as a stream of batches, so that memory doesn't grow with the input."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.arrays import as_float32, batches, check_finite, check_matrix, rows_per_batch
from zsl_jax.data.columns import Names, check_feature_names, match_columns
from zsl_jax.errors import ZslError

Batch = tuple[list[str], Float32[np.ndarray, "batch features"]]
Parts = Iterable[tuple[Iterable[str] | None, np.ndarray]]
_MOST_ROWS = 4096


@dataclasses.dataclass(frozen=True)
class FeatureStream:
    """Yields `(ids, features)`. Where the file has no ids, a sample's is its row, from 0."""

    name: str
    width: int
    rows: int | None
    encoder: str | None
    read: Callable[[int], Parts]
    feature_names: Names = None

    def with_features(self, wanted: Names) -> "FeatureStream":
        """With the wanted columns, in that order, where both sides have names."""
        check_feature_names(self.feature_names, self.width, f"{self.name}: feature_names")
        order = match_columns(self.feature_names, wanted, self.name)
        if order is None:
            return self

        def read(size: int) -> Parts:
            return ((ids, values[:, order]) for ids, values in self.read(size))

        return dataclasses.replace(self, width=len(order), read=read, feature_names=wanted)

    def __iter__(self) -> Iterator[Batch]:
        return self.batches(min(_MOST_ROWS, rows_per_batch(self.width)))

    def batches(self, size: int) -> Iterator[Batch]:
        """All batches but the last have `size` rows."""
        start = 0
        for ids, values in self.read(size):
            batch = as_float32(values)
            check_finite(batch, f"{self.name}: features", start)
            yield list(ids or map(str, range(start, start + len(batch)))), batch
            start += len(batch)
        if not start:
            raise ZslError(f"{self.name} has a header but no samples. Add a row for each.")


def of_matrix(
    name: str,
    matrix: np.ndarray,
    ids: Callable[[], Iterable[str]] | None = None,
    encoder: str | None = None,
    names: Names = None,
) -> FeatureStream:
    def read(size: int) -> Parts:
        remaining = iter(ids() if ids else ())
        for _, batch in batches(matrix, size):
            yield list(itertools.islice(remaining, len(batch))), batch
        next(remaining, None)  # a table of ids checks its length at its end

    check_matrix(matrix.shape, matrix.dtype, f"{name}: features")
    return FeatureStream(name, matrix.shape[1], len(matrix), encoder, read, names)
