"""This project's own closed form, kin to EXEM and GFZSL.

All classes share one covariance, so after whitening only their means differ. Kernel ridge
regression predicts those from the descriptions, and the smallest angle to a mean wins.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from zsl_jax.contracts import Classes, Method, Metrics, Stage, Task, Weights
from zsl_jax.core.numerics import nonzero, unit_length
from zsl_jax.core.shapes import Features, Prototypes, Scores
from zsl_jax.options import option
from zsl_jax.stages.class_means import LENGTHS, RIDGES, fit_means, predicted_means
from zsl_jax.stages.moments import Covariance, Moments
from zsl_jax.training.preprocessing import Preprocessing

_NEIGHBOURS = 3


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
        return _fit(self, task.earlier[Moments.name], task.classes.seen)

    def chosen_options(self, weights: Weights) -> Metrics:
        return {name: weights["regression"]["fit"][name] for name in ("length", "ridge")}

    def scores(self, weights: Weights, features: Features, classes: Classes) -> Scores:
        """Classes past those that `weights` has means for get predicted ones."""
        known, samples = weights["means"], directions(weights, features)
        predicted = unit_length(predicted_means(weights["regression"], classes.all[len(known) :]))
        penalty = self.crowding * _crowdedness(predicted, known[: len(classes.seen)])
        return jnp.concatenate([samples @ known.T, samples @ predicted.T - penalty[None]], axis=1)


def directions(weights: Weights, features: Features) -> Features:
    """Whitened samples, as seen from the middle of the seen classes."""
    prepared = Preprocessing.of(weights).centred_features(features)
    return unit_length(prepared @ weights["whitening"] - weights["middle"][None])


@jax.jit
def _fit(
    method: Gaussian, moments: Covariance, descriptions: Float[Array, "seen attributes"]
) -> Weights:
    # With one sample in each class there is no variance at all, and the identity is what is left.
    variances = moments.variances / nonzero(moments.variances.mean())
    scale = ((1 - method.shrinkage) * variances + method.shrinkage)[None] ** -0.5
    whitened = moments.rotated_means * scale
    middle = whitened.mean(axis=0)
    means = unit_length(whitened - middle[None])
    regression = fit_means(descriptions, means, method.length, method.ridge)
    regressed = predicted_means(regression, descriptions)
    return {
        **Preprocessing(moments.centre).weights,
        "whitening": moments.axes * scale,
        "middle": middle,
        "means": unit_length(means + method.smoothing * (regressed - means)),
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
