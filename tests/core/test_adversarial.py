import jax
import jax.numpy as jnp
import numpy as np

from tests.helpers import finite_difference
from zsl_jax import core

RANDOM = np.random.default_rng(2)
REAL, MADE = RANDOM.normal(size=(2, 5, 3))
SHARES, WEIGHTS = RANDOM.random(5), RANDOM.normal(size=(3, 7))


def oracle(weights):
    points = SHARES[:, None] * REAL + (1 - SHARES[:, None]) * MADE
    grads = [finite_difference(lambda x: np.tanh(x @ weights).sum(), p, 1e-4) for p in points]
    return (np.linalg.norm(grads, axis=1) - 1) ** 2


def penalty(weights):
    return core.gradient_penalty(lambda x: jnp.tanh(x @ weights).sum(axis=1), REAL, MADE, SHARES)


def test_the_penalty_and_its_gradient_match_finite_differences():
    np.testing.assert_allclose(penalty(WEIGHTS), oracle(WEIGHTS), rtol=1e-4)
    expected = finite_difference(lambda weights: oracle(weights).mean(), WEIGHTS, 1e-4)
    np.testing.assert_allclose(jax.grad(lambda w: penalty(w).mean())(WEIGHTS), expected, atol=1e-3)


def test_a_flat_critic_has_penalty_one_and_a_finite_gradient():
    value, grads = jax.value_and_grad(lambda w: penalty(w).mean())(jnp.zeros((3, 7)))
    assert value == 1
    assert np.isfinite(grads).all()


def test_the_critic_gains_by_scoring_real_samples_higher():
    assert core.wasserstein_loss(jnp.array([3.0, 5.0]), jnp.array([0.0, 1.0, 2.0])) == -3
