"""Kernel ridge regression from class descriptions to class means, tuned by leaving classes out.

The fit runs on the host, where it compiles nothing. A class's size says how well its mean is known.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array
from jaxtyping import Float

from zsl_jax.core.distances import squared_euclidean_distance
from zsl_jax.core.shapes import Scalar

PRIOR_SAMPLES = 2.0
"""How many samples a mean that is predicted from a description is worth."""
_MOST_ROWS_TO_CHOOSE_ON = 600
_USUAL_PRIOR_WEIGHT = 0.4

Matrix = Float[np.ndarray, "_rows _columns"]


class KernelRidge(NamedTuple):
    inputs: Float[Array, "rows inputs"]
    coefficients: Float[Array, "rows outputs"]
    length: Scalar
    ridge: Scalar

    def predict(self, inputs: Float[Array, "new inputs"]) -> Float[Array, "new outputs"]:
        distances = squared_euclidean_distance(inputs, self.inputs)
        return self.length**2 * jnp.exp(-distances / (2 * self.length**2)) @ self.coefficients


class Regression(NamedTuple):
    """A prediction is `prior_weight` times the prior, plus the kernel's row times `coefficients`.

    `left_out` has each row's prediction from the others, and `merit` their mean cosine with it.
    """

    kernel: int
    ridge: float
    prior_weight: float
    coefficients: Matrix
    left_out: Matrix
    merit: float


def unit_rows(rows: Matrix) -> Matrix:
    """Each row at length 1. A row of zeros stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows / np.where(lengths == 0, 1, lengths)


def rbf_kernel(left: Matrix, right: Matrix, length: float) -> Matrix:
    """length² · exp(−d² / 2 length²). The factor gives a ridge one meaning at every length."""
    distances = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
    return length**2 * np.exp(-np.maximum(distances, 0) / (2 * length**2))


def sample_share(sizes: Float[Any, " classes"]) -> Float[Any, " classes"]:
    """The part of a class's mean that comes from its samples, and not from its description."""
    return sizes / (sizes + PRIOR_SAMPLES)


def fit_regression(
    kernels: Sequence[Matrix],
    ridges: Sequence[float],
    targets: Matrix,
    sizes: Float[np.ndarray, " rows"],
    prior: Matrix | None = None,
) -> Regression:
    """The fit, of all pairs of kernel and ridge, that best predicts the rows that it leaves out.

    Targets should be centred. The ridge is that of a class of the median size.
    """

    def fit(number: int, ridge: float, step: int = 1) -> Regression:
        some = slice(None, None, step)
        given = targets[some], sizes[some], None if prior is None else prior[some]
        return _solve(kernels[number][some, some], ridge, *given)._replace(kernel=number)

    step = -(-len(targets) // _MOST_ROWS_TO_CHOOSE_ON)
    pairs = itertools.product(range(len(kernels)), ridges)
    best = max((fit(*pair, step) for pair in pairs), key=lambda fit: fit.merit)
    return best if step == 1 else fit(best.kernel, best.ridge)


def _solve(
    kernel: Matrix, ridge: float, targets: Matrix, sizes: np.ndarray, prior: Matrix | None
) -> Regression:
    """With A = (K + noise)⁻¹, the residual of a fit without row i is (A · targets)ᵢ / Aᵢᵢ."""
    shares = sample_share(sizes)
    noisy = kernel + np.diag(ridge * np.median(shares) / shares).astype(float)
    inverse = scipy.linalg.inv(noisy, overwrite_a=True, check_finite=False).astype(np.float32)
    diagonal, coefficients, weight = np.diag(inverse)[:, None], inverse @ targets, 0.0
    if prior is not None:
        of_prior = inverse @ prior
        wanted, offered = coefficients / diagonal, of_prior / diagonal
        # Least squares on the residuals. With few classes it stays near the usual value.
        agreement = shares @ (wanted * offered).sum(axis=1) + 2 * _USUAL_PRIOR_WEIGHT
        weight = float(agreement / (shares @ (offered**2).sum(axis=1) + 2))
        coefficients = coefficients - weight * of_prior
    left_out = targets - coefficients / diagonal
    merit = float(
        np.average((unit_rows(left_out) * unit_rows(targets)).sum(axis=1), weights=shares)
    )
    return Regression(0, ridge, weight, coefficients, left_out, merit)
