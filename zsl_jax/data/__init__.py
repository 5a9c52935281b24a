"""Data sets, and a reader for each form of file. Nothing here imports JAX."""

from zsl_jax.data.dataset import Dataset
from zsl_jax.data.labels import UNLABELLED
from zsl_jax.data.loading import load
from zsl_jax.data.names import match_classes

__all__ = ["UNLABELLED", "Dataset", "load", "match_classes"]
