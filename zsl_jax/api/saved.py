"""Opening a finished run, and scoring data with it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, Num

from zsl_jax.api.training import DataLike, as_dataset
from zsl_jax.data import UNLABELLED, Dataset
from zsl_jax.data.columns import match_columns
from zsl_jax.data.names import match_classes
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.model import Model
from zsl_jax.protocol.scoring import score_model
from zsl_jax.runs.files import strict_json
from zsl_jax.runs.results import by_seed
from zsl_jax.runs.run import Run, read_run


def load_run(folder: str | os.PathLike[str]) -> Run:
    """A finished run folder. Its models are read when they are asked for."""
    return read_run(Path(folder))


def load_model(folder: str | os.PathLike[str], seed: int | None = None) -> Model:
    """One seed's model from a run folder; by default the first."""
    return load_run(folder).model(seed)


def evaluate(run: Run | str | os.PathLike[str], data: DataLike) -> dict[str, list[Any]]:
    """Every seed's figures on the data's test samples, or on all its labelled ones if it has none.

    Nothing is fitted. Classes are matched to the run's by name, and keep the run's descriptions.
    """
    run, data = run if isinstance(run, Run) else load_run(run), as_dataset(data)
    rows = data.test_rows if len(data.test_rows) else np.flatnonzero(data.labels != UNLABELLED)
    if not len(rows):
        raise ZslError(f"{data.name} has no labelled sample to score. Use zsl predict.")
    _warn_of_training_samples(run, data)
    present, labels = np.unique(data.labels[rows], return_inverse=True)
    features, rows = _as_trained(run.model(), data, rows)
    figures = []
    for seed in run.results["seeds"]:
        model = run.model(seed)
        names = [data.class_names[label] for label in present]
        ids = match_classes(names, model.class_names, f"{data.name}, against the run's classes")
        figures.append(score_model(model, features, rows, ids[labels]).figures)
    return strict_json(by_seed(figures))


def _warn_of_training_samples(run: Run, data: Dataset) -> None:
    trained = run.results["data"]
    is_same = (trained["name"], trained["samples"]) == (data.name, len(data.labels))
    if is_same and not len(data.test_rows):
        warn(
            f"{data.name} seems to be the training data, and has no test split, so these figures "
            f"include the samples that were trained on. If training had {argument('--unseen')}, "
            "give it again."
        )


def _as_trained(
    model: Model, data: Dataset, rows: Int[np.ndarray, " samples"]
) -> tuple[Num[np.ndarray, "all_rows features"], Int[np.ndarray, " samples"]]:
    """Features whose columns stand in the model's order, and the places of `rows` in them."""
    model.require_encoder(data.encoder, data.name)
    order = match_columns(data.feature_names, model.feature_names, data.name)
    if order is None:
        model.require_width(data.features.shape[1], data.name)
        return data.features, rows
    return data.features[rows[:, None], order], np.arange(len(rows))
