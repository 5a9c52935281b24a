"""This project's own closed form, kin to EXEM and GFZSL.

All classes share one covariance, so after whitening only their means differ. Kernel ridge
regression predicts those from the descriptions, and the smallest angle to a mean wins.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from zsl_jax.contracts import Classes, Lesson, Method, Metrics, Stage, Task, Weights
from zsl_jax.core.numerics import unit_length
from zsl_jax.core.regression import Matrix, sample_share, unit_rows
from zsl_jax.core.shapes import Features, Prototypes, Scores
from zsl_jax.options import option
from zsl_jax.stages.class_means import LENGTHS, RIDGES, fit_means, predicted_means
from zsl_jax.stages.moments import Covariance, Moments, one_hot, prepared_rows
from zsl_jax.training.preprocessing import Preprocessing

_NEIGHBOURS = 3
_LEAD_TAKEN = 0.25


class Gaussian(Method):
    """A closed form: whitening, and class means that are regressed from the descriptions."""

    name = "gaussian"
    default_folds = 5

    shrinkage: float = option(
        None,
        "How far the covariance is drawn toward a multiple of the identity.",
        positive=True,
        high=1,
        candidates=(0.5, 0.02, 0.1, 0.3, 0.7, 0.9),
        search=(0.02, 1),
    )
    length: float = option(
        None, "The kernel's length.", positive=True, candidates=LENGTHS, chosen_in_fit=True
    )
    ridge: float = option(
        None, "The regression's ridge.", positive=True, candidates=RIDGES, chosen_in_fit=True
    )
    smoothing: float = option(
        0.5, "How far a seen mean moves toward its regressed value.", high=1, search=(0, 1)
    )
    crowding: float = option(
        0.2, "The penalty on a predicted mean for lying close to seen ones.", search=(0, 0.5)
    )

    def earlier(self) -> tuple[Stage, ...]:
        return (Moments(),)

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        return _fit(self, task.earlier[Moments.name], np.asarray(task.classes.seen))

    def add_samples(self, weights: Weights, lesson: Lesson) -> Weights:
        seen = np.asarray(lesson.classes.seen)
        old = Covariance.kept_in(weights).reordered(lesson.old_places[: len(seen)])
        rows = prepared_rows("unit", old.centre, lesson.features)
        return _fit(self, old.with_samples(rows, one_hot(lesson.labels, len(seen))), seen)

    def chosen_options(self, weights: Weights) -> Metrics:
        return {name: weights["regression"]["fit"][name] for name in ("length", "ridge")}

    def scores(self, weights: Weights, features: Features, classes: Classes) -> Scores:
        """Classes past those that `weights` has means for get predicted ones."""
        known, samples = weights["means"], directions(weights, features)
        predicted = unit_length(predicted_means(weights["regression"], classes.all[len(known) :]))
        penalty = self.crowding * _crowdedness(predicted, known[: len(classes.seen)])
        offsets = weights.get("offsets", jnp.zeros(1))  # format 1 has none
        return jnp.concatenate(
            [samples @ known.T - offsets[None], samples @ predicted.T - penalty[None]], axis=1
        )


def directions(weights: Weights, features: Features) -> Features:
    """Whitened samples, as seen from the middle of the seen classes."""
    prepared = Preprocessing.of(weights).centred_features(features)
    return unit_length(prepared @ weights["whitening"] - weights["middle"][None])


def _fit(method: Gaussian, moments: Covariance, descriptions: Matrix) -> Weights:
    scale, share = moments.whitening_scale(method.shrinkage), sample_share(moments.sizes)
    whitened = moments.rotated_means * scale
    middle = share @ whitened / share.sum()
    means, known = unit_rows(whitened - middle), np.isfinite(descriptions).all(axis=1)
    given = descriptions[known], means[known], moments.sizes[known]
    regression, fit = fit_means(*given, method.length, method.ridge)
    own = share[known, None]
    residuals = fit.ridge * np.median(own) / own * fit.coefficients
    smoothed = unit_rows(means[known] - method.smoothing * residuals)
    means[known] = unit_rows(own * smoothed + (1 - own) * unit_rows(fit.left_out))
    return {
        **Preprocessing(moments.centre).weights,
        "statistics": moments.statistics,
        "whitening": moments.axes * scale,
        "middle": middle,
        "means": means,
        # Samples lie nearer to a mean that was measured, the more so the more samples it had.
        "offsets": _LEAD_TAKEN * (1 - fit.merit) * np.where(known, share, 1),
        "regression": regression,
    }


def _crowdedness(means: Prototypes, seen: Float[Array, "seen size"]) -> Float[Array, " classes"]:
    """How much closer each mean is to its nearest seen means than those are to one another.

    A prediction that copies a seen class would otherwise take that class's samples.
    """
    count = min(_NEIGHBOURS, len(seen) - 1)
    if not count:
        return jnp.zeros(len(means))
    usual = jax.lax.top_k(seen @ seen.T, count + 1)[0][:, 1:].mean()
    return jax.lax.top_k(means @ seen.T, count)[0].mean(axis=1) - usual
