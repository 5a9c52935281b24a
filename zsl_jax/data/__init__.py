"""Data sets, and a reader for each form of file. Nothing here imports JAX."""

from zsl_jax.data.cells import write_rows
from zsl_jax.data.class_table import read_class_table
from zsl_jax.data.classes import read_class_list, read_classes
from zsl_jax.data.convert import save
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.downloads import download
from zsl_jax.data.labels import UNLABELLED
from zsl_jax.data.loading import load
from zsl_jax.data.names import match_classes, split_list
from zsl_jax.data.stream import FeatureStream, holds_features, open_features

__all__ = [
    "UNLABELLED",
    "Dataset",
    "FeatureStream",
    "download",
    "holds_features",
    "load",
    "match_classes",
    "open_features",
    "read_class_list",
    "read_class_table",
    "read_classes",
    "save",
    "split_list",
    "write_rows",
]
