"""The look at the test set: its figures, and each sample's prediction."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from zsl_jax.contracts import as_host
from zsl_jax.core.calibration import Calibration, calibrate, standard_scores
from zsl_jax.core.metrics import (
    Finalists,
    expected_calibration_error,
    finalist_metrics,
    finalists,
)
from zsl_jax.model import Model


class Scored(NamedTuple):
    figures: dict[str, float]
    predictions: dict[str, np.ndarray]


def score_model(
    model: Model,
    features: Float[np.ndarray, "all_rows features"],
    rows: Int[np.ndarray, " samples"],
    labels: Int[np.ndarray, " samples"],
) -> Scored:
    """`labels` number the classes as the model does."""
    batches = (
        model.scores(features[rows[start : start + model.batch_size]], calibrated=False)
        for start in range(0, len(rows), model.batch_size)
    )
    return score_batches(batches, labels, model.seen, model.spread, model.calibration)


def score_batches(
    raw_scores: Iterable[Float[np.ndarray, "batch classes"]],
    labels: Int[np.ndarray, " samples"],
    seen: Bool[np.ndarray, " classes"],
    spread: float,
    calibration: Calibration,
) -> Scored:
    reduced = [_reduce(scores, seen, spread, calibration) for scores in raw_scores]
    raw, best, probability = jax.tree.map(lambda *parts: np.concatenate(parts), *reduced)
    figures, predicted = _figures(raw, best, probability, labels, seen)
    order = ("zsl", "unseen", "seen", "h", "ausuc", "raw_unseen", "raw_seen", "raw_h", "ece")
    return Scored(
        {name: float(figures[name]) for name in order},
        {**as_host(predicted), "probability": probability, **best._asdict()},
    )


@jax.jit
def _reduce(
    raw: Float[Array, "batch classes"],
    seen: Bool[Array, " classes"],
    spread: Float[Array, ""],
    calibration: Calibration,
) -> tuple[Finalists, Finalists, Float[Array, " batch"]]:
    logits = calibrate(standard_scores(raw, seen, spread), seen, calibration)
    return finalists(raw, seen), finalists(logits, seen), jax.nn.softmax(logits).max(axis=1)


@jax.jit
def _figures(
    raw: Finalists,
    best: Finalists,
    probability: Float[Array, " samples"],
    labels: Int[Array, " samples"],
    seen: Bool[Array, " classes"],
) -> tuple[dict[str, Float[Array, ""]], dict[str, Int[Array, " samples"]]]:
    figures = finalist_metrics(best, labels, seen)
    uncalibrated = finalist_metrics(raw, labels, seen)
    figures |= {f"raw_{name}": uncalibrated[name] for name in ("unseen", "seen", "h")}
    figures["ece"] = expected_calibration_error(probability, jnp.equal(best.winner, labels))
    return figures, {"predicted": best.winner, "raw_predicted": raw.winner}
