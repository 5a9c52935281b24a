"""The networks of the class-encoder (arXiv 2005.04492)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zsl_jax.core.numerics import inner_products
from zsl_jax.core.shapes import Descriptions, Embeddings, Features
from zsl_jax.nets.layers import UNIFORM, dense


class VisualAutoencoder(nn.Module):
    """f_v, one layer with ReLU, and its linear decoder. A `tied` decoder shares f_v's matrix."""

    features: int
    latent: int = 1000
    tied: bool = False
    precision: str = "float32"

    def setup(self) -> None:
        self.kernel = self.param("kernel", UNIFORM, (self.features, self.latent))
        self.bias = self.param("bias", nn.initializers.zeros, (self.latent,))
        self.decoder_bias = self.param("decoder_bias", nn.initializers.zeros, (self.features,))
        if not self.tied:
            self.decoder_kernel = self.param(
                "decoder_kernel", UNIFORM, (self.latent, self.features)
            )

    def __call__(self, features: Features) -> Features:
        return self.decode(self.encode(features))

    def encode(self, features: Features) -> Embeddings:
        return nn.relu(inner_products(features, self.kernel.T, self.precision) + self.bias[None])

    def decode(self, latents: Embeddings) -> Features:
        rows = self.kernel if self.tied else jnp.transpose(self.decoder_kernel)
        return inner_products(latents, rows, self.precision) + self.decoder_bias[None]


class SemanticEncoder(nn.Module):
    """f_s: two layers with ReLU, from a class description to the latent space."""

    latent: int = 1000
    hidden: int = 750
    precision: str = "float32"

    @nn.compact
    def __call__(self, descriptions: Descriptions) -> Embeddings:
        hidden = nn.relu(dense(descriptions, self.hidden, "hidden", self.precision))
        return nn.relu(dense(hidden, self.latent, "output", self.precision))


class LinearClassifier(nn.Module):
    """The logits of a softmax layer."""

    classes: int
    precision: str = "float32"

    @nn.compact
    def __call__(self, inputs: Float[Array, "rows inputs"]) -> Float[Array, "rows classes"]:
        return dense(inputs, self.classes, "output", self.precision)
