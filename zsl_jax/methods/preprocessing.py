"""Statistics of a task's training rows and seen descriptions, and the scalings built on them."""

from jax import Array
from jaxtyping import Float

from zsl_jax.contracts import Task, Weights
from zsl_jax.core.numerics import masked_mean, unit_length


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
