"""The networks, as Flax linen modules."""

from zsl_jax.nets.class_encoder import LinearClassifier, SemanticEncoder, VisualAutoencoder
from zsl_jax.nets.cvae import CVAE
from zsl_jax.nets.gan import Critic, Generator
from zsl_jax.nets.mlp import PrototypeMLP

__all__ = [
    "CVAE",
    "Critic",
    "Generator",
    "LinearClassifier",
    "PrototypeMLP",
    "SemanticEncoder",
    "VisualAutoencoder",
]
