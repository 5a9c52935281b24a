"""Pieces that the networks share."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, PRNGKeyArray

# Within ±1/√inputs, as in PyTorch, whose start the papers' learning rates assume.
UNIFORM = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def dense(
    inputs: Float[Array, "*batch inputs"],
    size: int,
    name: str,
    precision: str,
    kernel_init: nn.initializers.Initializer = UNIFORM,
) -> Float[Array, "*batch size"]:
    """A layer of the enclosing module. Its product is taken in `precision`, its output float32."""
    layer = nn.Dense(size, dtype=jnp.dtype(precision), kernel_init=kernel_init, name=name)
    return layer(inputs).astype(jnp.float32)


def dropout(
    key: PRNGKeyArray, inputs: Float[Array, "*shape"], rate: Float[Array, ""] | float
) -> Float[Array, "*shape"]:
    """Dropout at a rate that may be traced, rounded down to 1/256: a unit costs 8 random bits."""
    words = jax.random.bits(key, (math.ceil(inputs.size / 4),), jnp.uint32)
    draws = jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[: inputs.size]
    dropped = jnp.floor(rate * 256)
    return jnp.where(draws.reshape(inputs.shape) >= dropped, inputs * (256 / (256 - dropped)), 0)
