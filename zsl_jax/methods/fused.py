"""This project's own closed form for encoders like SigLIP, kin to GDA (Wang et al., ICLR 2024).

It adds two scores: zero-shot's cosine to the name, and the whitened cosine to a class mean that
comes from the class's samples, its name and its traits. With no label the second is 0.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, PRNGKeyArray

from zsl_jax.contracts import Classes, Method, NewSamples, Stage, Task, Weights
from zsl_jax.core.numerics import unit_length
from zsl_jax.core.regression import unit_rows
from zsl_jax.core.shapes import Features, Scores
from zsl_jax.options import group, option
from zsl_jax.stages.moments import Covariance, one_hot
from zsl_jax.stages.named_means import NamedMeans


def name_weight_option(*candidates: float) -> Any:
    meaning = "The weight of zero-shot's scores, in their standard deviations, against a cosine."
    return option(None, meaning, positive=True, candidates=candidates, search=(0.01, 1))


class Fused(Method):
    """A closed form that starts from zero-shot, and adds what labels and traits tell."""

    name = "fused"
    setting = "class-transductive"
    default_folds = 4
    uses_names = True

    name_weight: float = name_weight_option(0.1, 0.02, 0.05, 0.2)
    means: NamedMeans = group(NamedMeans())

    def earlier(self) -> tuple[Stage, ...]:
        return (self.means,)

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        return task.earlier[NamedMeans.name]

    def scores(self, weights: Weights, features: Features, classes: Classes) -> Scores:
        samples, rows = unit_length(features), weights["rows"]
        directions = unit_length(samples @ weights["whitening"] - weights["middle"][None])
        of_means = directions @ rows["means"].T * (1 + self.name_weight * rows["stand_in"])[None]
        of_names = self.name_weight * samples @ rows["names"].T
        scores = of_means + of_names - rows["offsets"][None]
        # A few classes can't tell how near a sample lies to its mean. So the labelled ones keep at
        # least the lead over the others that their names alone give them.
        lost = jnp.maximum(_lead(of_names, rows["side"]) - _lead(scores, rows["side"]), 0)
        return scores + weights["floor"] * lost * (rows["side"] == 1)[None]

    def add_classes(self, weights: Weights, classes: Classes) -> Weights:
        return self.means.add_classes(weights, classes)

    def add_samples(self, weights: Weights, samples: NewSamples) -> Weights:
        descriptions = np.concatenate(samples.classes)
        covariance = Covariance(**weights["statistics"]).reordered(samples.old_places)
        members = one_hot(samples.labels, len(descriptions))
        return self.means.fit(
            covariance.with_samples(unit_rows(samples.features), members), descriptions
        )

    def diagnose(self, weights: Weights) -> Weights:
        return {"trait_share": weights["regression"]["trait_share"]}


def _lead(scores: Scores, side: Int[Array, " classes"]) -> Float[Array, "samples 1"]:
    """The best score on side 1, less the best on side -1."""
    ours, theirs = (
        jnp.max(scores, axis=1, keepdims=True, where=side[None] == one, initial=-1e6)
        for one in (1, -1)
    )
    return ours - theirs
