"""Judging a fit on its fold's held-out rows, and telling a failed fit from a weak one."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from zsl_jax.contracts import History, Method, Metrics, Task, Weights
from zsl_jax.core.calibration import (
    OWN_SHARE,
    calibrate,
    fit_calibration,
    score_spread,
    standard_scores,
)
from zsl_jax.core.metrics import finalists, gzsl_metrics, per_class_accuracy
from zsl_jax.core.shapes import Features, Labels, SampleMask, Scalar, Scores, SeenMask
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
    accuracy = _accuracy_among_seen(probe, holdout.probe_labels, seen)
    figures = held_out_figures(scores, holdout.labels, seen, holdout.mask)
    return figures | {"training_accuracy": accuracy}


@jax.jit
def held_out_figures(raw: Scores, labels: Labels, seen: SeenMask, mask: SampleMask) -> Metrics:
    """A fold's figures under its own best calibration, and each sample's part of `HeldOut`."""
    spread = jnp.where(jnp.isfinite(raw).all(), score_spread(raw, seen, mask), jnp.nan)
    scores = standard_scores(raw, seen, spread, OWN_SHARE)
    calibration, best = fit_calibration(scores, labels, seen, mask), finalists(scores, seen)
    figures = gzsl_metrics(calibrate(scores, seen, calibration), labels, seen, mask)
    return (
        figures
        | calibration._asdict()
        | {
            "spread": spread,
            "seen_score": best.seen_score,
            "unseen_score": best.unseen_score,
            "own_score": scores[jnp.arange(len(labels)), labels],
            "is_right": (best.seen_class == labels) | (best.unseen_class == labels),
        }
    )


@jax.jit
def training_figures(scores: Scores, labels: Labels, seen: SeenMask) -> Metrics:
    """What a fit's scores on its own training rows say of it."""
    return {
        "spread": jnp.where(jnp.isfinite(scores).all(), score_spread(scores, seen), jnp.nan),
        "training_accuracy": _accuracy_among_seen(scores, labels, seen),
    }


def _accuracy_among_seen(scores: Scores, labels: Labels, seen: SeenMask) -> Scalar:
    return per_class_accuracy(finalists(scores, seen).seen_class, labels, len(seen))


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
    # A rising loss alone proves nothing: a generator's rises as its critic learns.
    first, accuracies = history["first_loss"][0], history["training_accuracy"]
    has_risen = max(losses) > first + abs(first) / 4
    if has_risen and is_at_chance(accuracies[-1], seen_classes):
        ending = "it does no better than chance on its own training samples"
    elif losses[-1] > first + 2 * abs(first) + 1 and accuracies[-1] < max(accuracies) / 2:
        ending = "it has lost half of its accuracy on its own training samples"
    else:
        return None
    return f"its loss rose from {first:.3g} to {max(losses):.3g}, and {ending}"
