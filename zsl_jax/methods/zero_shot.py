"""Zero-shot classification as in CLIP (Radford et al., ICML 2021): the nearest name wins."""

from jaxtyping import PRNGKeyArray

from zsl_jax.contracts import Classes, Method, Task, Weights
from zsl_jax.core.distances import cosine_distance
from zsl_jax.core.shapes import Features, Scores


class ZeroShot(Method):
    """The baseline: the cosine to each class's name, with no training."""

    name = "zero-shot"
    default_folds = 4
    uses_names = True
    fits_balance = False

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        return {}

    def scores(self, weights: Weights, features: Features, classes: Classes) -> Scores:
        return 1 - cosine_distance(features, classes.all[:, : features.shape[1]])
