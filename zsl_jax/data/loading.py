"""From DATA and the options that go with it to a Dataset."""

import os
from collections.abc import Iterable
from pathlib import Path

from zsl_jax.data.benchmark import read_benchmark
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.glyphs import draw_glyphs
from zsl_jax.data.labels import split_rows

PathLike = str | os.PathLike[str]


def load(
    source: PathLike | None = None,
    *,
    features: PathLike | None = None,
    classes: PathLike | None = None,
    unseen: str | Iterable[str] | None = None,
) -> Dataset:
    """Read the built-in `glyphs` or a benchmark folder."""
    if source in (None, "glyphs"):
        name, contents = "glyphs", draw_glyphs()
    else:
        path = Path(source)
        name = path.resolve().name
        contents = read_benchmark(path, features and Path(features), classes and Path(classes))
    train_rows, test_rows = split_rows(
        contents.labels, contents.split, unseen, contents.class_names
    )
    return Dataset(
        name,
        contents.features,
        contents.labels,
        contents.descriptions,
        contents.class_names,
        train_rows,
        test_rows,
        contents.validation_classes,
    )
