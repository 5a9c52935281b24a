"""The networks, as Flax linen modules."""

from zsl_jax.nets.class_encoder import LinearClassifier as LinearClassifier
from zsl_jax.nets.class_encoder import SemanticEncoder as SemanticEncoder
from zsl_jax.nets.class_encoder import VisualAutoencoder as VisualAutoencoder
from zsl_jax.nets.cvae import CVAE as CVAE
from zsl_jax.nets.gan import Critic as Critic
from zsl_jax.nets.gan import Generator as Generator
from zsl_jax.nets.mlp import PrototypeMLP as PrototypeMLP

__all__ = [name for name, value in dict(globals()).items() if callable(value)]
