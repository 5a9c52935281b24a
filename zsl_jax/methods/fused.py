"""This project's own closed form for encoders like SigLIP, kin to GDA (Wang et al., ICLR 2024).

It adds two scores: zero-shot's cosine to the name, and the whitened cosine to a class mean that
comes from the class's samples, its name and its traits. With no label the second is 0.
"""

from typing import Any

from jaxtyping import PRNGKeyArray

from zsl_jax.contracts import Classes, Method, Stage, Task, Weights
from zsl_jax.options import group, option
from zsl_jax.scorers import (
    Dense,
    NameFloor,
    Normalise,
    Prototypes,
    Scorer,
)
from zsl_jax.stages.named_means import NamedMeans


def name_weight_option(*candidates: float) -> Any:
    meaning = "The weight of zero-shot's scores, in their standard deviations, against a cosine."
    return option(None, meaning, positive=True, candidates=candidates, search=(0.01, 1))


class Fused(Method):
    """A closed form that starts from zero-shot, and adds what labels and traits tell."""

    name = "fused"
    setting = "class-transductive"
    default_folds = 4
    needs_names = teachable = True
    needs_labels = needs_calibration = False

    name_weight: float = name_weight_option(0.1, 0.02, 0.05, 0.2)
    means: NamedMeans = group(NamedMeans())

    def earlier(self) -> tuple[Stage, ...]:
        return (self.means,)

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        return task.earlier[NamedMeans.name]

    def scorer(self, weights: Weights, classes: Classes) -> Scorer:
        rows = weights["rows"]
        layers = Normalise(), Dense(weights["whitening"], -weights["middle"]), Normalise()
        scale = 1 + self.name_weight * rows["stand_in"]
        means = Prototypes(layers, rows["means"], -rows["offsets"], scale)
        names = Prototypes((Normalise(),), rows["names"], scale=self.name_weight)
        # A few classes can't tell how near a sample lies to its mean. So the labelled ones keep at
        # least the lead over the others that their names alone give them.
        return NameFloor(means, names, rows["side"], weights["floor"])

    def add_classes(self, weights: Weights, classes: Classes) -> Weights:
        return self.means.add_classes(weights, classes)

    def diagnose(self, weights: Weights) -> Weights:
        return {"trait_share": weights["regression"]["trait_share"]}
