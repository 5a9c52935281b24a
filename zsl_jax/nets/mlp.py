"""Networks of one hidden layer."""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from zsl_jax.core.shapes import Scalar
from zsl_jax.nets.layers import dense, dropout
from zsl_jax.scorers import Activation, Dense, Layer


class PrototypeMLP(nn.Module):
    """ψ of arXiv 2112.03134: a hidden layer with LeakyReLU and dropout, then an output in tanh."""

    size: int
    hidden: int = 2048
    precision: str = "float32"

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "rows inputs"],
        *,
        dropout_key: PRNGKeyArray | None = None,
        dropout_rate: Scalar | float = 0.5,
    ) -> Float[Array, "rows size"]:
        """Units drop out only when a key is given."""
        hidden = nn.leaky_relu(dense(inputs, self.hidden, "hidden", self.precision))
        if dropout_key is not None:
            hidden = dropout(dropout_key, hidden, dropout_rate)
        return jnp.tanh(dense(hidden, self.size, "output", self.precision))

    @nn.nowrap
    def layers(self, params: Any, key: PRNGKeyArray | None, rate: Any) -> tuple[Layer, ...]:
        """The same network as a scorer's layers."""
        first, last = (Dense(**params[n], precision=self.precision) for n in ("hidden", "output"))
        drop = [] if key is None else [functools.partial(dropout, key, rate=rate)]
        return first, Activation("leaky_relu"), *drop, last, Activation("tanh")


class TwoLayers(nn.Module):
    """A hidden layer with ReLU, then a linear output."""

    size: int
    hidden: int
    precision: str = "float32"

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "rows inputs"],
        dropout_key: PRNGKeyArray | None = None,
        dropout_rate: Scalar | float = 0.0,
    ) -> Float[Array, "rows size"]:
        hidden = nn.relu(dense(inputs, self.hidden, "hidden", self.precision))
        if dropout_key is not None:
            hidden = dropout(dropout_key, hidden, dropout_rate)
        return dense(hidden, self.size, "output", self.precision)
