"""Kernel ridge regression from class descriptions to class means, tuned by leaving classes out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zsl_jax.core.distances import squared_euclidean_distance
from zsl_jax.core.numerics import nonzero, safe_sqrt
from zsl_jax.core.shapes import Scalar


class KernelRidge(NamedTuple):
    inputs: Float[Array, "rows inputs"]
    coefficients: Float[Array, "rows outputs"]
    length: Scalar
    ridge: Scalar

    def predict(self, inputs: Float[Array, "new inputs"]) -> Float[Array, "new outputs"]:
        return rbf_kernel(inputs, self.inputs, self.length) @ self.coefficients


def rbf_kernel(
    left: Float[Array, "left size"], right: Float[Array, "right size"], length: Scalar
) -> Float[Array, "left right"]:
    """length² · exp(−d² / 2 length²). The factor gives a ridge one meaning at every length."""
    return length**2 * jnp.exp(-squared_euclidean_distance(left, right) / (2 * length**2))


def leave_one_out_weights(inverse: Float[Array, "rows rows"]) -> Float[Array, "rows rows"]:
    """Row i, times the targets, is what a fit without row i predicts for it.

    `inverse` is (K + ridge · I)⁻¹. The residual of that fit is (inverse · targets)ᵢ / inverseᵢᵢ.
    """
    return jnp.eye(len(inverse)) - inverse / jnp.diag(inverse)[:, None]


def fit_kernel_ridge(
    inputs: Float[Array, "rows inputs"],
    targets: Float[Array, "rows outputs"],
    lengths: Float[Array, " lengths"],
    ridges: Float[Array, " ridges"],
) -> KernelRidge:
    """The fit, of all pairs of length and ridge, that best predicts the rows that it leaves out.

    Targets should be centred. Predictions are judged by their cosine with the target.
    """
    gram = targets @ targets.T

    def merits(length: Scalar) -> Float[Array, " ridges"]:
        values, vectors = jnp.linalg.eigh(rbf_kernel(inputs, inputs, length))

        def merit(ridge: Scalar) -> Scalar:
            inverse = (vectors / (jnp.maximum(values, 0) + ridge)[None]) @ vectors.T
            weights = leave_one_out_weights(inverse)
            products = weights @ gram
            sizes = safe_sqrt(jnp.sum(products * weights, axis=1) * jnp.diag(gram))
            return jnp.mean(jnp.diag(products) / nonzero(sizes))

        return jax.lax.map(merit, ridges)

    table = jax.lax.map(merits, lengths)
    row, column = jnp.unravel_index(table.argmax(), table.shape)
    length, ridge = lengths[row], ridges[column]
    regularised = rbf_kernel(inputs, inputs, length) + ridge * jnp.eye(len(inputs))
    return KernelRidge(inputs, jnp.linalg.solve(regularised, targets), length, ridge)
