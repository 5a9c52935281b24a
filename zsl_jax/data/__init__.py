"""Data sets, and a reader for each form of file. Nothing here imports JAX."""

from zsl_jax.data.classes import read_classes
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.downloads import download
from zsl_jax.data.io.dispatch import save
from zsl_jax.data.labels import UNLABELLED
from zsl_jax.data.loading import load

__all__ = ["UNLABELLED", "Dataset", "download", "load", "read_classes", "save"]
