"""Zero-shot classification as in CLIP (Radford et al., ICML 2021): the nearest name wins."""

from jaxtyping import PRNGKeyArray

from zsl_jax.contracts import Classes, Method, Task, Weights
from zsl_jax.scorers import (
    Prototypes,
    Scorer,
)


class ZeroShot(Method):
    """The baseline: the cosine to each class's name, with no training."""

    name = "zero-shot"
    default_folds = 4
    needs_names = True
    reads_traits = needs_labels = needs_calibration = allows_seen_bias = False

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        return {}

    def scorer(self, weights: Weights, classes: Classes) -> Scorer:
        return Prototypes((), classes.names, bias=1.0, metric="cosine")
