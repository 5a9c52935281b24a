"""The losses of the class-encoder and of its CVAE (arXiv 2005.04492).

Squared errors are means over the coordinates, so that one set of weights suits any width.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, PRNGKeyArray

from zsl_jax.core.shapes import Features, Labels


def reconstruction_loss(decoded: Features, targets: Features) -> Float[Array, " samples"]:
    """The squared error. A class-encoder's targets are other samples of the same classes."""
    return _squared_errors(decoded, targets).mean(axis=-1)


def latent_match_loss(
    latents: Float[Array, "samples latent"],
    prototypes: Float[Array, "classes latent"],
    labels: Labels,
) -> Float[Array, " samples"]:
    """‖f_v(x) − f_s(a_y)‖²: each sample's latent against its class's."""
    return reconstruction_loss(latents, prototypes[labels])


def structure_alignment_loss(
    latents_of_means: Float[Array, "classes latent"], prototypes: Float[Array, "classes latent"]
) -> Float[Array, " classes"]:
    """‖f_v(mean x) − f_s(a_c)‖². Encode each class's mean; do not average its latents."""
    return reconstruction_loss(latents_of_means, prototypes)


def conditional_kl(
    mean: Float[Array, "samples attributes"],
    log_variance: Float[Array, "samples attributes"],
    descriptions: Float[Array, "samples attributes"],
) -> Float[Array, " samples"]:
    """KL(N(mean, diag(variance)) ‖ N(a_y, I)) in nats, in closed form."""
    spread = jnp.expm1(log_variance) - log_variance
    return 0.5 * jnp.sum(_squared_errors(mean, descriptions) + spread, axis=-1)


def same_class_partners(
    key: PRNGKeyArray, positions: Labels, sorted_labels: Int[Array, " rows"]
) -> Labels:
    """For each position, a random other one with the same label; itself, if there is none."""
    labels = sorted_labels[positions]
    first = jnp.searchsorted(sorted_labels, labels)
    size = jnp.searchsorted(sorted_labels, labels, side="right") - first
    hop = jax.random.randint(key, positions.shape, 1, jnp.maximum(size, 2))
    return first + (positions - first + hop) % size


def _squared_errors(values: Array, targets: Array) -> Array:
    if values.shape != targets.shape:
        raise ValueError(f"Shapes {values.shape} and {targets.shape} differ.")
    return (values - targets) ** 2
