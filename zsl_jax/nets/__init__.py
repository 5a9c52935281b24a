"""The networks, as Flax linen modules."""

from zsl_jax.nets.mlp import PrototypeMLP

__all__ = ["PrototypeMLP"]
