"""The samples as the model sees them: scaled, in an order of their own, and summed by class."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from zsl_jax.core.regression import Matrix, unit_rows
from zsl_jax.scorers import Layer, Normalise, Standardise

Places = Int[np.ndarray, " places"]
Mask = Bool[np.ndarray, " rows"]

MOST_POOL_ROWS = 4096
# Plain measurements are told from an encoder's features by being few, or in unlike units.
_FEWEST_ENCODED_FEATURES = 64
_UNLIKE_SPREADS = 20


class Moments(NamedTuple):
    """All that a Gaussian model needs of some samples. `squares` is XᵀX, for each block."""

    counts: Float[Any, " classes"]
    sums: Float[Any, "classes features"]
    squares: tuple[Float[Any, "_width _width"], ...]

    @classmethod
    def of(cls, rows: Matrix, labels: Places, classes: int, blocks: Sequence[slice]) -> "Moments":
        ones = np.ones(len(rows), np.float32), (labels, np.arange(len(rows)))
        members = scipy.sparse.csr_array(ones, (classes, len(rows)))
        return cls(members.sum(axis=1), members @ rows, squares_of(rows, blocks))


def squares_of(rows: Matrix, blocks: Sequence[slice]) -> tuple[Matrix, ...]:
    return tuple(rows[:, block].T @ rows[:, block] for block in blocks)


def block_slices(widths: Sequence[int]) -> list[slice]:
    ends = np.cumsum(widths).tolist()
    return [slice(end - width, end) for width, end in zip(widths, ends, strict=True)]


def thinned(rows: Any, most: int = MOST_POOL_ROWS) -> Places:
    """The places of at most so many distinct rows, as if drawn at random.

    A row's content decides, so neither the order nor one row more or less changes the others' lot.
    """
    digests = np.array([zlib.crc32(np.ascontiguousarray(row, np.float32)) for row in rows], int)
    return np.unique(digests, return_index=True)[1][:most]


def content_ranks(rows: Matrix) -> Places:
    """An order that depends on the rows alone, and not on their rounding. Equal rows tie."""
    direction = np.random.default_rng(0).standard_normal(rows.shape[1])
    return np.unique(np.einsum("ij,j->i", rows, direction), return_inverse=True)[1]


def scaled(rows: Matrix, has_names: bool) -> tuple[tuple[Layer, ...], Matrix]:
    """The layers that scale features, and the rows after them."""
    if not has_names and len(rows) > 1:
        spread = rows.std(axis=0, dtype=float).astype(np.float32)
        varies = spread > 1e-6 * np.abs(rows).max(axis=0)
        is_unlike = varies.any() and spread.max() > _UNLIKE_SPREADS * np.median(spread[varies])
        if rows.shape[1] < _FEWEST_ENCODED_FEATURES or is_unlike:
            layer: Any = Standardise(rows.mean(axis=0), np.where(varies, spread, 1))
            return (layer,), (rows - layer.centre) / layer.spread
    return (Normalise(),), unit_rows(rows)


def low_dimension_share(width: int) -> float:
    """Near 1 for a few features, and near 0 for hundreds, where only directions can be trusted."""
    return 1 / (1 + (width / 48) ** 2)


def spaced(count: int, most: int) -> Places:
    """At most so many places of `count`, evenly apart."""
    kept = min(count, most)
    return np.arange(kept) * count // max(kept, 1)
