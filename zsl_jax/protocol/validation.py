"""Judging a fit on its fold's held-out rows, and telling a failed fit from a weak one."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from zsl_jax.contracts import History, Method, Metrics, Task, Weights
from zsl_jax.core.calibration import calibrate, fit_calibration, score_spread, standard_scores
from zsl_jax.core.metrics import gzsl_metrics, per_class_accuracy
from zsl_jax.core.shapes import Features, Labels, SampleMask, Scores, SeenMask
from zsl_jax.inference import Scorer, infer
from zsl_jax.protocol.splits import Holdout

FIGURES = ("zsl", "unseen", "seen", "h", "ausuc")


def judge(method: Method, weights: Weights, task: Task, holdout: Holdout) -> Metrics:
    """Works on the host, for a closed form, as it does inside an epoch's compiled program."""
    features = task.features[holdout.rows], task.features[holdout.probe_rows]
    return _judge_features(method, weights, jnp.concatenate(features, dtype=float), holdout)


@jax.jit
def _judge_features(
    method: Method, weights: Weights, features: Features, holdout: Holdout
) -> Metrics:
    seen = holdout.classes.is_seen
    scorer = Scorer(method, weights, holdout.classes, jnp.arange(len(seen)))
    scores, probe = jnp.split(infer(scorer, features).raw, [len(holdout.rows)])
    health = training_figures(probe, holdout.probe_labels, seen)
    standard = standard_scores(scores, seen, health["spread"])
    return health | calibrated_figures(standard, holdout.labels, seen, holdout.mask)


def calibrated_figures(
    scores: Scores, labels: Labels, seen: SeenMask, mask: SampleMask | None = None
) -> Metrics:
    """The calibration that held-out standard scores call for, and their figures under it."""
    calibration = fit_calibration(scores, labels, seen, mask)
    figures = gzsl_metrics(calibrate(scores, seen, calibration), labels, seen, mask)
    return figures | calibration._asdict()


@jax.jit
def training_figures(scores: Scores, labels: Labels, seen: SeenMask) -> Metrics:
    """What a fit's scores on its own training rows say of it."""
    predicted = jnp.where(seen[None], scores, -jnp.inf).argmax(axis=1)
    return {
        "spread": jnp.where(jnp.isfinite(scores).all(), score_spread(scores, seen), jnp.nan),
        "training_accuracy": per_class_accuracy(predicted, labels, len(seen)),
    }


def is_at_chance(training_accuracy: float, seen_classes: int) -> bool:
    return seen_classes > 1 and training_accuracy <= 1.25 * 100 / seen_classes + 1


def failure(history: History, seen_classes: int) -> str | None:
    """Why a fit gives no result, in words; or None if it is sound."""
    losses, spreads = history.get("loss", []), history["spread"]
    if not np.isfinite(losses).all():
        return f"its loss stopped being a finite number in epoch {np.isfinite(losses).argmin() + 1}"
    if not all(map(math.isfinite, spreads)):
        return "its scores are not finite numbers"
    if spreads[-1] == 0 and seen_classes > 1:
        return "it gives every class the same score"
    if not losses:
        return None
    first = history["first_loss"][0]
    if losses[-1] > first + 2 * abs(first) + 1:
        return f"its loss rose from {first:.3g} to {losses[-1]:.3g}"
    at_chance = is_at_chance(history["training_accuracy"][-1], seen_classes)
    if at_chance and max(losses) > first + abs(first) / 4:
        return (
            f"its loss rose from {first:.3g} to {max(losses):.3g}, "
            "and it does no better than chance on its own training samples"
        )
    return None
