"""Predicting a class's mean from its description."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zsl_jax.contracts import Weights
from zsl_jax.core.numerics import unit_length
from zsl_jax.core.regression import KernelRidge, fit_kernel_ridge
from zsl_jax.core.shapes import Descriptions, Prototypes

LENGTHS = (2.0, 1.0, 4.0)
RIDGES = (0.3, 0.03, 0.1, 1.0, 3.0)


@jax.jit
@jax.default_matmul_precision("highest")
def fit_means(
    descriptions: Float[Array, "seen attributes"],
    means: Float[Array, "seen size"],
    length: float | None = None,
    ridge: float | None = None,
) -> Weights:
    """A length or ridge that is not given is chosen by leaving out each class in turn."""
    centre = _compressed(descriptions).mean(axis=0)
    fit = fit_kernel_ridge(
        _inputs(centre, descriptions),
        means,
        jnp.array(LENGTHS if length is None else [length]),
        jnp.array(RIDGES if ridge is None else [ridge]),
    )
    return {"centre": centre, "fit": fit._asdict()}


@jax.default_matmul_precision("highest")
def predicted_means(regression: Weights, descriptions: Descriptions) -> Prototypes:
    return KernelRidge(**regression["fit"]).predict(_inputs(regression["centre"], descriptions))


def _inputs(centre: Float[Array, " attributes"], descriptions: Descriptions) -> Descriptions:
    return unit_length(_compressed(descriptions) - centre[None])


def _compressed(descriptions: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The signed square root, so that a few large attributes do not decide every distance."""
    return jnp.sign(descriptions) * jnp.sqrt(jnp.abs(descriptions))
