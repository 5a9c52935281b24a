"""The one pure function from features to probabilities, which every score goes through."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zsl_jax.contracts import Classes, Method, Weights
from zsl_jax.core.calibration import OWN_SHARE, Calibration, calibrate, standard_scores
from zsl_jax.core.information import probability_vector, regularised_entropy
from zsl_jax.core.scaling import Scaling
from zsl_jax.core.shapes import Features, Scalar, Scores, SeenMask


class Scorer(NamedTuple):
    """A model as a pytree. `columns` has each class's place in the method's own order."""

    method: Method
    weights: Weights
    classes: Classes
    columns: Int[Array, " classes"]
    spread: Scalar | float = 1.0
    calibration: Calibration = Calibration()
    scaling: Scaling | None = None
    own_share: Scalar | float = 0.0


class Inference(NamedTuple):
    raw: Scores
    logits: Scores
    probabilities: Scores
    uncertainty: Float[Array, " samples"]


@jax.jit
# An accelerator's default products keep three digits, so predictions would depend on the machine.
@jax.default_matmul_precision("highest")
def infer(
    scorer: Scorer, features: Features, allowed: Int[Array, " allowed"] | None = None
) -> Inference:
    """Classes outside `allowed` get the probability 0."""
    features = scorer.scaling.apply(features) if scorer.scaling else features
    raw = scorer.method.scores(scorer.weights, features, scorer.classes)[:, scorer.columns]
    seen = scorer.classes.is_seen[scorer.columns]
    return from_scores(raw, seen, scorer.spread, scorer.calibration, scorer.own_share, allowed)


@jax.jit
def from_scores(
    raw: Scores,
    seen: SeenMask,
    spread: Scalar | float,
    calibration: Calibration,
    own_share: Scalar | float = OWN_SHARE,
    allowed: Int[Array, " allowed"] | None = None,
) -> Inference:
    """The second half of `infer`, which also serves another program's scores."""
    logits = calibrate(standard_scores(raw, seen, spread, own_share), seen, calibration)
    columns = slice(None) if allowed is None else allowed
    probabilities = (
        jnp.zeros_like(logits).at[:, columns].set(probability_vector(logits[:, columns]))
    )
    return Inference(raw, logits, probabilities, regularised_entropy(logits[:, columns]))
