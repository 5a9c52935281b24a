"""The one pure function from features to probabilities, which every score goes through."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Shaped

from zsl_jax.contracts import Classes, Method, Weights
from zsl_jax.core.calibration import (
    OWN_SHARE,
    Calibration,
    apply_side_factors,
    calibrate,
    standard_scores,
)
from zsl_jax.core.information import regularised_entropy
from zsl_jax.core.numerics import nonzero
from zsl_jax.core.scaling import Scaling
from zsl_jax.core.shapes import Features, Scalar, Scores


class Calibrator(NamedTuple):
    """From raw scores to logits. `seen` is 1 for a class that is calibrated as seen, or a share."""

    seen: Shaped[Any, " classes"]
    spread: Scalar | float = 1.0
    calibration: Calibration = Calibration()
    own_share: Scalar | float = OWN_SHARE
    side_factors: Any = None
    """Those of `fit_side_factors`, for a transductive method's probabilities."""


class Scorer(NamedTuple):
    """A model as a pytree. `columns` has each class's place in the method's own order."""

    method: Method
    weights: Weights
    classes: Classes
    columns: Int[Array, " classes"] | None = None
    scaling: Scaling | None = None


class Inference(NamedTuple):
    raw: Float[Any, "samples classes"]
    logits: Float[Any, "samples classes"]
    probabilities: Float[Any, "samples classes"]
    uncertainty: Float[Any, " samples"]


def infer(
    scorer: Scorer, balance: Calibrator, features: Features, allowed: Bool[Array, " classes"]
) -> Inference:
    """Classes that are not `allowed` get the probability 0."""
    return from_scores(raw_scores(scorer, features), balance, allowed)


@jax.jit
# An accelerator's default products keep three digits, so predictions would depend on the machine.
@jax.default_matmul_precision("highest")
def raw_scores(scorer: Scorer, features: Features) -> Scores:
    """The first half of `infer`, after which validation has a calibration to choose."""
    features = scorer.scaling.apply(features) if scorer.scaling else features
    scores = scorer.method.scores(scorer.weights, features, scorer.classes)
    return scores if scorer.columns is None else scores[:, scorer.columns]


@jax.jit
def from_scores(
    raw: Scores, balance: Calibrator, allowed: Bool[Array, " classes"] | None = None
) -> Inference:
    """The second half of `infer`, which also serves another program's scores."""
    # The fully seen classes set the units. A model that has none takes them from all.
    units = (balance.seen == 1) | ~jnp.any(balance.seen == 1)
    scores = standard_scores(raw, units, balance.spread, balance.own_share)
    logits = calibrate(scores, balance.seen, balance.calibration)
    allowed = jnp.ones(raw.shape[1], bool) if allowed is None else allowed
    among = jnp.where(allowed[None], logits, -jnp.inf)
    if balance.side_factors is not None:
        among = apply_side_factors(among, balance.seen, balance.side_factors)
    entropy = regularised_entropy(among) * jnp.log2(len(allowed)) / nonzero(jnp.log2(allowed.sum()))
    # With large logits, the exponential of a log-softmax can round to more than 1.
    return Inference(raw, logits, jax.nn.softmax(among), entropy)
