"""`fused`, which also learns from unlabelled samples, with or without any label.

The pool's samples join their likeliest classes, in part, and the means and the covariance are
fitted again. Only a pool that looks even is drawn toward equal shares, and only part of the way.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from zsl_jax.contracts import Classes, Method, Stage, Task, Weights
from zsl_jax.core.propagation import (
    absence_bias,
    evening_bias,
    evenness,
    mutual_neighbours,
    propagate,
)
from zsl_jax.core.regression import Matrix, unit_rows
from zsl_jax.methods.fused import Fused, name_weight_option
from zsl_jax.options import group, option
from zsl_jax.scorers import (
    Scorer,
)
from zsl_jax.stages.moments import Covariance, one_hot
from zsl_jax.stages.named_means import NamedMeans
from zsl_jax.training.pool import pool_option

_MOST_POOL_ROWS = 20_000
_SHARPNESS = 3.5
_NEIGHBOURS, _LINK_WEIGHT = 5, 2
_SURE = 50
_EVEN = (0.62, 0.8)
_TELLING_CLASS_SIZE = 5
_LEAST_MEMBERSHIP = 0.05

_scores = jax.jit(Fused.scores)


class Start(Fused):
    """The pool moves the means to where the classes lie, so the names need less of a say."""

    name_weight: float = name_weight_option(0.05, 0.01, 0.02)


class FusedTransductive(Method):
    """The fused closed form, whose means and covariance then follow the unlabelled samples."""

    name = "fused-transductive"
    setting = "transductive"
    default_folds = 4
    needs_names = teachable = True
    needs_labels = needs_calibration = False

    inductive: Fused = group(Start(means=NamedMeans(3.0)))
    pool: str = pool_option()
    pool_weight: float = option(
        0.5, "What an unlabelled sample is worth, against a labelled one.", high=1, search=(0.1, 1)
    )
    balance: float = option(
        0.6, "From 0 to 1: the pull toward equal shares, in a pool that looks even.", high=1
    )
    iterations: int = option(3, "Rounds of guessing and fitting.", high=100)

    def earlier(self) -> tuple[Stage, ...]:
        return (self.inductive,)

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        weights = task.earlier[Fused.name]
        labelled, classes = Covariance(**weights["statistics"]), len(task.classes.names)
        pool = _unit_features(task, _thinned(task.pool[: task.pool_count]))
        first = len(task.classes.seen) if self.pool == "unseen" else 0
        # Labelled samples are neighbours too, whose class is sure.
        anchors = _thinned(np.arange(0 if first else int(task.count)))
        sure = _SURE * one_hot(np.asarray(task.labels)[anchors], classes - first).toarray()
        scores = self._pool_scores(weights, pool, task)[:, first:]
        absence = absence_bias(scores)
        nodes = np.concatenate([pool, _unit_features(task, task.rows[anchors])])
        links = _LINK_WEIGHT * mutual_neighbours(nodes, _NEIGHBOURS)
        pull = self.balance * np.interp(evenness(scores), _EVEN, (0, 1)).item()
        pull *= min(len(pool) / scores.shape[1] / _TELLING_CLASS_SIZE, 1) ** 2
        # A pool with a sample or two for each class says less than the names do.
        more = min(0.6 * classes / (len(pool) + int(task.count)), 0.3)
        factor = 1 + more / self.inductive.name_weight
        for _ in range(self.iterations):
            logits = _SHARPNESS * scores / (_spread(scores) or 1) + absence
            bias = evening_bias(logits, pull)
            guessed = propagate(np.concatenate([logits + bias, sure]), links)[: len(pool)]
            members = np.pad(guessed * (guessed > _LEAST_MEMBERSHIP), ((0, 0), (first, 0)))
            covariance = labelled.with_samples(pool, self.pool_weight * members)
            weights = self.inductive.means.fit(covariance, task.classes, factor)
            scores = self._pool_scores(weights, pool, task)[:, first:]
        lift = (bias + absence - absence.max()) * _spread(scores) / _SHARPNESS
        weights["rows"]["offsets"][first:] -= lift
        scores = scores + lift
        shares = np.bincount(first + scores.argmax(axis=1), minlength=classes) / len(pool)
        return weights | {"pool_shares": shares.astype(np.float32)}

    def scorer(self, weights: Weights, classes: Classes) -> Scorer:
        return self.inductive.scorer(weights, classes)

    def add_classes(self, weights: Weights, classes: Classes) -> Weights:
        return self.inductive.add_classes(weights, classes)

    def diagnose(self, weights: Weights) -> Weights:
        return {"pool_shares": weights["pool_shares"]}

    def _pool_scores(self, weights: Weights, pool: Matrix, task: Task) -> Matrix:
        # Padded as the task's pool is, so that all the folds share one compiled program.
        padding = min(len(task.pool), _MOST_POOL_ROWS) - len(pool)
        used = {name: weights[name] for name in ("whitening", "middle", "rows", "floor")}
        scores = _scores(self.inductive, used, np.pad(pool, ((0, padding), (0, 0))), task.classes)
        return np.asarray(scores)[: len(pool)]


def _thinned(places: Any) -> Int[np.ndarray, " kept"]:
    return places[:: max(-(-len(places) // _MOST_POOL_ROWS), 1)]


def _unit_features(task: Task, rows: Any) -> Matrix:
    return unit_rows(np.asarray(task.features[rows], np.float32))


def _spread(scores: Matrix) -> float:
    return float(np.sqrt(scores.var(axis=1).mean()))
