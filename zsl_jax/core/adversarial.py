"""The losses of a Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zsl_jax.core.numerics import safe_sqrt
from zsl_jax.core.shapes import Features, Scalar


def wasserstein_loss(
    real_scores: Float[Array, " real"], generated_scores: Float[Array, " generated"]
) -> Scalar:
    """The critic's loss. With its sign turned, it estimates the distance between the two sets."""
    return generated_scores.mean() - real_scores.mean()


def gradient_penalty(
    critic: Callable[[Features], Float[Array, " samples"]],
    real: Features,
    generated: Features,
    shares: Float[Array, " samples"],
) -> Float[Array, " samples"]:
    """(‖∇ critic‖ − 1)² at share · real + (1 − share) · generated.

    The critic must score each sample on its own, so that one backward pass gives all the grads.
    """
    between = generated + shares[:, None] * (real - generated)
    grads = jax.grad(lambda points: critic(points).sum())(between)
    return (safe_sqrt(jnp.sum(grads**2, axis=1)) - 1) ** 2
