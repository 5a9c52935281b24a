"""Statistics of a task's training rows and seen descriptions, and the scalings built on them."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zsl_jax.contracts import Task, Weights
from zsl_jax.core.numerics import masked_mean, nonzero, unit_length


def centres(task: Task) -> Weights:
    """The means that `centred_features` and `centred_descriptions` take away."""
    return {
        "feature_centre": masked_mean(task.features[task.rows], task.mask),
        "description_centre": task.classes.seen.mean(axis=0),
    }


def centred_features(
    weights: Weights, features: Float[Array, "samples features"]
) -> Float[Array, "samples features"]:
    """Centred and of length 1, so that neither the features' units nor their origin matter."""
    return unit_length(features - weights["feature_centre"][None])


def centred_descriptions(
    weights: Weights, descriptions: Float[Array, "classes attributes"]
) -> Float[Array, "classes attributes"]:
    return unit_length(descriptions - weights["description_centre"][None])


def spreads(task: Task) -> Weights:
    """`centres`, with the divisors of `standard_features` and `standard_descriptions`."""
    fixed = centres(task)
    deviations = task.features[task.rows] - fixed["feature_centre"][None]
    variances = masked_mean(deviations**2, task.mask)
    return fixed | {
        # A feature that hardly varies in training must not be blown up where it does vary.
        "feature_spread": nonzero(jnp.sqrt(variances + 0.1 * variances.mean())),
        "description_spread": nonzero(jnp.sqrt(task.classes.seen.var(axis=0).mean())),
    }


def standard_features(
    weights: Weights, features: Float[Array, "samples features"]
) -> Float[Array, "samples features"]:
    """Each feature centred, and of about unit variance."""
    return (features - weights["feature_centre"][None]) / weights["feature_spread"][None]


def standard_descriptions(
    weights: Weights, descriptions: Float[Array, "classes attributes"]
) -> Float[Array, "classes attributes"]:
    """Centred, with a mean variance of 1. The attributes keep their relative sizes."""
    return (descriptions - weights["description_centre"][None]) / weights["description_spread"]
