"""Figures quoted from the papers, and how to know the official data that they belong to."""

from pathlib import Path

import numpy as np
from pymatreader import read_mat

from zsl_jax import Dataset
from zsl_jax.data import download

# Samples in all, and seen and unseen classes (Xian et al., 2018).
_OFFICIAL = {
    (30_475, 40, 10): "AwA1",
    (37_322, 40, 10): "AwA2",
    (11_788, 150, 50): "CUB",
    (14_340, 645, 72): "SUN",
    (15_339, 20, 12): "aPY",
    (8_189, 82, 20): "FLO",
}
_ATTRIBUTES = {"AwA1": 85, "AwA2": 85, "CUB": 312, "SUN": 102, "aPY": 64, "FLO": 1024}

# zsl and uncalibrated h. From Tables 1 to 3 of arXiv 2112.03134, but for the class-encoder's, which
# are from arXiv 2005.04492. The first paper's AwA2 figure is its model without L_SPCE.
QUOTED: dict[str, dict[str, tuple[float | None, float | None]]] = {
    "prototypical": {
        "AwA1": (None, 59.0),
        "AwA2": (64.6, 61.6),
        "CUB": (57.6, 46.7),
        "SUN": (62.1, 39.5),
        "aPY": (44.7, 39.2),
    },
    "prototypical-gan": {
        "AwA2": (None, 67.2),
        "CUB": (None, 53.9),
        "SUN": (None, 42.3),
        "aPY": (None, 45.2),
    },
    "dcn": {"AwA2": (None, 39.1), "CUB": (None, 38.7), "SUN": (None, 30.2), "aPY": (None, 23.9)},
    "fclswgan": {"AwA2": (None, 59.4), "CUB": (None, 49.7), "SUN": (None, 39.4)},
    "eszsl": {"AwA2": (58.6, None), "CUB": (53.9, None), "SUN": (54.5, None), "aPY": (38.3, None)},
    "class-encoder": {"CUB": (None, 40.3), "FLO": (None, 45.5)},
}


def benchmark_name(data: Dataset) -> str | None:
    """The benchmark whose samples and classes these are, whatever the features."""
    return _OFFICIAL.get((len(data.labels), len(data.seen), len(data.unseen)))


def official_release(data: Dataset, source: str) -> str | None:
    """The split's release, if the data is the benchmark's own res101.mat and att_splits.mat."""
    name = benchmark_name(data)
    if name is None or (data.features.shape[1], data.descriptions.shape[1]) != (
        2048,
        _ATTRIBUTES[name],
    ):
        return None
    folder = Path(source) if Path(source).exists() else download(source)
    if not (folder / "res101.mat").is_file():
        return None
    splits = read_mat(folder / "att_splits.mat", ["val_loc", "test_seen_loc"])
    if "val_loc" not in splits:
        return "unknown release"
    # Only in the first release do the validation classes keep their seen test images.
    is_first = np.isin(splits["val_loc"], splits["test_seen_loc"]).any()
    return "first release" if is_first else "second release"
