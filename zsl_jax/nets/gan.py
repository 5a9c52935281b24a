"""The generator and the critic of f-CLSWGAN (Xian et al., CVPR 2018)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zsl_jax.core.shapes import Descriptions, Features
from zsl_jax.nets.layers import dense

_START = nn.initializers.normal(0.02)


class Generator(nn.Module):
    """Noise and a description to features. `nonnegative` ends it in ReLU, as published."""

    features: int
    hidden: int = 4096
    nonnegative: bool = True
    precision: str = "float32"

    @nn.compact
    def __call__(self, noise: Float[Array, "rows noise"], descriptions: Descriptions) -> Features:
        inputs = jnp.concatenate([noise, descriptions], axis=1)
        hidden = nn.leaky_relu(dense(inputs, self.hidden, "hidden", self.precision, _START), 0.2)
        features = dense(hidden, self.features, "output", self.precision, _START)
        return nn.relu(features) if self.nonnegative else features


class Critic(nn.Module):
    """A score for how real features look, given the description of their class."""

    hidden: int = 4096
    precision: str = "float32"

    @nn.compact
    def __call__(self, features: Features, descriptions: Descriptions) -> Float[Array, " rows"]:
        # A layer on each half is one layer on both. Apart, the descriptions' half is computed once
        # for real, generated and mixed features, and stays out of the penalty's second derivative.
        hidden = dense(features, self.hidden, "of_features", self.precision, _START)
        hidden += dense(descriptions, self.hidden, "of_descriptions", self.precision, _START)
        return dense(nn.leaky_relu(hidden, 0.2), 1, "output", self.precision, _START)[:, 0]
