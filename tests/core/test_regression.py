import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist, cosine

from zsl_jax.core import regression
from zsl_jax.core.regression import KernelRidge, fit_regression, rbf_kernel

RANDOM = np.random.default_rng(3)
INPUTS = RANDOM.normal(size=(23, 3))
TARGETS = np.sin(INPUTS @ RANDOM.normal(size=(3, 5))) + 0.2 * RANDOM.normal(size=(23, 5))


def kernel(left, right, length):
    return length**2 * np.exp(-cdist(left, right, "sqeuclidean") / 2 / length**2)


def blocks(length):
    return lambda rows, columns: rbf_kernel(INPUTS[rows], INPUTS[columns], length)


SIZES = RANDOM.integers(1, 30, 23).astype(float)


def refit(rows, at, length, ridge, targets=TARGETS):
    noise = 1 + 2 / SIZES
    gram = kernel(INPUTS[rows], INPUTS[rows], length) + np.diag(
        ridge * noise[rows] / np.median(noise)
    )
    return kernel(at, INPUTS[rows], length) @ np.linalg.solve(gram, targets[rows])


def left_out(length, ridge, targets=TARGETS):
    rows = np.arange(23)
    return np.concatenate(
        [refit(rows[rows != i], INPUTS[[i]], length, ridge, targets) for i in rows]
    )


def test_the_fit_takes_the_pair_that_refitting_without_each_row_would_choose():
    lengths, ridges = (0.2, 1.5, 9.0), (0.001, 0.1, 30.0)
    best = min(
        itertools.product(lengths, ridges),
        key=lambda pair: SIZES / (SIZES + 2) @ list(map(cosine, left_out(*pair), TARGETS)),
    )
    fit = fit_regression([blocks(length) for length in lengths], ridges, TARGETS, SIZES)
    assert (lengths[fit.kernel], fit.ridge) == best
    np.testing.assert_allclose(fit.left_out, left_out(*best), atol=1e-4)
    new = RANDOM.normal(size=(4, 3))
    predicted = KernelRidge(INPUTS, fit.coefficients, *best).predict(jnp.asarray(new))
    np.testing.assert_allclose(predicted, refit(np.arange(23), new, *best), atol=1e-3)


def test_a_prior_gets_the_weight_that_it_has_in_the_targets():
    prior = 3 * RANDOM.normal(size=TARGETS.shape)
    fit = fit_regression([blocks(1.5)], [0.1], TARGETS + 0.8 * prior, SIZES, prior)
    assert fit.prior_weight == pytest.approx(0.8, abs=0.02)
    rest = TARGETS + (0.8 - fit.prior_weight) * prior
    np.testing.assert_allclose(
        fit.left_out, fit.prior_weight * prior + left_out(1.5, 0.1, rest), atol=1e-4
    )


def test_many_rows_are_fitted_on_landmarks(monkeypatch):
    monkeypatch.setattr(regression, "_MOST_LANDMARKS", 9)
    monkeypatch.setattr(regression, "_JITTER", 0)
    across, noise = kernel(INPUTS, INPUTS[::3], 1.5), 1 + 2 / SIZES
    low_rank = across @ np.linalg.solve(across[::3], across.T)
    noisy = low_rank + np.diag(0.1 * noise / np.median(noise))
    without = [
        low_rank[i, rest] @ np.linalg.solve(noisy[rest][:, rest], TARGETS[rest])
        for i, rest in enumerate(~np.eye(23, dtype=bool))
    ]
    fit = fit_regression([blocks(1.5)], [0.1], TARGETS, SIZES)
    fitted = low_rank @ np.linalg.solve(noisy, TARGETS)
    np.testing.assert_allclose(across @ fit.coefficients, fitted, atol=1e-4)
    np.testing.assert_allclose(TARGETS - fit.residuals, fitted, atol=1e-4)
    np.testing.assert_allclose(fit.left_out, without, atol=1e-4)
    assert len(INPUTS[fit.landmarks]) == 8
