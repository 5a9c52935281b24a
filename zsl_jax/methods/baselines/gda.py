"""A Hard-to-Beat Baseline for Training-free CLIP-based Adaptation (Wang et al., ICLR 2024).

Gaussian discriminant analysis, with one shrunk covariance for all classes, is added to zero-shot:
x·nᵢ + α (μᵢᵀΣ⁻¹x − ½ μᵢᵀΣ⁻¹μᵢ).
"""

from jaxtyping import PRNGKeyArray

from zsl_jax.contracts import Classes, Method, Stage, Task, Weights
from zsl_jax.core.numerics import unit_length
from zsl_jax.options import option
from zsl_jax.scorers import Normalise, Prototypes, Scorer
from zsl_jax.stages.moments import Moments
from zsl_jax.stages.threads import blas_threads_for
from zsl_jax.training.few_shot import cosines, for_all, probe, spread


class Discriminant(Stage):
    """The Gaussians' logits, less their mean over the classes, and with a spread of 1."""

    name = "discriminant"

    def earlier(self) -> tuple[Stage, ...]:
        return (Moments("length"),)

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        moments, samples = task.earlier[Moments.name], probe(task)
        count, width = int(task.count), samples.shape[1]
        with blas_threads_for(*moments.means.shape):
            # The paper's (N − 1) Σ + tr(Σ) I, but for a factor.
            whitening = moments.whitening(width / (width + count - 1))
            whitened = moments.means @ whitening
            rows, bias = whitened @ whitening.T, -0.5 * (whitened**2).sum(axis=1)
            rows, bias = rows - rows.mean(axis=0), bias - bias.mean()
            unit = spread(samples @ rows.T + bias)
            name_weight = 1 / spread(cosines(samples, task.classes))
        return {"rows": rows / unit, "bias": bias / unit, "name_weight": name_weight}


class Gda(Method):
    """A baseline: zero-shot, plus Gaussian discriminant analysis of the labelled samples."""

    name = "gda"
    default_folds = 3
    needs_names = teachable = True
    reads_traits = False

    weight: float = option(
        None,
        "α, the Gaussians' weight against the names, for each sample in a class.",
        positive=True,
        candidates=(0.4, 0.05, 0.1, 0.2, 0.8, 1.6, 5),
        search=(0.02, 10),
    )

    def earlier(self) -> tuple[Stage, ...]:
        return (Discriminant(),)

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        fit = task.earlier[Discriminant.name]
        weight = self.weight * int(task.count) / len(task.classes.seen)
        return fit | {name: weight * fit[name] for name in ("rows", "bias")}

    def scorer(self, weights: Weights, classes: Classes) -> Scorer:
        rows = weights["name_weight"] * unit_length(classes.names) + for_all(
            weights["rows"], classes
        )
        return Prototypes((Normalise(),), rows, for_all(weights["bias"], classes))
