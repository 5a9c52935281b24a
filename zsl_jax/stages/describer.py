"""The stage that trains the CVAE of arXiv 2005.04492, to give each sample a description."""

from jax import Array
from jaxtyping import Float, Int, PRNGKeyArray

from zsl_jax.contracts import Metrics, Stage, Task, Weights
from zsl_jax.core.latent_losses import reconstruction_loss
from zsl_jax.nets import CVAE
from zsl_jax.options import option
from zsl_jax.training import learning
from zsl_jax.training.learning import Training, new_learner
from zsl_jax.training.preprocessing import spreads, standard_descriptions, standard_features


class Describer(Stage):
    name = "cvae"

    epochs: int = option(15, "The CVAE's passes through the training data.", high=100_000)
    batch_size: int = option(256, "Training samples in each of the CVAE's steps.")
    learning_rate: float = option(1e-3, "The CVAE's learning rate.", positive=True)
    hidden: int = option(512, "Units in each of the CVAE's hidden layers.", high=2**16)
    precision: str = learning.precision_option()

    def init(self, key: PRNGKeyArray, task: Task) -> Training:
        fixed = spreads(task)
        example = fixed["feature_centre"][None], fixed["description_centre"][None]
        return Training(fixed, new_learner(self._network(fixed).init(key, *example, key)))

    def step(
        self, state: Training, key: PRNGKeyArray, batch: Int[Array, " batch"], task: Task
    ) -> tuple[Training, Metrics]:
        features, labels = task.labelled(batch)
        features = standard_features(state.fixed, features)
        descriptions = standard_descriptions(state.fixed, task.classes.seen[labels])

        def negative_bound(weights: Weights) -> tuple[Float[Array, ""], Metrics]:
            decoded, kl = self._network(weights).apply(
                weights["params"], features, descriptions, key
            )
            error = reconstruction_loss(decoded, features).mean()
            # Per feature, for a Gaussian likelihood of unit variance.
            return error / 2 + kl.mean() / features.shape[1], {
                "reconstruction": error,
                "kl": kl.mean(),
            }

        return learning.train_step(state, negative_bound, self.learning_rate)

    def output(self, state: Training, task: Task) -> Weights:
        return state.weights

    def describe(
        self, weights: Weights, features: Float[Array, "samples features"]
    ) -> Float[Array, "samples attributes"]:
        """In the units of the class descriptions."""
        standard = standard_features(weights, features)
        codes = self._network(weights).apply(weights["params"], standard, method="describe")
        return codes * weights["description_spread"] + weights["description_centre"][None]

    def _network(self, weights: Weights) -> CVAE:
        sizes = len(weights["feature_centre"]), len(weights["description_centre"])
        return CVAE(*sizes, self.hidden, self.precision)
