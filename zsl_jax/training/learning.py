"""What the trained methods share: a step of Adam, and the options that all of them have."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from jax import Array
from jaxtyping import Float

from zsl_jax.contracts import Metrics, Weights
from zsl_jax.options import option

Loss = Callable[[Weights], tuple[Float[Array, ""], Metrics]]


class Learner(NamedTuple):
    """A network's parameters, with Adam's moments of their gradients."""

    params: Weights
    moments: optax.OptState


class Training(NamedTuple):
    """The state of a stage with one network. `fixed` is what `init` measured of the task."""

    fixed: Weights
    learner: Learner

    @property
    def weights(self) -> Weights:
        return {**self.fixed, "params": self.learner.params}


def new_learner(params: Weights) -> Learner:
    return Learner(params, optax.scale_by_adam().init(params))


def descend(
    learner: Learner,
    loss: Loss,
    learning_rate: Float[Array, ""] | float,
    *,
    momentum: float = 0.9,
    weight_decay: Float[Array, ""] | float | None = None,
) -> tuple[Learner, Metrics]:
    """One step of Adam. The metrics are the loss's own, and its value as `loss`.

    `weight_decay` is the weight of the matrices' squared sum. Only its gradient is computed.
    """
    (value, metrics), gradients = jax.value_and_grad(loss, has_aux=True)(learner.params)
    if weight_decay is not None:
        gradients = jax.tree.map(
            lambda slope, value: slope + 2 * weight_decay * value if value.ndim == 2 else slope,
            gradients,
            learner.params,
        )
    # Adding nothing makes each update wait for the whole backward pass. XLA can then write a
    # matrix in place, where it would copy it at every step for the gradients that still read it.
    learning_rate += 0 * sum(slope.sum() for slope in jax.tree.leaves(gradients) if slope.ndim == 1)
    directions, moments = optax.scale_by_adam(b1=momentum).update(gradients, learner.moments)
    params = jax.tree.map(lambda old, up: old - learning_rate * up, learner.params, directions)
    return Learner(params, moments), {"loss": value, **metrics}


def train_step(
    state: Training, loss: Loss, learning_rate: Float[Array, ""] | float, **adam: Any
) -> tuple[Training, Metrics]:
    """`descend`, for a loss of the whole weights: the fixed ones, and `params`."""
    learner, metrics = descend(
        state.learner,
        lambda params: loss({**state.fixed, "params": params}),
        learning_rate,
        **adam,
    )
    return state._replace(learner=learner), metrics


def epochs_option(default: int) -> Any:
    return option(default, "The most passes through the training data.", high=100_000)


def batch_size_option(default: int) -> Any:
    return option(default, "Training samples in each step.")


def learning_rate_option(default: float, search: tuple[float, float] | None = None) -> Any:
    return option(default, "Adam's learning rate.", positive=True, search=search)


def precision_option() -> Any:
    return option(
        "float32",
        "The type of the matrix products. Weights and losses stay float32.",
        choices=("float32", "bfloat16"),
        shared=True,
    )
