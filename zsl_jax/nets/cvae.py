"""The conditional VAE of arXiv 2005.04492, whose latent space is the description space."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from zsl_jax.core.latent_losses import conditional_kl
from zsl_jax.core.shapes import Descriptions, Features
from zsl_jax.nets.mlp import TwoLayers


class CVAE(nn.Module):
    """A sample of class y has the prior N(a_y, I), so its code is a description of its own.

    Give it descriptions of about unit variance, or the prior's noise drowns them.
    """

    features: int
    attributes: int
    hidden: int = 512
    precision: str = "float32"

    def setup(self) -> None:
        self.encoder = TwoLayers(2 * self.attributes, self.hidden, self.precision)
        self.decoder = TwoLayers(self.features, self.hidden, self.precision)

    def __call__(
        self, features: Features, descriptions: Descriptions, key: PRNGKeyArray
    ) -> tuple[Features, Float[Array, " rows"]]:
        """The reconstruction from a sampled code, and each sample's KL term."""
        mean, log_variance = self.encode(features)
        codes = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
        return self.decode(codes), conditional_kl(mean, log_variance, descriptions)

    def encode(self, features: Features) -> tuple[Descriptions, Descriptions]:
        """The mean and the log-variance of each sample's code."""
        mean, log_variance = jnp.split(self.encoder(features), 2, axis=-1)
        return mean, log_variance

    def decode(self, codes: Descriptions) -> Features:
        return self.decoder(codes)

    def describe(self, features: Features) -> Descriptions:
        """Each sample's own description: the mean of its code."""
        return self.encode(features)[0]
